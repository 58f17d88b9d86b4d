"""The user's package indexes, and the client that reaches them. No password gets past this module."""

import base64
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property

import aiohttp
from yarl import URL

from harness_evaluator.sandbox.install import host_settings

PYPI_HOST = "pypi.org"
PYPI_FILES_HOST = "files.pythonhosted.org"
NPM_HOST = "registry.npmjs.org"
YARN_HOST = "registry.yarnpkg.com"
MAX_PAGE_BYTES = 2**27
MAX_CONNECTIONS = 16
MAX_REDIRECTS = 5
SILENCE_SECONDS = 60
_NOT_THERE = (400, 404, 405, 410)
_REDIRECTS = (301, 302, 303, 307, 308)


class NotListedError(Exception):
    """The index has no such package or file."""


class IndexDownError(Exception):
    """The message names a host and no more, since an address may hold a token."""


class ForbiddenError(IndexDownError):
    """Indexes answer so to a wrong password, and also for one package that they block or lack."""


class IndexSettings:
    """What pip, uv and npm would use on this machine."""

    def __init__(self) -> None:
        env, files = host_settings("")
        self._env = {name.upper(): value for name, value in env.items()}
        lines = [line.partition("=") for line in files.pop(".npmrc").content.decode().splitlines()]
        self._npmrc = {key: value.strip("\"'") for key, _, value in lines}
        self._certificates = [file.content.decode(errors="ignore") for file in files.values()]
        self._certificates += [
            value.strip("\"'").replace("\\n", "\n") for key, _, value in lines if key in ("ca", "ca[]")
        ]
        self._logins: dict[URL, str] = {}
        main = self._addresses("UV_DEFAULT_INDEX", "PIP_INDEX_URL", "UV_INDEX_URL")[:1]
        extra = self._addresses("UV_INDEX", "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL")
        self.pypi = list(dict.fromkeys([*(main or [URL(f"https://{PYPI_HOST}/simple")]), *extra]))
        """The main one comes first."""
        self._npm = self._address(self._npm_setting("registry") or f"https://{NPM_HOST}")
        scoped = ((key.removesuffix(":registry"), value) for key, value in self._npmrc.items() if key.startswith("@"))
        self._scopes = {scope: self._address(value) for scope, value in scoped}
        self._logins |= dict(self._npm_logins())

    def npm(self, package: str) -> URL:
        return self._scopes.get(package.partition("/")[0], self._npm)

    def login(self, url: URL) -> dict[str, str]:
        """The header for that very scheme, host and port. Of several, the one whose path fits best."""
        same = [known for known in self._logins if _origin(known) == _origin(url)]
        best = max(same, key=lambda known: url.path.startswith(known.path) * len(known.path), default=None)
        return {"Authorization": self._logins[best]} if best else {}

    def proxy(self, url: URL) -> str | None:
        direct = f"localhost,127.0.0.1,::1,{self._env.get('NO_PROXY', '')},{self._npm_setting('noproxy')}"
        if self._env.get("NO_PROXY") == "*" or urllib.request.proxy_bypass_environment(url.host or "", {"no": direct}):  # type: ignore[attr-defined]
            return None
        general = (self._env.get(name) for name in (f"{url.scheme.upper()}_PROXY", "ALL_PROXY", "PIP_PROXY"))
        proxy = next(filter(None, (*general, self._npm_setting("https-proxy"), self._npm_setting("proxy"))), None)
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def tls(self, url: URL) -> ssl.SSLContext | bool:
        trusted = f"{self._env.get('PIP_TRUSTED_HOST', '')} {self._env.get('UV_INSECURE_HOST', '')}".split()
        is_registry = url.host in {registry.host for registry in (self._npm, *self._scopes.values())}
        is_lax = is_registry and self._npm_setting("strict-ssl") == "false"
        if url.scheme != "https" or is_lax or {url.host, f"{url.host}:{url.port}"} & set(trusted):
            return False
        return self._context

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for certificates in self._certificates:
            with suppress(ssl.SSLError, ValueError):
                context.load_verify_locations(cadata=certificates.encode("ascii", errors="ignore").decode())
        return context

    def _npm_setting(self, key: str) -> str:
        variables = (f"NPM_CONFIG_{key.upper()}", f"NPM_CONFIG_{key.upper().replace('-', '_')}")
        return next(filter(None, map(self._env.get, variables)), self._npmrc.get(key, ""))

    def _addresses(self, *variables: str) -> list[URL]:
        """uv's may have a name in front, under which it has a password. Folders are left out, as in a set-up."""
        found = []
        for entry in " ".join(self._env.get(name, "") for name in variables).split():
            name, address = entry.split("=", 1) if "=" in entry.partition("://")[0] else ("", entry)
            if address.startswith(("http://", "https://")):
                found.append(url := self._address(address))
                prefix = f"UV_INDEX_{name.upper().replace('-', '_').replace('.', '_')}"
                user, password = (self._env.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
                if user or password:
                    self._logins[url] = _basic(user, password)
        return found

    def _address(self, text: str) -> URL:
        url = URL(text.rstrip("/"))
        if url.user or url.password:
            self._logins[url.with_user(None)] = _basic(url.user or "", url.password or "")
        return url.with_user(None)

    def _npm_logins(self) -> Iterator[tuple[URL, str]]:
        """npm's keys have no scheme. A password goes over plain HTTP only to a registry that was given so."""
        plain = {_origin(registry) for registry in (self._npm, *self._scopes.values())}
        for key, value in self._npmrc.items():
            place, _, kind = key.rpartition(":")
            if not place.startswith("//") or kind == "username":
                continue
            url = URL(f"http:{place}") if _origin(URL(f"http:{place}")) in plain else URL(f"https:{place}")
            if kind == "_password":
                yield url, _basic(self._npmrc.get(f"{place}:username", ""), base64.b64decode(value).decode())
            else:
                yield url, f"Bearer {value}" if kind == "_authToken" else f"Basic {value}"


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


class IndexClient:
    def __init__(self, settings: IndexSettings) -> None:
        self.settings = settings
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS),
            timeout=aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def page(self, url: URL, accept: str, missing: tuple[int, ...] = ()) -> tuple[URL, bytes]:
        """Its address after any redirect, and its content."""
        content = bytearray()
        async with self._get(url, {"Accept": accept}, missing, decompress=True) as response:
            async for chunk in chunks(response):
                content += chunk
                if len(content) > MAX_PAGE_BYTES:
                    raise IndexDownError(f"{url.host} sent a list of over {MAX_PAGE_BYTES >> 20} MB")
            return response.url, bytes(content)

    async def serves(self, url: URL) -> bool:
        with suppress(IndexDownError, NotListedError):
            async with self._get(url, {}, (), decompress=False):
                return True
        return False

    @asynccontextmanager
    async def file(self, url: URL) -> AsyncIterator[aiohttp.ClientResponse]:
        """Not decompressed, since some servers call a tarball an encoding.

        The index has listed it for this password, so one that is forbidden is blocked.
        """
        async with self._get(url, {"Accept-Encoding": "identity"}, (403,), decompress=False) as response:
            yield response

    @asynccontextmanager
    async def _get(
        self, url: URL, headers: Mapping[str, str], missing: tuple[int, ...], *, decompress: bool
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Redirects are followed here, so that each host gets its own password or none."""
        for _ in range(MAX_REDIRECTS + 1):
            try:
                response = await self._session.get(
                    url,
                    headers={**headers, **({} if url.user else self.settings.login(url))},
                    allow_redirects=False,
                    auto_decompress=decompress,
                    proxy=self.settings.proxy(url),
                    ssl=self.settings.tls(url),
                )
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise IndexDownError(f"{url.host} could not be reached ({type(error).__name__})") from None
            async with response:
                if response.status == 200:
                    yield response
                    return
                if response.status in (*_NOT_THERE, *missing):
                    raise NotListedError
                if response.status not in _REDIRECTS:
                    kind = ForbiddenError if response.status == 403 else IndexDownError
                    raise kind(f"{url.host} answered with status {response.status}")
                with suppress(ValueError):
                    url = url.join(URL(response.headers.get("Location", ""), encoded=True))
        raise IndexDownError(f"{url.host} redirects too often")


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.content.iter_chunked(2**16):
            yield chunk
    except (aiohttp.ClientError, OSError) as error:
        raise IndexDownError(f"{response.url.host} broke off its answer ({type(error).__name__})") from None
