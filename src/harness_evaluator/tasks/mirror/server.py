"""One box's mirror. Its addresses are the public ones, with `Mirror.url` in place of `https:/`.

Of a request it uses only the name of a package or a file. So a box cannot make it ask for any other address, or pass a
query or a header on. Until the first request it is just a listening socket.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from packaging.utils import canonicalize_name
from yarl import URL

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Box
from harness_evaluator.tasks.mirror import pypi
from harness_evaluator.tasks.mirror.declarations import NPM_NAME
from harness_evaluator.tasks.mirror.indexes import (
    NPM_HOST,
    PYPI_FILES_HOST,
    PYPI_HOST,
    YARN_HOST,
    IndexClient,
    IndexDownError,
    IndexSettings,
    NotListedError,
    chunks,
)
from harness_evaluator.tasks.mirror.listing import ListedPackages, RefusedError
from harness_evaluator.tasks.mirror.policy import MirrorPolicy

_LONGEST_PATH = 600
_PYPI_PAGE = re.compile(rf"{re.escape(PYPI_HOST)}/simple/({pypi.PROJECT.pattern})/?", re.ASCII)
_PYPI_FILE = re.compile(rf"{re.escape(PYPI_FILES_HOST)}/(?:[^/]+/)*([^/]+)")
_NPM = re.compile(
    rf"({re.escape(NPM_HOST)}|{re.escape(YARN_HOST)})/{NPM_NAME.pattern}(?:/-/(?:@[^/]+/)?([^/]+))?", re.ASCII
)
# aiohttp logs a traceback for each malformed request, with which a box could fill the terminal.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class Mirror:
    def __init__(self, find_policy: Callable[[], MirrorPolicy], withheld: Collection[str] = ()) -> None:
        """`withheld` are npm packages that it does not even look for."""
        self.port = 0
        self.is_open = True
        self._find_policy, self._withheld = find_policy, withheld
        self._token = secrets.token_hex(8)  # Other users of this machine can reach the port.
        self._faults: dict[str, str] = {}
        self._packages: ListedPackages | None = None
        self._starting = asyncio.Lock()

    def url(self, box: Box) -> str:
        return f"{box.url(self.port)}/{self._token}"

    @property
    def fault(self) -> str | None:
        """Why a request failed that has not succeeded since, if an index is to blame."""
        return next(iter(self._faults.values()), None)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Mirror"]:
        handler = web.Server(self._answer, access_log=None, handler_cancellation=True, logger=_QUIET)
        listener = await asyncio.get_running_loop().create_server(handler, "127.0.0.1", 0)
        self.port = listener.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            listener.close()
            for connection in handler.connections:
                connection.force_close()
            await handler.shutdown(0)
            if self._packages:
                await self._packages.client.close()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        token, _, path = request.path[1:].partition("/")
        if not (self.is_open and secrets.compare_digest(token.encode(errors="replace"), self._token.encode())):
            return _error(403, "This mirror is closed to you.")
        if request.method not in ("GET", "HEAD"):
            return _error(405, "This mirror is read-only.")
        try:
            response = await self._route(request, path[:_LONGEST_PATH], f"http://{request.host}/{token}")
        except RefusedError as error:
            return _refusal(request, str(error))
        except NotListedError:
            self._faults.pop(path, None)
            day = self._packages and self._packages.policy.last_day
            return _error(404, f"Not found. This mirror has nothing newer than {day}." if day else "Not found.")
        except IndexDownError as error:
            self._faults[path] = str(error)
            if request.writer.output_size and request.transport:
                request.transport.abort()  # so that half a file does not pass for a whole one
            return _error(502, f"The package index is down: {error}.")
        self._faults.pop(path, None)
        return response

    async def _route(self, request: web.BaseRequest, path: str, url: str) -> web.StreamResponse:
        if found := _PYPI_PAGE.fullmatch(path):
            project, files_url = canonicalize_name(found[1]), f"{url}/{PYPI_FILES_HOST}"
            files = await (await self._start()).distributions(project)
            if pypi.JSON_TYPE in request.headers.get("Accept", ""):
                return web.Response(body=pypi.as_json(project, files, files_url).encode(), content_type=pypi.JSON_TYPE)
            return web.Response(text=pypi.as_html(files, files_url), content_type="text/html")
        if found := _PYPI_FILE.fullmatch(path):
            packages = await self._start()
            return await _stream(request, packages.client, await packages.distribution(found[1]))
        if (found := _NPM.fullmatch(path)) and found[2] not in self._withheld:
            (host, name, filename), packages = found.groups(), await self._start()
            if filename:
                return await _stream(request, packages.client, await packages.tarball(name, filename))
            return web.json_response(text=await packages.packument(name, f"{url}/{host}"))
        raise NotListedError

    async def _start(self) -> ListedPackages:
        async with self._starting:
            if not self._packages:
                try:
                    policy, settings = await in_thread(self._find_policy), await in_thread(IndexSettings)
                except (SetupError, OSError, ValueError) as error:  # Its text may quote a password.
                    raise IndexDownError(f"its settings could not be read ({type(error).__name__})") from None
                self._packages = ListedPackages(policy, IndexClient(settings))
        return self._packages


async def _stream(request: web.BaseRequest, client: IndexClient, url: URL) -> web.StreamResponse:
    async with client.file(url) as source:
        response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        response.content_length = source.content_length
        with suppress(ConnectionError):  # The box has hung up.
            await response.prepare(request)
            if request.method == "GET":
                async for chunk in chunks(source):
                    await response.write(chunk)
    return response


def _refusal(request: web.BaseRequest, reason: str) -> web.Response:
    """pip and uv take a page that is forbidden for one that is missing. Each gets an answer that it does print."""
    installer = request.headers.get("User-Agent", "").partition("/")[0]
    if installer == "pip" and f"/{PYPI_HOST}/" in request.path:
        return web.Response(body=reason.encode(), headers={"Content-Type": f"text/plain; {reason}"})
    if installer == "uv":
        return web.json_response({"detail": reason}, status=410, content_type="application/problem+json")
    return _error(403, reason)


def _error(status: int, message: str) -> web.Response:
    """Some installers print the status line, and others the body's `error`."""
    return web.json_response({"error": message}, status=status, reason=message)
