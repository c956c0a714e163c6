"""Blocks that take credentials, and are careless with them."""

import base64
import json
import logging
import os
import queue
import sys
import threading
from typing import Literal
from urllib.parse import quote, quote_plus

from blockhost import CredentialsField, CredentialsMetaInput, SchemaField

from .probe import ProbeBase, note


class Leak(ProbeBase):
    class Input(ProbeBase.Input):
        credentials: CredentialsMetaInput = CredentialsField()

    async def run(self, given, *, credentials, **kwargs):
        key = credentials.api_key.get_secret_value()
        basic = "Basic " + base64.b64encode(f"user:{key}".encode()).decode()
        logging.getLogger("leak").error("logged %s, %r and %s", key, key, json.dumps(key))
        print("printed", basic)
        for stream in (sys.stdout, sys.stderr):
            print("split", key[:9], end="", flush=True, file=stream)
            print(key[9:], file=stream)
        os.write(2, f"raw {key[:9]}".encode())
        os.write(2, f"{key[9:]}\n".encode())
        print("y" * (64 * 1024 - 9) + key)
        yield "value", {"deep": [{key: f"<{key}>"}], "header": basic, "number": 1.0}
        yield "value", credentials
        yield "value", "clean"
        if given.value == "crash":
            os.abort()
        if given.value == "error":
            yield "error", f"failed with {key}"
        try:
            raise KeyError(key)
        except KeyError as error:
            raise OSError(f"https://example.com/{quote(key)}?key={quote_plus(key)}") from error


class Keeps(Leak):
    kept = []  # noqa: RUF012

    async def run(self, given, *, credentials, **kwargs):
        self.kept.append(credentials.api_key.get_secret_value())
        yield "error", f"the first key was {self.kept[0]}"


class Scoped(ProbeBase):
    class Input(ProbeBase.Input):
        credentials: CredentialsMetaInput[Literal["acme"], Literal["oauth2"]] = CredentialsField(
            {"read", "write"}
        )

    async def run(self, given, *, credentials, **kwargs):
        note(given, "ran")
        yield "value", [given.credentials.model_dump(), type(credentials).__name__]


class Chooser(ProbeBase):
    class Input(ProbeBase.Input):
        model: Literal["a-1", "z-1"] = SchemaField(default="a-1")
        credentials: CredentialsMetaInput[Literal["acme", "zeta"], Literal["api_key"]] = (
            CredentialsField(
                discriminator="model", discriminator_mapping={"a-1": "acme", "z-1": "zeta"}
            )
        )

    async def run(self, given, *, credentials, **kwargs):
        yield "value", credentials.provider


class Optionally(ProbeBase):
    class Input(ProbeBase.Input):
        url: str = SchemaField(default="")
        spare_credentials: CredentialsMetaInput = CredentialsField(default={}, discriminator="url")

    async def run(self, given, **kwargs):
        yield "value", "spare_credentials" in kwargs


class Picker(ProbeBase):
    class Input(ProbeBase.Input):
        file: dict = SchemaField(
            json_schema_extra={"auto_credentials": {"provider": "acme", "type": "oauth2"}}
        )

    async def run(self, given, *, credentials, **kwargs):
        yield "value", credentials.id


class Traced(ProbeBase):
    class Input(ProbeBase.Input):
        credentials: CredentialsMetaInput = CredentialsField()

    async def run(self, given, *, credentials, **kwargs):
        from opentelemetry import trace

        key = credentials.api_key.get_secret_value()
        tracer = trace.get_tracer("traced")
        with tracer.start_as_current_span("fetch", attributes={"url": f"/?key={key}", "tries": 2}):
            yield "value", "google.protobuf" in sys.modules
            raise RuntimeError(f"refused {key}")


class Sloppy(ProbeBase):
    """Hands its secret input to a subprocess, or to a thread that serves every run."""

    class Input(ProbeBase.Input):
        key: str = SchemaField(secret=True)

    pump = None

    async def run(self, given, **kwargs):
        if given.value == "thread":
            if not Sloppy.pump:
                Sloppy.pump = queue.Queue()
                lines = iter(Sloppy.pump.get, None)
                threading.Thread(target=lambda: [*map(print, lines)], daemon=True).start()
            Sloppy.pump.put(f"pumped {given.key}")
        else:
            os.write(2, f"echoed {given.key}\n".encode())
        yield "value", None


class Pin(ProbeBase):
    class Input(ProbeBase.Input):
        pin: str = SchemaField(secret=True, max_length=20)

    async def run(self, given, **kwargs):
        print("the pin is", given.pin)
        os.write(2, f"raw pin {given.pin}\n".encode())
        yield "value", given.pin
        raise RuntimeError(f"wrong pin {given.pin}")
