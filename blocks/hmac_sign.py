"""A block that uses a stored secret, so that its caller never holds the key."""

import base64
import hmac
from typing import Any, Literal

from pydantic import SecretStr

from blockhost import (
    APIKeyCredentials,
    Block,
    BlockCategory,
    BlockOutput,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    SchemaField,
)


class HmacSignBlock(Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[str, Literal["api_key"]] = CredentialsField(
            description="The signing key: an API key of any provider."
        )
        message: str = SchemaField(description="The text to sign, as UTF-8.")
        algorithm: Literal["sha256", "sha384", "sha512", "sha1"] = SchemaField(
            description="The hash function.", default="sha256"
        )
        encoding: Literal["hex", "base64", "base64url"] = SchemaField(
            description="How to write the signature. base64url has no padding.", default="hex"
        )

    class Output(BlockSchemaOutput):
        signature: str = SchemaField(description="The HMAC of the message.")

    def __init__(self) -> None:
        key = APIKeyCredentials(id="test-key", provider="webhooks", api_key=SecretStr("Jefe"))
        super().__init__(
            id="2fcf4d59-aa3e-40de-a164-f4043d379160",
            description="Signs a message with HMAC and a secret key.",
            categories={BlockCategory.DEVELOPER_TOOLS},
            input_schema=self.Input,
            output_schema=self.Output,
            # Test case 2 of RFC 4231.
            test_credentials=key,
            test_input={
                "credentials": {"id": key.id, "provider": key.provider, "type": key.type},
                "message": "what do ya want for nothing?",
            },
            test_output=(
                "signature",
                "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
            ),
        )

    async def run(
        self, input_data: Input, *, credentials: APIKeyCredentials, **kwargs: Any
    ) -> BlockOutput:
        key = credentials.api_key.get_secret_value().encode()
        digest = hmac.digest(key, input_data.message.encode(), input_data.algorithm)
        if input_data.encoding == "hex":
            yield "signature", digest.hex()
        elif input_data.encoding == "base64":
            yield "signature", base64.b64encode(digest).decode()
        else:
            yield "signature", base64.urlsafe_b64encode(digest).decode().rstrip("=")
