"""The HTTP client that reaches a provider."""

import io
import ipaddress
import urllib.request
from contextlib import AbstractAsyncContextManager
from functools import lru_cache

import aiohttp
from yarl import URL

from harness_evaluator.providers.backend import ProviderRequest

CONNECT_SECONDS = 30
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError, ValueError)
"""Faults that come before the provider has the request, so that nothing can have been billed."""


def open_session(total_seconds: float | None = None) -> aiohttp.ClientSession:
    """It adds nothing to a request, and by default has no timeout once connected: a model may think for a long time."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=total_seconds, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
        auto_decompress=False,
    )


def send(
    session: aiohttp.ClientSession, request: ProviderRequest
) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
    """Redirects are not followed, because the key would go along."""
    body = request.body if len(request.body) < 2**20 else io.BytesIO(request.body)  # A large one goes in pieces.
    return session.request(
        request.method,
        URL(request.base_url + request.target, encoded=True),
        headers=[*request.headers, ("Accept-Encoding", "identity")],
        data=body or None,
        allow_redirects=False,
        proxy=proxy_for(request.base_url),
    )


@lru_cache(maxsize=256)
def proxy_for(base_url: str) -> str | None:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say, except that loopback is always reached directly."""
    url = URL(base_url)
    if is_loopback(url.host or "") or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
