"""A block that puts its key, and an input that is no secret, wherever a block can put text."""

import base64
import json
import logging
import os
from urllib.parse import quote, quote_plus

import pydantic
from opentelemetry import trace

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
    state,
)


def spellings(text):
    data = f"user:{text}".encode()
    encoded = [
        base64.urlsafe_b64encode(data).decode(),
        base64.encodebytes(b"x" * 40 + data).decode(),
    ]
    return [text, repr(text), json.dumps(text), quote(text), quote_plus(text), *encoded]


class Spill(Block):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()
        decoy: str = SchemaField()
        ending: str = SchemaField(default="raise")

    class Output(BlockSchemaOutput):
        value: object = SchemaField()
        counts: dict[str, int] = SchemaField()
        file: File = SchemaField()

    def __init__(self):
        id = "0b7e5c1a-2f4d-4e8b-9a63-5d1c7f3e8a20"
        super().__init__(id=id, input_schema=self.Input, output_schema=self.Output)

    async def run(self, given, *, credentials, **kwargs):
        key = credentials.api_key.get_secret_value()
        texts = [*spellings(key), *spellings(given.decoy)]
        line = " ".join(texts)
        logging.getLogger("spill").error("logged %s", line)
        print("printed", line)
        os.write(2, f"raw {line}\n".encode())
        with trace.get_tracer("spill").start_as_current_span(f"get {key}") as span:
            span.set_attributes({"texts": texts, key: 1})
            span.record_exception(ValueError(line))
        await state.set(credentials.id, {key: texts})
        yield "value", {key: texts, "state": await state.get(credentials.id)}
        yield "file", File.from_bytes(given.decoy.encode(), name="decoy.txt")
        match given.ending:
            case "crash":
                os.abort()
            case "error":
                yield "error", line
            case "invalid":
                yield "counts", {key: key, given.decoy: "no number"}
        try:
            pydantic.TypeAdapter(int).validate_python("x" * 60 + key)
        except ValueError as error:
            raise OSError(f"{line} {error}") from error
