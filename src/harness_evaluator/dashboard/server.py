"""Serving the dashboard until it is interrupted."""

import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from harness_evaluator.dashboard.access import is_loopback
from harness_evaluator.dashboard.app import create_app
from harness_evaluator.errors import InputError


def serve(
    database: Path, host: str, port: int, token: str | None, names: Sequence[str], announce: Callable[[str], None]
) -> None:
    """`announce` gets the address, once pages are ready."""
    host = host.removeprefix("[").removesuffix("]")
    if not (token or "").strip() and (names or not is_loopback(host)):
        raise InputError(
            f"{'--allow-host' if names else f'--host {host}'} would show your code and conversations to others. "
            "Add --token, or set HARNESS_EVALUATOR_DASHBOARD_TOKEN."
        )
    with _listen(host, port) as listener:
        own_names = (host, socket.gethostname(), *names) if names or not is_loopback(host) else ()
        app = create_app(database, token, hosts=own_names)
        sys.setswitchinterval(0.0005)  # or a request waits 5 ms behind the statistics for each row that it reads
        # No access log: an address may hold the token.
        config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=2)
        config.load()
        announce(_address(host, listener.getsockname()[1]))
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
