"""The conformance driver for the HTTP API. clients/conformance/README.md has its requests."""

import json
import ssl
from pathlib import Path
from urllib.parse import quote, unquote

import httpx

from tests.http.kit import EVENTS, Web, raw_events


class Ended(Exception):
    """Ends a request with the error in its argument."""


class Driver:
    def __init__(self, host_at):
        self._host_at = host_at

    def ask(self, request, react=lambda event: None):
        events = []

        def emit(event, **fields):
            events.append({"event": event, **fields})
            react(events[-1])

        try:
            with self._connect(request["connect"]) as web:
                end = OPERATIONS[request["op"]](web, request, emit)
        except Ended as ended:
            end = {"error": ended.args[0]}
        except httpx.ReadTimeout:
            end = {"error": _status("DEADLINE_EXCEEDED")}
        except httpx.TransportError as error:
            not_sent = isinstance(error, httpx.ConnectError)
            end = {"error": _status("UNAVAILABLE") | {"not_sent": not_sent}}
        emit("end", **end)
        return events

    def _connect(self, connect):
        host, token = self._host_at(connect["address"]), connect.get("token")
        if not (tls := connect.get("tls")):
            return Web(host, token)
        context = ssl.create_default_context(cafile=tls["ca"])
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if "cert" in tls:
            context.load_cert_chain(tls["cert"], tls["key"])
        return Web(host, token, "https", verify=context)


def _status(code, message="", refused=False):
    return {"kind": "status", "status": code, "message": message, "refused": refused}


def _run_error(error):
    return Ended({**error, "kind": "run", "retry_after_ms": (error["retry_after"] or 0) * 1000})


def _accepted(response):
    if response.status_code != 200:
        answer = json.loads(response.read())
        error = answer["error"]
        if "run_id" not in answer:
            raise Ended(_status(error["code"], error["message"], refused=True))
        assert response.status_code == (500 if error["block_started"] else 422)
        raise _run_error(error)
    return response


def _seconds(options, key):
    return options[key] / 1000 if key in options else None


def _run_request(web, request, headers):
    options = request.get("options", {})
    fields = {key: value for key, value in options.items() if not key.endswith("_ms")}
    fields["timeout"] = _seconds(options, "timeout_ms")
    fields["heartbeat_interval"] = _seconds(options, "heartbeat_ms")
    return web.build_request(
        "POST",
        f"/v1/blocks/{request['block']}/run",
        content=f'{{"input":{request.get("input_json") or "{}"},{json.dumps(fields)[1:]}',
        headers={"Content-Type": "application/json", **headers},
        timeout=httpx.Timeout(120, read=_seconds(options, "deadline_ms") or 120),
    )


def _follow(web, call, request, emit):
    response = web.send(call, stream=True)
    try:
        return _read_events(_accepted(response), request, emit)
    finally:
        response.close()


def _read_events(response, request, emit):
    end, count = {"pins": {}}, 0
    for kind, text in raw_events(response.iter_bytes()):
        data = json.loads(text)
        if kind == "output":
            exact = text.partition(',"value":')[2].removesuffix("}")
            exact = exact.removesuffix(',"redacted":true')
            value, redacted = json.dumps(data["value"]), data.get("redacted", False)
            end["pins"].setdefault(data["name"], []).append(value)
            emit(kind, name=data["name"], json=exact, value=value, redacted=redacted)
            count += 1
            if count == request.get("leave_after"):
                return {}
            if count == request.get("abort_after"):
                raise Ended(_status("CANCELLED"))
        elif kind == "error":
            raise _run_error(data)
        elif kind in ("started", "done"):
            end |= data
        else:
            emit(kind, **data | {"level": data.get("level", "").upper()})
    assert "usage" in end, "the stream has no final event"
    if request["op"] != "run":
        del end["pins"]
    return end


def stream(web, request, emit):
    return _follow(web, _run_request(web, request, EVENTS), request, emit)


def run(web, request, emit):
    wants = request.get("options", {}).keys() | request.keys()
    if wants & {"log_level", "heartbeat_ms", "idempotency_key"}:  # Only events tell of these.
        return stream(web, request, emit)
    answer = _accepted(web.send(_run_request(web, request, {}))).json()
    pins = {}
    for output in answer["outputs"]:
        pins.setdefault(output["name"], []).append(json.dumps(output["value"]))
    return {"run_id": answer["run_id"], "usage": answer["usage"], "pins": pins}


def _run_path(request):
    return "/v1/runs/" + quote(request["key"], safe="")


def attach(web, request, emit):
    options = request.get("options", {})
    given = {
        "skip_outputs": options.get("skip_outputs"),
        "heartbeat_interval": _seconds(options, "heartbeat_ms"),
    }
    params = {name: value for name, value in given.items() if value}
    call = web.build_request("GET", _run_path(request), params=params, headers=EVENTS)
    return _follow(web, call, request, emit)


def run_status(web, request, emit):
    method = "GET" if request["op"] == "get_run" else "DELETE"
    status = _accepted(web.request(method, _run_path(request))).json()
    return status | {"error": None, "code": (status["error"] or {}).get("code")}


def _get(web, path, request, *keys):
    params = {key: request[key] for key in keys if key in request}
    return _accepted(web.get(path, params=params)).json()


def list_blocks(web, request, emit):
    listed = _get(web, "/v1/blocks", request, "category", "query")
    return {
        "blocks": [block["name"] for block in listed["blocks"]],
        "load_failures": [failure["path"] for failure in listed["load_failures"]],
    }


def get_block(web, request, emit):
    block = _get(web, f"/v1/blocks/{request['block']}", request)
    rate, provider = (block["limits"] or {}).get("rate"), (block["webhook"] or {}).get("provider")
    return block | {"rate": rate or "", "webhook_provider": provider or ""}


def list_credentials(web, request, emit):
    listed = _get(web, "/v1/credentials", request, "block", "user_id")
    return {"credentials": [each["id"] for each in listed["credentials"]]}


def put_file(web, request, emit):
    path, as_stream = Path(request["path"]), request.get("as_stream")

    def pieces():
        yield path.read_bytes()
        if request.get("then_fail"):
            raise Ended({"kind": "local", "message": "the source broke"})

    response = web.post(
        "/v1/files",
        params={"name": request.get("name", "" if as_stream else path.name)},
        headers={"Content-Type": request["media_type"]} if "media_type" in request else {},
        content=pieces() if as_stream else path.read_bytes(),
    )
    return _accepted(response).json()


def get_file(web, request, emit):
    response = _accepted(web.get(f"/v1/files/{request['ref']}"))
    Path(request["path"]).write_bytes(response.content)
    headers = response.headers
    return {
        "ref": request["ref"],
        "media_type": headers["Content-Type"],
        "size": int(headers["Content-Length"]),
        "sha256": headers["ETag"].strip('"'),
        "name": unquote(headers["Content-Disposition"].rpartition("''")[2]),
    }


def delete_file(web, request, emit):
    return _accepted(web.delete(f"/v1/files/{request['ref']}")).json()


_BY_NAME = (stream, run, attach, list_blocks, get_block, list_credentials)
OPERATIONS = {each.__name__: each for each in (*_BY_NAME, put_file, get_file, delete_file)}
OPERATIONS |= {"get_run": run_status, "cancel_run": run_status}
