"""The cookies that servers set during one request and its redirects."""

from http.cookies import Morsel

import aiohttp

from blockhost.model.urls import URL, origin_of, port_of
from blockhost.sdk.http.request import Request


class _ExactJar(aiohttp.CookieJar):
    """Sends a value as it came. aiohttp's own jar either adds quotes or removes them."""

    def _build_morsel(self, cookie: Morsel[str]) -> Morsel[str]:
        return cookie.copy()


class Cookies:
    """Returns cookies to the servers that set them. Nothing outlives the request."""

    def __init__(self, first: Request) -> None:
        self._jars: dict[tuple[str, int], aiohttp.CookieJar] = {}
        self._signed_in_at = None if first.is_anonymous else origin_of(first.url)

    def jar_for(self, url: URL) -> aiohttp.CookieJar:
        """Returns the jar for the next exchange, which is with `url`."""
        if self._signed_in_at not in (None, origin_of(url)):
            # A cookie that was given in return for a credential is one too. Another origin must
            # not be able to use it by redirecting back.
            self._jars.clear()
            self._signed_in_at = None
        # A jar tells hosts apart, but not ports or schemes.
        key = url.scheme, port_of(url)
        if key not in self._jars:
            # `unsafe` accepts cookies from a host that is named by its IP address.
            self._jars[key] = _ExactJar(unsafe=True)
        return self._jars[key]
