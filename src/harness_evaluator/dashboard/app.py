"""The dashboard's application, with its access checks and error pages, and the server that runs it."""

import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from harness_evaluator import __version__
from harness_evaluator.dashboard import api, sign_in
from harness_evaluator.dashboard.access import Access, can_tell_users, is_loopback
from harness_evaluator.dashboard.pages import across_runs, cell, overview, run
from harness_evaluator.dashboard.rendering import environment, page
from harness_evaluator.dashboard.source import ResultsSource
from harness_evaluator.errors import HarnessEvaluatorError, InputError
from harness_evaluator.reporting.rendering import CONTENT_POLICY

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_reference = APIRouter(include_in_schema=False)


def create_app(results_db: str | Path, token: str | None = None, *, hosts: Iterable[str] = ()) -> FastAPI:
    """The dashboard as an ASGI application. It answers to loopback, to its own address, and to `hosts`."""
    return guarded_app(results_db, Access(token, hosts))


def guarded_app(results_db: str | Path, access: Access) -> FastAPI:
    app = FastAPI(title="harness-evaluator", version=__version__, docs_url=None, redoc_url=None, openapi_url=None)
    app.state.access, app.state.source = access, ResultsSource(Path(results_db).absolute())
    for router in (
        overview.router,
        cell.router,
        run.router,
        api.router,
        across_runs.router,
        sign_in.router,
        *([] if access.token else [_reference]),
    ):
        app.include_router(router)
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError, HarnessEvaluatorError):
        app.add_exception_handler(kind, _explain)
    app.state.source.prepare()
    environment()
    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    access: Access = request.app.state.access
    try:
        access.check_host(request)
        await access.check_user(request)
        if needs_token := request.scope["path"] not in sign_in.OPEN_PATHS:
            access.check_token(request)
    except HTTPException as refused:
        response = _explain(request, refused)
    else:
        offered = request.query_params.get("token") if needs_token else None
        if offered is not None and sign_in.is_browser(request):
            # A redirect leaves no entry in the tab's history, from which Back or a reload could sign in again.
            response = sign_in.redirect(sign_in.clean_address(request))
        else:
            response = await answer(request)
        if offered and access.accepts(offered):
            access.sign_in(request, response)
    response.headers.update(HEADERS)
    return response


def _explain(request: Request, error: Exception) -> Response:
    """A page for a browser, and `{detail}` for anything else."""
    status, detail, headers = 503, str(error), None  # the database has gone, or cannot be read
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
        detail = "There is no such page." if detail == "Not Found" else detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/"):
        wanted = sign_in.wanted_page(request)
        response: Response = page(request, "error.html", status=status, code=status, detail=detail, wanted=wanted)
    else:
        response = JSONResponse({"detail": detail}, status)
    response.headers.update(headers or {})
    return response


@_reference.get("/openapi.json")
def schema(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@_reference.get("/docs")
@_reference.get("/redoc")
def reference(request: Request) -> Response:
    """FastAPI's own two pages load their scripts from other sites."""
    return page(request, "reference.html", paths=request.app.openapi()["paths"])


def serve(
    database: Path, host: str, port: int, token: str | None, names: Sequence[str], announce: Callable[[str], None]
) -> None:
    """`announce` gets the address, once pages are ready. With no token, only this process's user is served.

    Where users cannot be told apart, a token is made up, and the address holds it.
    """
    token = (token or "").strip()
    host = host.removeprefix("[").removesuffix("]")
    if not token and (names or not is_loopback(host)):
        raise InputError(
            f"{'--allow-host' if names else f'--host {host}'} would show your code and conversations to others. "
            "Add --token, or set HARNESS_EVALUATOR_DASHBOARD_TOKEN."
        )
    with _listen(host, port) as listener:
        own_names = (host, socket.gethostname(), *names) if names or not is_loopback(host) else ()
        address, owner = _address(host, listener.getsockname()[1]), None
        if not token and can_tell_users(listener):
            owner = os.geteuid()
        elif not token:
            token = secrets.token_hex(24)
            address += f"/?token={token}"
        app = guarded_app(database, Access(token, own_names, owner))
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # An address may hold the token.
            proxy_headers=owner is None,  # With X-Forwarded-For, a visitor could name one of the owner's connections.
            timeout_graceful_shutdown=2,
        )
        config.load()
        announce(address)
        uvicorn.Server(config).run([listener])


def _address(host: str, port: int) -> str:
    if host in ("", "0.0.0.0", "::"):  # a browser cannot open a wildcard address
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {host} port {port}: {why}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
