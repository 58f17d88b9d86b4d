"""Who may use the dashboard: the Host check, and then either the token or the local user who connects."""

import asyncio
import hmac
import os
import re
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from urllib.parse import unquote

from fastapi import HTTPException, Request, Response

from harness_evaluator.dashboard.sessions import SESSION_SECONDS, SignIns
from harness_evaluator.errors import InputError

TOKEN_COOKIE = "dashboard_token"
"""A program may send the token in this cookie. The dashboard never sets it."""

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::\d+)?")

Address = tuple[str, int]

SOCKET_TABLES = Path("/proc/net")
READINGS = 3
"""How often to read a table. The kernel can skip a row if other sockets close during a read."""
UNMAPPED_USER = 65534
"""In a user namespace, every user from outside it is listed as this one."""


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


class Access:
    def __init__(self, token: str | None, hosts: Iterable[str], owner: int | None = None) -> None:
        self.owner = owner
        """The only user who is served, if there is one. The server must not take a client's address from headers."""
        self.token = (token or "").strip() or None
        self._sessions = SignIns()
        self.hosts = {_name(host) or host.lower() for host in hosts}
        if self.token and not re.fullmatch(r"[ -~]+", self.token):
            raise InputError("--token: use ASCII letters, digits and punctuation, which is all that a header carries.")

    def check_host(self, request: Request) -> None:
        """Guards against DNS rebinding, in which another site points its own name at this machine to read it."""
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
        if not self.token or self._has_session(request):
            return
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (
            bearer if scheme.lower() == "bearer" else "",
            unquote(request.cookies.get(TOKEN_COOKIE, "")),
            request.cookies.get(TOKEN_COOKIE, ""),
            request.query_params.get("token", ""),
        )
        if not any(map(self.accepts, offered)):
            raise refusal(wrong=any(offered))

    def accepts(self, offered: str) -> bool:
        return bool(self.token) and hmac.compare_digest(offered.strip().encode(), (self.token or "").encode())

    def sign_in(self, request: Request, response: Response) -> None:
        """A browser keeps the session that it has, so that signing out leaves none of its sessions behind."""
        if self.token and not self._has_session(request):
            name, session, secure = _cookie_name(request), self._sessions.begin(), request.url.scheme == "https"
            response.set_cookie(name, session, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.end(request.cookies.get(_cookie_name(request), ""))
        response.delete_cookie(_cookie_name(request))
        response.delete_cookie(TOKEN_COOKIE)

    def _has_session(self, request: Request) -> bool:
        return self._sessions.use(request.cookies.get(_cookie_name(request), ""))


def _cookie_name(request: Request) -> str:
    """All ports of a host share their cookies. Behind a tunnel or a proxy, either of two ports may tell them apart."""
    asked_for = re.search(r":(\d{1,5})$", request.headers.get("host", ""))
    _, listening_on = request.scope.get("server") or (None, None)
    ports = dict.fromkeys(str(port) for port in (asked_for and asked_for[1], listening_on) if port)
    return "_".join(("dashboard_session", *ports))


def refusal(*, wrong: bool) -> HTTPException:
    detail = "That is not the token." if wrong else "This dashboard needs its token."
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _name(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


def user_at(client: Address, server: Address) -> int | None:
    """The user who made the client's socket, from Linux's socket tables. None if it is closed, or is not listed."""
    spellings = zip(_spellings(client), _spellings(server), strict=True)
    for table, ends in [(table, f" {local} {remote} ") for (table, local), (_, remote) in spellings] * READINGS:
        with suppress(OSError), (SOCKET_TABLES / table).open() as rows:
            for row in rows:
                if ends in row:
                    user, _, inode = row.split()[7:10]
                    if inode != "0":  # A socket that nobody holds any more may be listed as root's.
                        return int(user)
    return None


def can_tell_users(listener: socket.socket) -> bool:
    """Found by trying, since some systems have the tables and leave them empty."""
    server, me = listener.getsockname()[:2], os.geteuid()
    with suppress(OSError), socket.create_connection(server, timeout=5) as trial:
        return me != UNMAPPED_USER and user_at(trial.getsockname()[:2], server) == me
    return False


def _spellings(address: Address) -> list[tuple[str, str]]:
    """Each table that may list the address, and how. An IPv6 socket can also connect to an IPv4 address."""
    host, port = ip_address(address[0]), address[1]
    packed = {"tcp6": host.packed}
    if host.version == 4:
        packed = {"tcp": host.packed, "tcp6": ip_address(f"::ffff:{host}").packed}
    return [(table, f"{_words(raw)}:{port:04X}") for table, raw in packed.items()]


def _words(packed: bytes) -> str:
    """The kernel prints an address as 32-bit numbers, in the machine's byte order."""
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
