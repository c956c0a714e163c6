"""The wrapper that a team would write: a validated input, and a line of JSON for each output.

It builds its own StreamingResponse, which costs less than FastAPI's generator endpoints, and
encodes with pydantic's Rust encoder. It does not check its outputs.
"""

import asyncio
import hashlib
import os
import time
import uuid
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, Response, StreamingResponse
from pydantic import BaseModel
from pydantic_core import to_json

app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})


def line(name, value):
    return to_json({"name": name, "value": value}) + b"\n"


def ndjson(lines):
    return StreamingResponse(lines, media_type="application/x-ndjson")


class Tiny(BaseModel):
    text: str
    number: int


@app.post("/TinyBlock")
async def tiny(data: Tiny):
    async def lines():
        yield line("upper", data.text.upper())
        yield line("next", data.number + 1)

    return ndjson(lines())


@app.post("/TinyBlock/whole")
async def tiny_whole(data: Tiny):
    """Returns both outputs in one plain response, as a team that needs no streaming would."""
    body = line("upper", data.text.upper()) + line("next", data.number + 1)
    return Response(body, media_type="application/x-ndjson")


class Count(BaseModel):
    count: int


@app.post("/CountBlock")
async def count(data: Count):
    async def lines():
        for item in range(data.count):
            yield line("item", item)

    return ndjson(lines())


class Stamp(Count):
    hold: float


@app.post("/StampBlock")
async def stamp(data: Stamp):
    async def lines():
        for _ in range(data.count):
            yield line("item", time.time_ns())
        time.sleep(data.hold)

    return ndjson(lines())


class Paced(Count):
    pause: float


@app.post("/PacedBlock")
async def paced(data: Paced):
    async def lines():
        for _ in range(data.count):
            await asyncio.sleep(data.pause)
            yield line("item", time.time_ns())

    return ndjson(lines())


class Echo(BaseModel):
    text: str


@app.post("/EchoBlock")
async def echo(data: Echo):
    async def lines():
        yield line("text", data.text)

    return ndjson(lines())


class Step(BaseModel):
    items: list[Any]


@app.post("/StepThroughListBlock")
async def step(data: Step):
    async def lines():
        for index, item in enumerate(data.items):
            yield line("item", item)
            yield line("index", index)

    return ndjson(lines())


@app.post("/files")
async def put_file(request: Request):
    """Streams a raw body to disk, which costs much less than a multipart UploadFile."""
    ref, digest = uuid.uuid4(), hashlib.sha256()
    with open(str(ref), "wb") as file:
        async for piece in request.stream():
            digest.update(piece)
            file.write(piece)
    return {"ref": ref, "sha256": digest.hexdigest()}


@app.get("/files/{ref}")
async def get_file(ref: uuid.UUID):
    return FileResponse(str(ref))


@app.delete("/files/{ref}")
async def delete_file(ref: uuid.UUID):
    os.unlink(str(ref))
