from typing import Literal

from pydantic import SecretStr

from backend.data.model import CredentialsField, CredentialsMetaInput, OAuth2Credentials
from backend.data.model import ProviderName as Name
from backend.integrations.oauth.todoist import TodoistOAuthHandler
from backend.integrations.oauth.twitter import TwitterOAuthHandler
from backend.util.settings import Secrets

secrets = Secrets()
CONFIGURED = bool(secrets.github_client_id and secrets.github_client_secret)

Reference = CredentialsMetaInput[Literal[Name.GITHUB], Literal["oauth2"]]
TOKEN = OAuth2Credentials(provider="github", access_token=SecretStr("token"), scopes=[])


def field(*scopes):
    defaults = TwitterOAuthHandler.DEFAULT_SCOPES + TodoistOAuthHandler.DEFAULT_SCOPES
    return CredentialsField(required_scopes={*defaults, *scopes})
