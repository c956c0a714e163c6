"""Turns text into a vector, with a model that the host loads once."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from blockhost import (
    Block,
    BlockCategory,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
    limits,
    resource,
)

MODEL = os.environ.get("EMBEDDING_MODEL", "Xenova/all-MiniLM-L6-v2")
"""A name on Hugging Face, or a folder that holds the same files."""

# The model is meant for up to 256 tokens, of which two are markers.
PIECE_TOKENS = 254


def model_file(name: str) -> str:
    return str(Path(MODEL, name) if Path(MODEL).is_dir() else hf_hub_download(MODEL, name))


class Embedder:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(model_file("tokenizer.json")).compile()
        self._session = InferenceSession(model_file("onnx/model.onnx"))

    def embed(self, text: str) -> list[float]:
        """Returns the mean of the tokens' vectors, scaled to length 1.

        A long text goes through the model in pieces, so that its end counts too.
        """
        # The tokenizer puts a marker at each end of the text, and every piece needs both.
        begin, *tokens, end = self._tokenizer.encode(text, padding=None, truncation=None).ids
        sums = []
        for start in range(0, max(len(tokens), 1), PIECE_TOKENS):
            ids = np.array([[begin, *tokens[start : start + PIECE_TOKENS], end]])
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            sums.append(self._session.run(None, inputs)[0][0].sum(axis=0))
        total = np.sum(sums, axis=0)
        vector: list[float] = (total / np.linalg.norm(total)).tolist()
        return vector


@resource(eager=True)
def embedder() -> Embedder:
    loaded = Embedder()
    print(f"loaded the model {MODEL}")
    return loaded


# One worker means one copy of the model. onnxruntime spreads each run over all cores, so more
# runs at once would only take more memory.
@limits(workers=1, concurrency=2)
class EmbedTextBlock(Block):
    class Input(BlockSchemaInput):
        text: str = SchemaField(description="The text, in English.")

    class Output(BlockSchemaOutput):
        vector: list[float] = SchemaField(description="Its meaning, as a vector of length 1.")

    def __init__(self) -> None:
        super().__init__(
            id="a83e6d10-47fb-4c95-b2d7-0e9c51f8a364",
            description="Turns text into a vector. Texts of similar meaning get similar vectors.",
            categories={BlockCategory.AI},
            input_schema=self.Input,
            output_schema=self.Output,
            test_input={"text": "Hello"},
            test_output=("vector", lambda vector: len(vector) == 384),
        )

    def run(self, input_data: Input, **kwargs: object) -> Iterator[tuple[str, object]]:
        yield "vector", embedder.get().embed(input_data.text)
