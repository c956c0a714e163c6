from enum import Enum
from typing import Literal

from backend.blocks._base import Block, BlockOutput, BlockSchemaInput, BlockSchemaOutput
from backend.data.model import (
    APIKeyCredentials,
    CredentialsField,
    CredentialsMetaInput,
    NodeExecutionStats,
    SchemaField,
)
from backend.integrations.providers import ProviderName
from backend.util import openai_responses as responses
from backend.util.clients import OPENROUTER_BASE_URL
from backend.util.mock import MockObject
from backend.util.prompt import compress_context, estimate_token_count, estimate_token_count_str

KEY = APIKeyCredentials(provider="open_router", api_key="key")


class Model(str, Enum):  # noqa: UP042
    NEAR = "near"
    FAR = "far"


class AskBlock(Block):
    class Input(BlockSchemaInput):
        model: Model = SchemaField(default=Model.FAR)
        history: list[dict] = SchemaField()
        credentials: CredentialsMetaInput[
            Literal[ProviderName.OLLAMA, ProviderName.OPEN_ROUTER], Literal["api_key"]
        ] = CredentialsField(
            discriminator="model", discriminator_mapping={"near": "ollama", "far": "open_router"}
        )

    class Output(BlockSchemaOutput):
        answer: str = SchemaField()
        shortened: bool = SchemaField()

    def __init__(self):
        reference = {"id": KEY.id, "provider": "ProviderName.OPEN_ROUTER", "type": "api_key"}
        history = [{"role": "user", "content": "word " * 2000}]
        super().__init__(
            id="0b6f4a52-0a0e-4c53-8d55-6d0f6b1c0006",
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"model": Model.FAR, "history": history, "credentials": reference},
            test_credentials=KEY,
            test_mock={"ask": lambda url, messages, tools: MockObject(output_text=url)},
            test_output=[("answer", "https://openrouter.ai/api/v1"), ("shortened", True)],
        )

    async def ask(self, url, messages, tools):
        raise NotImplementedError

    async def run(self, input_data: Input, **kwargs) -> BlockOutput:
        fitted = await compress_context(
            messages=input_data.history, target_tokens=500, client=None, reserve=0
        )
        tools = responses.convert_tools_to_responses_format(None)
        response = await self.ask(OPENROUTER_BASE_URL, fitted.messages, tools)
        answer = responses.extract_responses_content(response)
        self.merge_stats(NodeExecutionStats(output_token_count=estimate_token_count_str(answer)))
        yield "answer", answer
        yield "shortened", estimate_token_count(fitted.messages) <= 500
