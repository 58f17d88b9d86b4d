"""Who may look: the Host check, and the token or the user."""

import asyncio
import hmac
import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from fastapi import HTTPException, Request, Response

from harness_evaluator.dashboard.peers import user_at
from harness_evaluator.errors import InputError

COOKIE = "dashboard_token"
COOKIE_SECONDS = 24 * 3600

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::\d+)?")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Access:
    def __init__(self, token: str | None, hosts: Iterable[str], owner: int | None = None) -> None:
        self.owner = owner
        """The only user who is served, if there is one. The server must not take a client's address from headers."""
        self.token = (token or "").strip() or None
        self.hosts = {_name(host) or host.lower() for host in hosts}
        if self.token and not re.fullmatch(r"[ -~]+", self.token):
            raise InputError("--token: use ASCII letters, digits and punctuation, which is all that a header carries.")

    def check_host(self, request: Request) -> None:
        """Another site can point its own name at this machine, and then read what a browser gets from it."""
        arrived_at = request.scope["server"][0] if request.scope.get("server") else ""
        if not self.token and _address(arrived_at) and not is_loopback(arrived_at):
            raise HTTPException(403, "Without a token, the dashboard answers on loopback only.")
        name = _name(request.headers.get("host", ""))
        if not name or not (is_loopback(name) or name == arrived_at or name in self.hosts):
            raise HTTPException(400, "The dashboard does not go by this name. Start it with --token and --allow-host.")

    async def check_user(self, request: Request) -> None:
        if self.owner is None:
            return
        client, server = request.scope["client"], request.scope["server"]
        if not client or await asyncio.to_thread(user_at, client, server) != self.owner:
            raise HTTPException(403, "The dashboard serves only the user who started it. To share it, add --token.")

    def check_token(self, request: Request) -> None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (
            bearer if scheme.lower() == "bearer" else "",
            unquote(request.cookies.get(COOKIE, "")),
            request.cookies.get(COOKIE, ""),
            request.query_params.get("token", ""),
        )
        if self.token and not any(map(self.accepts, offered)):
            raise refusal(wrong=any(offered))

    def accepts(self, offered: str) -> bool:
        return bool(self.token) and hmac.compare_digest(offered.strip().encode(), (self.token or "").encode())

    def remember(self, request: Request, response: Response) -> None:
        """A token given in the address becomes a cookie, so that links need not carry it."""
        if self.token and self.accepts(request.query_params.get("token", "")):
            secure = request.url.scheme == "https"
            response.set_cookie(COOKIE, quote(self.token), COOKIE_SECONDS, httponly=True, samesite="lax", secure=secure)


def refusal(*, wrong: bool) -> HTTPException:
    detail = "That is not the token." if wrong else "This dashboard needs its token."
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _name(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])
