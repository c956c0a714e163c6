"""Blocks that different callers may use."""

import asyncio
import base64
import os
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
    get_exec_file_path,
    store_media_file,
)


class OfficeBase(Block):
    sensitive = False

    class Input(BlockSchemaInput):
        text: str = SchemaField(default="")

    class Output(BlockSchemaOutput):
        text: str = SchemaField()

    def __init__(self):
        super().__init__(
            id=f"id-{self.name.lower()}",
            input_schema=self.Input,
            output_schema=self.Output,
            is_sensitive_action=self.sensitive,
        )

    async def run(self, given, **kwargs):
        yield "text", "done"


class SendNote(OfficeBase):
    pass


class SendMoney(OfficeBase):
    sensitive = True


class SendSigned(OfficeBase):
    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()


class SendBroken(OfficeBase):
    def __init__(self):
        raise RuntimeError("it clashes with FireStaff")


class FireStaff(OfficeBase):
    pass


class FireBroken(OfficeBase):
    def __init__(self):
        raise RuntimeError("it is broken")


class Copy(OfficeBase):
    class Input(BlockSchemaInput):
        file: File = SchemaField()

    class Output(BlockSchemaOutput):
        file: File = SchemaField()

    async def run(self, given, **kwargs):
        yield "file", given.file
        yield "file", File.from_bytes(b"new", name="new.txt")


class WriteMedia(OfficeBase):
    async def run(self, given, graph_exec_id, **kwargs):
        def write():
            Path(get_exec_file_path(graph_exec_id, "note.txt")).write_text(given.text)

        await asyncio.get_running_loop().run_in_executor(None, write)
        yield "text", "done"


class ReadMedia(OfficeBase):
    async def run(self, given, execution_context, **kwargs):
        stored = store_media_file(given.text, execution_context, return_format="for_block_output")
        yield "text", await stored


class Spill(OfficeBase):
    """Is careless with a credential, and with the variables that it is passed."""

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput = CredentialsField()

    class Output(BlockSchemaOutput):
        text: str = SchemaField()
        counts: dict[str, int] = SchemaField()

    async def run(self, given, *, credentials, **kwargs):
        key, passed = credentials.api_key.get_secret_value(), os.environ["ACME_TOKEN"]
        for secret in (key, passed):
            wrapped = base64.encodebytes(b"#" * 42 + secret.encode()).decode()
            print(wrapped)
            os.write(2, wrapped.encode())
            try:
                TypeAdapter(int).validate_python("#" * 60 + secret)
            except ValidationError as error:
                print(error)
                yield "text", str(error) if secret is key else passed
        os.write(2, f"spilt in {os.environ['ACME_REGION']}\n".encode())
        yield "counts", {f"{key} {passed}": "many"}
