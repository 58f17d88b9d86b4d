"""A dashboard with no token serves the user who started it, and no other."""

import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from harness_evaluator.dashboard import create_app
from harness_evaluator.dashboard.access import user_at
from tests.support import PROGRAM, require, require_program

OTHER_USER = 12345
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists each socket's user")


@contextmanager
def started(database, *options, program=PROGRAM):
    """Gives the address that the real command prints."""
    env = os.environ | {"HARNESS_EVALUATOR_DASHBOARD_TOKEN": ""}
    command = [*program, "dashboard", "--db", database, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def status(url, *options, user=None):
    require_program("curl")
    curl = [shutil.which("curl"), "-qsg", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *options, url]
    return int(subprocess.run(curl, user=user, cwd="/", capture_output=True).stdout)


def require_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        require(False, "IPv6 on loopback")


@pytest.fixture
def stranger():
    if os.geteuid():
        pytest.skip("only root can ask as another user")
    return OTHER_USER


@linux_only
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_every_route_refuses_another_user(database, stranger, host):
    if ":" in host:
        require_ipv6()
    api = [path.format(name="varied", format="csv") for path in create_app(database).openapi()["paths"]]
    pages = ["/", "/run/varied", "/run/varied/cell/x", "/call/x", "/docs", "/openapi.json", "/login", "/logout"]
    with started(database, "--host", host) as url:
        assert status(f"{url}/api/run/varied") == status(url) == 200
        assert {status(url + path, user=stranger) for path in api + pages} == {403}


@linux_only
def test_another_user_cannot_name_a_connection_of_the_owners(site, stranger):
    with closing(http.client.HTTPConnection(urlsplit(site).netloc)) as owners:
        owners.request("GET", "/api/runs")
        assert owners.getresponse().status == 200
        claim = f"X-Forwarded-For: 127.0.0.1:{owners.sock.getsockname()[1]}"
        assert status(f"{site}/api/runs", "-H", claim, user=stranger) == 403


def test_a_token_lets_another_user_in(database, stranger):
    with started(database, "--token", "shared") as url:
        assert status(f"{url}/api/runs?token=shared", user=stranger) == 200


@linux_only
@pytest.mark.parametrize(("listens", "asks"), [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")])
def test_a_socket_has_its_user_until_it_is_closed(listens, asks):
    if ":" in asks:
        require_ipv6()
    with socket.create_server((listens, 0), family=socket.AF_INET6 if ":" in listens else socket.AF_INET) as listener:
        server = listener.getsockname()[:2]
        with socket.create_connection((asks, server[1])) as asker, listener.accept()[0] as accepted:
            client = accepted.getpeername()[:2]
            assert user_at(client, server) == os.geteuid()
            asker.close()
            assert user_at(client, server) is None


def test_where_users_cannot_be_told_the_address_holds_a_token(database):
    program = PROGRAM
    if sys.platform == "linux":
        require_program("bwrap", "bubblewrap")
        program = ("bwrap", "--dev-bind", "/", "/", "--tmpfs", "/proc", "--die-with-parent", *PROGRAM)
    with started(database, program=program) as url:
        site, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/\?token=(\w{48})", url).groups()
        assert status(url) == status(f"{site}/api/runs", "-H", f"Authorization: Bearer {token}") == 200
        assert status(site) == status(f"{site}/api/runs") == 401
