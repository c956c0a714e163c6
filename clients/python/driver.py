"""The conformance driver for the Python clients: `python driver.py sync|async`.

clients/conformance/README.md has its protocol.
"""

import asyncio
import io
import json
import logging
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

from blockhost import client as api
from blockhost.v1 import blockhost_pb2 as pb

STREAMS = ("stream", "batch", "attach")
OUTPUT_LOCK = threading.Lock()


def emit(event, **keys):
    with OUTPUT_LOCK:
        print(json.dumps({"event": event, **keys}), flush=True)


def describe(error):
    match error:
        case api.RunError():
            keys = ("code", "message", "exception_type", "retryable", "block_started")
            violations = [{"path": v.path, "message": v.message} for v in error.violations]
            wait = round((error.retry_after or 0) * 1000)
            facts = {key: vars(error)[key] for key in keys}
            return {"kind": "run", "violations": violations, "retry_after_ms": wait} | facts
        case api.CallError(status=status, message=message, refused=refused):
            facts = {"status": status.name, "message": message, "refused": refused}
            return {"kind": "status", "not_sent": error.not_sent} | facts
        case api.IncompleteError():
            return {"kind": "incomplete"}
        case api.StartError():
            return {"kind": "start", "message": str(error)}
    return {"kind": "local", "message": str(error)}


def pins(result):
    return {pin: [json.dumps(value) for value in values] for pin, values in result.pins.items()}


def ending(result):
    """Returns the keys of the end event for the result of a call."""
    match result:
        case api.Result():
            return {**ended_run(result), "pins": pins(result)}
        case api.Stream() | api.AsyncStream() if result.usage is not None:
            return ended_run(result)
        case api.Catalog(blocks, failures):
            return {"blocks": [b.name for b in blocks], "load_failures": [f.path for f in failures]}
        case list():
            return {"credentials": [credential.id for credential in result]}
        case object(schema_digest=digest):
            parts = {"rate": result.limits.rate, "webhook_provider": result.webhook.provider}
            names = {key: getattr(result, key) for key in ("id", "name", "environment")}
            return {"schema_digest": digest} | names | parts
        case object(output_count=_):
            keys = ("run_id", "block_id", "output_count")
            facts = {"state": pb.RunState.Name(result.state).removeprefix("RUN_STATE_")}
            if result.HasField("error"):
                facts["code"] = pb.ErrorCode.Name(result.error.code).removeprefix("ERROR_CODE_")
            return {key: getattr(result, key) for key in keys} | facts
        case object(owner=_):
            return {
                key: getattr(result, key) for key in ("id", "provider", "type", "title", "owner")
            }
        case object(sha256=_):
            keys = ("ref", "name", "media_type", "size", "sha256")
            return {key: getattr(result, key) for key in keys}
    return {}


def ended_run(run):
    usage = {"output_count": run.usage.output_count, "credits": run.usage.credits}
    return {"run_id": run.run_id, "attached": run.attached, "usage": usage}


def report(item):
    if isinstance(item, api.Output):
        value = json.dumps(item.value)
        emit("output", name=item.name, json=item.json, value=value, redacted=item.redacted)
    else:
        failure = {"error": describe(item.error)} if item.error else {}
        emit("item", index=item.index, pins=pins(item), attached=item.attached, **failure)


def on_log(log):
    emit("log", level=logging.getLevelName(log.level), message=log.message, index=log.index)


def run_options(request):
    options = dict(request.get("options", {}))
    for key, name in [
        ("timeout_ms", "timeout"),
        ("deadline_ms", "deadline"),
        ("heartbeat_ms", "heartbeat_interval"),
    ]:
        if key in options:
            options[name] = options.pop(key) / 1000
    if "heartbeat_interval" in options:
        options["on_heartbeat"] = lambda _: emit("heartbeat")
    if "log_level" in options:
        options.update(on_log=on_log, log_level=getattr(logging, options["log_level"]))
    return options


class Source(io.RawIOBase):
    """A file's bytes, as a stream that has no name and cannot seek."""

    def __init__(self, request):
        with open(request["path"], "rb") as file:
            self._rest = io.BytesIO(file.read())
        self._fails = request.get("then_fail")

    def readinto(self, buffer):
        if not (count := self._rest.readinto(buffer)) and self._fails:
            raise OSError("the source broke")
        return count


