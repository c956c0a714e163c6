"""`backend.sdk` has a `CredentialsMetaInput` of its own, with the parameters filled in."""

from typing import Literal

from blockhost.sdk import credentials
from blockhost.sdk.provider_names import ProviderName

CredentialsMetaInput = credentials.CredentialsMetaInput[
    ProviderName, Literal["api_key", "oauth2", "user_password"]
]
