"""Finding credentials in a request."""

from collections.abc import Iterable
from urllib.parse import unquote

from aiohttp import web

Headers = list[tuple[str, str]]

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
KEY_PARAMETERS = ("key", "access_token")
ACCOUNT_HEADERS = ("chatgpt-account-id", "openai-organization", "openai-project", "x-goog-user-project", "cookie")
"""They choose whose account pays, which is not for an agent to say."""


def offered_keys(request: web.BaseRequest) -> list[str]:
    values = [value for name in KEY_HEADERS for value in request.headers.getall(name, ())]
    if "?" in request.raw_path:
        values += [value for name in KEY_PARAMETERS for value in request.query.getall(name, ())]
    return [value.rpartition(" ")[2] for value in values]


def without_parameters(target: str, names: Iterable[str]) -> str:
    """A path and query without the named parameters. The rest keeps its spelling."""
    path, _, query = target.partition("?")
    kept = "&".join(pair for pair in query.split("&") if unquote(pair.partition("=")[0]) not in names)
    return f"{path}?{kept}" if kept else path
