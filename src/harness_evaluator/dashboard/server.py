"""Serving the dashboard until it is interrupted."""

import os
import secrets
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from harness_evaluator.dashboard.access import Access, is_loopback
from harness_evaluator.dashboard.app import guarded_app
from harness_evaluator.dashboard.peers import can_tell_users
from harness_evaluator.errors import InputError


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
        sys.setswitchinterval(0.0005)  # or a request waits 5 ms behind the statistics for each row that it reads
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
    if host in ("", "0.0.0.0", "::"):  # "every address" is none that a browser opens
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
