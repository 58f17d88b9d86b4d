"""The dashboard's application: its routes, its guard, and how it answers an error."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from harness_evaluator import __version__
from harness_evaluator.dashboard import api, cells, runs, views
from harness_evaluator.dashboard.access import COOKIE, Access, refusal
from harness_evaluator.dashboard.source import ResultsSource
from harness_evaluator.errors import HarnessEvaluatorError
from harness_evaluator.reporting.rendering import CONTENT_POLICY

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
OPEN_PATHS = ("/login", "/logout")

_session = APIRouter(include_in_schema=False)
_reference = APIRouter(include_in_schema=False)


def create_app(results_db: str | Path, token: str | None = None, *, hosts: Iterable[str] = ()) -> FastAPI:
    """The dashboard as an ASGI application. It answers to loopback, to its own address, and to `hosts`."""
    return guarded_app(results_db, Access(token, hosts))


def guarded_app(results_db: str | Path, access: Access) -> FastAPI:
    app = FastAPI(title="harness-evaluator", version=__version__, docs_url=None, redoc_url=None, openapi_url=None)
    app.state.access, app.state.source = access, ResultsSource(Path(results_db).absolute())
    for router in (runs.router, cells.router, api.router, _session, *([] if access.token else [_reference])):
        app.include_router(router)
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError, HarnessEvaluatorError):
        app.add_exception_handler(kind, _explain)
    app.state.source.prepare()
    views.environment()
    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    access: Access = request.app.state.access
    try:
        access.check_host(request)
        await access.check_user(request)
        if request.scope["path"] not in OPEN_PATHS:
            access.check_token(request)
    except HTTPException as refused:
        response = _explain(request, refused)
    else:
        response = await answer(request)
        access.remember(request, response)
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
        response: Response = views.page(request, "error.html", status=status, code=status, detail=detail)
    else:
        response = JSONResponse({"detail": detail}, status)
    response.headers.update(headers or {})
    return response


@_session.get("/login")
def login(request: Request, token: str = "") -> Response:
    access: Access = request.app.state.access
    if access.token and not access.accepts(token):
        raise refusal(wrong=bool(token))
    return RedirectResponse("/", 302)


@_session.get("/logout")
def logout() -> Response:
    response = RedirectResponse("/", 302)
    response.delete_cookie(COOKIE)
    return response


@_reference.get("/openapi.json")
def schema(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@_reference.get("/docs")
@_reference.get("/redoc")
def reference(request: Request) -> Response:
    """FastAPI's own two pages load their scripts from other sites."""
    return views.page(request, "reference.html", paths=request.app.openapi()["paths"])
