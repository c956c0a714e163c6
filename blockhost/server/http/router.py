"""Checks where a request comes from and who sent it, and finds its handler.

aiohttp's own router and middleware are left out, to keep the cost of a tiny run low.
"""

import functools
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from blockhost.host.admission import invalid
from blockhost.host.host import Host
from blockhost.host.identities import Proof
from blockhost.model import origins
from blockhost.model.callers import Caller
from blockhost.model.outcome import HOST_FAILED
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.addresses import Address
from blockhost.server.config import Config
from blockhost.server.http import static
from blockhost.server.http.call import Answer, Call, error_body
from blockhost.server.http.catalog import Catalog
from blockhost.server.http.files import Files
from blockhost.server.http.keyed import KeyedRoutes
from blockhost.server.http.page_routes import PageRoutes
from blockhost.server.http.runs import Runs
from blockhost.server.http_settings import HttpSettings

Handler = Callable[[Call], Awaitable[Answer]]
Methods = Mapping[str, Handler]

log = logging.getLogger("blockhost.server")

_EXPOSED = "Content-Disposition, ETag, Retry-After"
_NO_ROUTE = Refusal(RefusalReason.NOT_FOUND, "there is no such route; /openapi.json lists them")


def _routes(host: Host, config: Config, settings: HttpSettings) -> dict[str, Methods]:
    """Returns the handlers by path and method. `{}` stands for any text, and the first fit wins."""
    catalog, files, keyed = Catalog(host), Files(host), KeyedRoutes(host)
    runs = Runs(host, config.max_request_size, settings.max_answer_size)
    return {
        "/v1/blocks/{}/run": {"POST": runs.run},
        "/v1/blocks/{}": {"GET": catalog.get_block},
        "/v1/blocks": {"GET": catalog.list_blocks},
        "/v1/credentials": {"GET": catalog.list_credentials},
        "/v1/runs/{}": {"GET": keyed.get, "DELETE": keyed.cancel},
        "/openapi.json": {"GET": catalog.openapi},
        "/v1/files": {"POST": files.put},
        "/v1/files/{}": {"GET": files.get, "DELETE": files.delete},
    }


class Router:
    def __init__(
        self, host: Host, config: Config, settings: HttpSettings, grpc_addresses: list[Address]
    ) -> None:
        self._host, self._settings = host, settings
        routes = _routes(host, config, settings)
        if settings.ui:
            page = PageRoutes(host, grpc_addresses, has_tls=bool(config.tls_cert))
            routes["/page/connection"] = {"GET": page.connection}
            routes["/page/fixtures/{}"] = {"GET": page.fixture_inputs}
        self._routes = [
            (re.compile(re.escape(path).replace(r"\{\}", "(.+)")), methods)
            for path, methods in routes.items()
        ]
        names = None if config.authenticates else (settings.listen.host,)
        rule = functools.partial(origins.objection, allowed=settings.cors_origins, names=names)
        # Most requests repeat the headers and the path of an earlier one.
        self._objection = functools.lru_cache(64)(rule)
        self._find = functools.lru_cache(256)(self._match)

    async def serve(self, request: web.BaseRequest, is_last: bool = False) -> web.StreamResponse:
        call = Call(request, is_last or self._host.gate.draining)
        try:
            coming = self._dispatch(call)
            answer = coming if isinstance(coming, Refusal) else await coming
        except (web.RequestPayloadError, HttpProcessingError):
            answer = invalid("the body is not valid HTTP")
        except ConnectionError:  # The caller has left, so nobody reads this.
            call.hang_up()
            return web.Response(status=500)
        except Exception:
            log.exception("could not serve an HTTP request")
            if request.writer.output_size:
                call.hang_up()
            answer = call.answer(error_body(HOST_FAILED.code.name, HOST_FAILED.message), 500)
        if isinstance(answer, Refusal):
            self._host.count_refusal(answer)
            answer = call.refusal(answer)
        if self._host.gate.draining or not request.content.is_eof():
            answer.force_close()
        return answer

    def _dispatch(self, call: Call) -> Awaitable[Answer] | Refusal:
        request = call.request
        headers, method, path = request.headers, request.method, request.rel_url.raw_path
        origin = headers.get("Origin")
        if problem := self._objection(origin, headers.get("Host", "")):
            return Refusal(RefusalReason.PERMISSION_DENIED, problem)
        if origin is not None and origin in self._settings.cors_origins:
            allowing = {"Access-Control-Allow-Origin": origin}
            call.headers = {**call.headers, **allowing, "Access-Control-Expose-Headers": _EXPOSED}
        methods, name = self._find(path)
        # A browser sends no token with a preflight, or when it loads the page that asks for one.
        if method == "OPTIONS" and methods:
            return _preflight(call, methods)
        is_reading = method in ("GET", "HEAD")
        if is_reading and not methods and self._settings.ui and not path.startswith("/v1/"):
            return static.page_file(call, path)
        caller = self._identify(request)
        if isinstance(caller, Refusal):
            return caller
        handler = methods.get("GET" if is_reading else method)
        if handler is None:
            return _wrong_method(call, methods) if methods else _NO_ROUTE
        if name is None:
            return invalid("the path is not UTF-8")
        if headers.get("Content-Encoding", "identity") != "identity":
            return invalid("the body must not be compressed; leave out Content-Encoding")
        call.caller, call.name = caller, name
        return handler(call)

    def _identify(self, request: web.BaseRequest) -> Caller | Refusal:
        identities, certificate = self._host.identities, b""
        if identities.uses_certificates and (tls := request.get_extra_info("ssl_object")):
            certificate = tls.getpeercert(binary_form=True) or b""
        return identities.identify(Proof(request.headers.get("Authorization", ""), certificate))

    def _match(self, path: str) -> tuple[Methods, str | None]:
        """Returns a path's handlers and the name in it, which is None if it is not UTF-8."""
        for pattern, methods in self._routes:
            if match := pattern.fullmatch(path):
                try:
                    return methods, unquote("".join(match.groups()).encode(), errors="strict")
                except UnicodeError:
                    return methods, None
        return {}, ""


async def _preflight(call: Call, methods: Methods) -> Answer:
    wanted = call.request.headers.get("Access-Control-Request-Headers", "")
    headers = {
        "Allow": _listed(methods),
        "Access-Control-Allow-Methods": _listed(methods),
        "Access-Control-Allow-Headers": ", ".join(re.findall(r"[A-Za-z0-9_-]+", wanted)),
        "Access-Control-Max-Age": "600",
    }
    return call.answer(b"", 204, headers)


async def _wrong_method(call: Call, methods: Methods) -> Answer:
    body = error_body(RefusalReason.INVALID_ARGUMENT.name, f"use {' or '.join(methods)} here")
    return call.answer(body, 405, {"Allow": _listed(methods)})


def _listed(methods: Methods) -> str:
    return ", ".join([*methods, *(["HEAD"] if "GET" in methods else []), "OPTIONS"])
