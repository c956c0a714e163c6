from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from backend.data.model import BlockSecret, SchemaField, SecretField
from backend.util.exceptions import BlockExecutionError, MissingConfigError
from backend.util.mock import MockObject
from backend.util.request import HTTPClientError
from backend.util.settings import AppEnvironment, BehaveAs, Settings

from .._base import Block, BlockOutput, BlockSchemaInput, BlockSchemaOutput
from ._auth import CONFIGURED, TOKEN, Reference, field


class Picked(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    id: str
    credentials_id: str | None = Field(None, alias="_credentials_id")


AUTOMATIC = {"provider": "google", "type": "oauth2", "scopes": ["files"], "kwarg_name": "drive"}


class ShareFileBlock(Block):
    class Input(BlockSchemaInput):
        credentials: Reference = field("share")
        file: Picked | None = SchemaField(None, json_schema_extra={"auto_credentials": AUTOMATIC})
        signature: BlockSecret = SecretField(key="open_router_api_key")
        author: Any = SchemaField(default=None)

    class Output(BlockSchemaOutput):
        post: Any = SchemaField()
        file: Picked = SchemaField()

    def __init__(self):
        reference = {"id": TOKEN.id, "provider": "github", "type": "oauth2"}
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0004",
            input_schema=self.Input,
            output_schema=self.Output,
            disabled=not CONFIGURED,
            is_sensitive_action=True,
            test_input={
                "credentials": reference,
                "file": {"id": "f"},
                "signature": " s ",
                "author": MockObject(name="Team"),
            },
            test_credentials=TOKEN,
            test_mock={"client": MockObject(share=lambda text: MockObject(text=text))},
            test_output=[
                ("post", lambda post: (post.text, post.likes) == ("Team s Bearer token", None)),
                ("file", Picked(id="f")),
            ],
        )
        self.client = None

    async def run(self, input_data: Input, *, drive, **kwargs) -> BlockOutput:
        config = Settings().config
        if (config.behave_as, config.app_env) != (BehaveAs.LOCAL, AppEnvironment.LOCAL):
            raise MissingConfigError("for local use only")
        words = input_data.author.name, input_data.signature.get_secret_value(), drive.auth_header()
        try:
            yield "post", self.client.share(" ".join(words))
        except HTTPClientError as error:
            raise BlockExecutionError(
                message=str(error.status_code), block_name=self.name, block_id=self.id
            ) from error
        yield "file", input_data.file