def call(client, request):
    """Makes the request's call. Both clients have a method for each operation of the protocol."""
    method = getattr(client, request["op"])
    keys = ("page_size", "category", "query", "concurrency", "name", "media_type", "user_id")
    keys += ("provider", "type", "fields", "title", "owner", "allowed_blocks")
    keywords = {key: request[key] for key in keys if key in request} | run_options(request)
    read = json.loads if request.get("native") else str
    match request:
        case {"op": "batch", "block": block, "inputs_json": texts}:
            return method(block, map(read, texts), **keywords)
        case {"op": "run" | "stream", "block": block}:
            return method(block, read(request.get("input_json", "")), **keywords)
        case {"op": "get_block", "block": block}:
            return method(block)
        case {"op": "put_file", "path": path}:
            return method(Source(request) if request.get("as_stream") else path, **keywords)
        case {"op": "get_file", "ref": ref, "path": path}:
            return method(ref, io.FileIO(path, "w") if request.get("as_stream") else path)
        case {"op": "delete_file", "ref": ref}:
            return method(ref)
        case {"key": name} | {"id": name}:
            return method(name, **keywords)
        case {"block": block}:
            return method(block=block, **keywords)
    return method(**keywords)


def report_beside(index, outcome):
    if isinstance(outcome, api.ClientError):
        emit("item", index=index, error=describe(outcome))
    else:
        emit("item", index=index, pins=pins(outcome))


def wait_until_beside_may_run(request):
    while "beside_after" in request and not os.path.exists(request["beside_after"]):
        time.sleep(0.01)


def beside_sync(client, request):
    def run(index, other):
        try:
            report_beside(index, call(client, other | {"op": "run"}))
        except api.ClientError as error:
            report_beside(index, error)

    wait_until_beside_may_run(request)
    with ThreadPoolExecutor(len(others := request["beside"])) as threads:
        list(threads.map(run, range(len(others)), others))


async def beside_async(client, request):
    async def run(index, other):
        try:
            report_beside(index, await call(client, other | {"op": "run"}))
        except api.ClientError as error:
            report_beside(index, error)

    await asyncio.to_thread(wait_until_beside_may_run, request)
    await asyncio.gather(*(run(*pair) for pair in enumerate(request["beside"])))


def repeats(request, run_ids):
    return takewhile(
        lambda _: len(run_ids) != request.get("until_distinct"), range(request["times"])
    )


def answer_sync(client, request, held):
    if request["op"] == "repeat":
        run_ids = set()
        for _ in repeats(request, run_ids):
            run_ids.add(client.run(request["block"]).run_id)
        return {"run_ids": sorted(run_ids)}
    held.append(result := call(client, request))
    if request["op"] in STREAMS:
        for count, item in enumerate(result, 1):
            report(item)
            if count == 1 and "beside" in request:
                beside_sync(client, request)
            if count == request.get("leave_after"):
                break
            if count == request.get("abort_after"):
                threading.Thread(target=result.cancel).start()
    return ending(result)


async def answer_async(client, request, held):
    if request["op"] == "repeat":
        run_ids = set()
        for _ in repeats(request, run_ids):
            run_ids.add((await client.run(request["block"])).run_id)
        return {"run_ids": sorted(run_ids)}
    held.append(result := call(client, request))
    if request["op"] not in STREAMS:
        return ending(await result)
    count = 0
    try:
        async for item in result:
            report(item)
            count += 1
            if count == 1 and "beside" in request:
                await beside_async(client, request)
            if count == request.get("leave_after"):
                break
            if count == request.get("abort_after"):
                asyncio.current_task().cancel()
    except asyncio.CancelledError:
        return {"error": {"kind": "status", "status": "CANCELLED", "refused": False}}
    return ending(result)


def client_options(request):
    connect = request["connect"]
    if "tls" in connect:
        connect["tls"] = api.TLS(**connect["tls"])
    for name in ("keepalive", "resume_for"):
        if f"{name}_ms" in connect:
            connect[name] = connect.pop(f"{name}_ms") / 1000
    if dns := request.get("dns"):
        connect["address"] = connect["address"].replace("dns:///", f"dns://{dns['server']}/")
    return connect


async def main(flavour):
    client = host = None
    # Read in a thread, so that the event loop runs between requests, as it would in a real program.
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        request, held = json.loads(line), []
        if client and (closing := client.close()):
            await closing
        try:
            if request["op"] == "start_host":
                host = api.start_host(*request["args"], command=request["command"])
                emit("end", address=host.address, pid=host.pid)
                continue
            if request["op"] == "stop_host":
                host.stop()
                emit("end")
                continue
            if flavour == "sync":
                held.append(client := api.Client(**client_options(request)))
                end = answer_sync(client, request, held)
            else:
                held.append(client := api.AsyncClient(**client_options(request)))
                end = await asyncio.create_task(answer_async(client, request, held))
        except (api.ClientError, OSError) as error:
            held += [error, vars(error), traceback.format_exc()]
            end = {"error": describe(error)}
        if request.get("show"):
            end["shown"] = " ".join(f"{each!s} {each!r}" for each in held)
        emit("end", **end)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
