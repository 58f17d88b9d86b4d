import socket

import pytest
from fastapi.testclient import TestClient

from harness_evaluator.dashboard import create_app
from harness_evaluator.dashboard.app import _address, serve
from harness_evaluator.errors import InputError
from harness_evaluator.store import Store

TOKEN = 'a "long"; token%20'


@pytest.fixture(scope="module")
def app(database):
    return create_app(database, TOKEN, hosts=["Team.Example"])


@pytest.mark.parametrize("host", ["localhost:8080", "LOCALHOST.", "127.0.0.1:1", "[::1]:8080"])
def test_loopback_names_are_answered(client, host):
    assert client.get("/api/runs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.example", "127.0.0.1.example", "a@localhost", "192.0.2.1", ""]
)
def test_a_foreign_host_is_refused_even_with_the_token(client, app, host):
    headers = {"Host": host, "Authorization": f"Bearer {TOKEN}"}
    for asker in (client, TestClient(app)):
        for path in ("/api/runs", "/login"):
            assert asker.get(path, headers=headers).status_code == 400


def test_another_address_needs_a_token_however_the_application_is_served(client, app):
    # In process: the address only labels the request.
    assert TestClient(client.app, "http://192.0.2.1").get("/", headers={"Host": "localhost"}).status_code == 403
    remote = TestClient(app, "http://192.0.2.1", headers={"Authorization": f"bearer {TOKEN}"})
    assert remote.get("/api/runs").status_code == 200
    assert remote.get("/api/runs", headers={"Host": "team.example:8080"}).status_code == 200


def test_every_route_needs_the_token(app):
    paths = [
        *app.openapi()["paths"],
        "/",
        "/run/{name}",
        "/run/{name}/cell/x",
        "/run/{name}/diff/x",
        "/call/x",
        "/docs",
    ]
    for path in paths:
        for offer in ({}, {"params": {"token": "é"}}, {"headers": {"Authorization": "Bearer wrong"}}):
            response = TestClient(app).get(path.format(name="varied", format="csv"), **offer)
            assert response.status_code == 401 and list(response.json()) == ["detail"]


def test_a_token_in_the_address_becomes_a_cookie_until_logout(app):
    visitor = TestClient(app, follow_redirects=False)
    assert visitor.get("/login?token=wrong").status_code == 401
    response = visitor.get("/login", params={"token": TOKEN})
    assert response.headers["location"] == "/"
    assert {"httponly", "max-age=86400"} <= set(response.headers["set-cookie"].lower().split("; "))
    assert visitor.get("/api/runs").status_code == 200
    assert {visitor.get(path).status_code for path in ("/docs", "/redoc", "/openapi.json")} == {404}
    visitor.get("/logout")
    assert visitor.get("/api/runs").status_code == 401
    assert visitor.get("/api/runs", params={"token": TOKEN}).status_code == 200


def test_without_a_token_the_api_is_described(client):
    assert "/api/run/{name}/leaderboard" in client.get("/openapi.json").json()["paths"]
    assert all("min_success" in client.get(path).text for path in ("/docs", "/redoc"))


def test_it_will_not_start_unguarded_or_on_a_taken_port(tmp_path):
    path = tmp_path / "results.db"
    with Store.open(path, create=True):
        pass
    for host, token, names in (("0.0.0.0", None, ()), ("", " ", ()), ("127.0.0.1", None, ["team.example"])):
        with pytest.raises(InputError, match="Add --token"):
            serve(path, host, 0, token, names, pytest.fail)
    with pytest.raises(InputError, match="ASCII"):
        serve(path, "127.0.0.1", 0, "é", (), pytest.fail)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match=r"in use\. Choose another"):
        serve(path, "127.0.0.1", taken.getsockname()[1], None, (), pytest.fail)


def test_the_address_that_it_prints_is_one_to_open():
    assert _address("0.0.0.0", 80) == _address("::", 80) == f"http://{socket.gethostname()}:80"
    assert _address("::1", 80) == "http://[::1]:80"
