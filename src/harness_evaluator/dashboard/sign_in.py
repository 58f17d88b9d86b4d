"""Signing in and out, and the way back to the page that the visitor asked for."""

import re
from urllib.parse import parse_qs, quote, unquote_plus

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from harness_evaluator.dashboard.access import Access, refusal

OPEN_PATHS = ("/login", "/logout")
MAX_FORM_BYTES = 16_384

# Browsers read `//host` and `/\host` as another site, also with a tab or a line break between the two.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_IN_AN_ADDRESS = "/%:@!$&'()*+,;=?"

router = APIRouter(include_in_schema=False)


@router.api_route("/login", methods=["GET", "HEAD"])
def login(request: Request, token: str = "") -> Response:
    """With no token, it lets through a visitor who is signed in, and shows the form to any other."""
    if token:
        return _admit(request, token, 302)
    request.app.state.access.check_token(request)
    return redirect(wanted_page(request), 302)


@router.post("/login")
async def submit(request: Request) -> Response:
    form = b""
    async for piece in request.stream():
        form += piece
        if len(form) > MAX_FORM_BYTES:
            raise HTTPException(413, "That is too long for a token.")
    return _admit(request, parse_qs(form.decode(errors="replace")).get("token", [""])[0], 303)


@router.get("/logout")
def logout(request: Request) -> Response:
    response = redirect("/", 302)
    request.app.state.access.sign_out(request, response)
    return response


def _admit(request: Request, token: str, status: int) -> Response:
    access: Access = request.app.state.access
    if access.token and not access.accepts(token):
        raise refusal(wrong=bool(token))
    response = redirect(wanted_page(request), status)
    access.sign_in(request, response)
    return response


def redirect(address: str, status: int = 303) -> Response:
    """Never to another site."""
    return RedirectResponse(address if _OWN_PAGE.fullmatch(address) else "/", status)


def wanted_page(request: Request) -> str:
    """Where the visitor goes after signing in."""
    if request.scope["path"] not in OPEN_PATHS:
        return clean_address(request)
    path, _, query = request.query_params.get("next", "/").partition("?")
    return "/" if path in OPEN_PATHS else _without_token(path, query)


def clean_address(request: Request) -> str:
    """The path and query as they were sent, without the token. An escaped `/` or `?` in a cell's id stays escaped."""
    path = request.scope.get("raw_path") or quote(request.scope["path"])
    return _without_token(quote(path, _IN_AN_ADDRESS), quote(request.scope["query_string"], _IN_AN_ADDRESS))


def _without_token(path: str, query: str) -> str:
    kept = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != "token"]
    return f"{path}?{'&'.join(kept)}" if kept else path


def is_browser(request: Request) -> bool:
    """A program may keep no cookies, so it is not redirected. Some ask the API for HTML, as Java's does by default."""
    if "text/html" not in request.headers.get("accept", ""):
        return False
    is_for_programs = re.match(r"/api/|/run/[^/]+/export/", request.scope["path"])
    return not is_for_programs or request.headers.get("user-agent", "").startswith("Mozilla/")
