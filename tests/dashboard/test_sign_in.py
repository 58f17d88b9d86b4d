"""Signing in and out: in Chromium, and as programs do it."""

from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from harness_evaluator.dashboard import create_app
from harness_evaluator.dashboard.sessions import MAX_SESSIONS, SESSION_SECONDS, SignIns
from harness_evaluator.store import Store
from tests.reporting.runs import HOSTILE_TASK

TOKEN = "s3cret +&=%"
LINK = f"token={quote(TOKEN)}"
HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def site(serve, database):
    with serve(database, HARNESS_EVALUATOR_DASHBOARD_TOKEN=TOKEN) as url:
        yield url


@pytest.fixture(scope="module")
def app(database):
    return create_app(database, TOKEN)


def submit(page, token):
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def sign_out(page):
    page.get_by_role("link", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_back_and_a_second_tab_stay_signed_out(page, site):
    second = page.context.new_page()
    second.goto(f"/run/varied?harness=pi&{LINK}#cells")
    assert second.url == f"{site}/run/varied?harness=pi#cells"
    page.goto(f"/api/runs?{LINK}")
    page.goto(f"/login?{LINK}")
    page.goto(f"/run/flawed?{LINK}")
    page.get_by_role("link", name="Tasks").click()
    sign_out(page)

    expect(second.locator("h1")).to_have_text("Sign in")
    for _ in range(4):
        page.go_back()
        expect(page.locator("body")).to_contain_text("needs its token")
        assert "token=" not in page.url
    assert second.reload().status == page.request.get("/api/runs").status == 401


def test_a_page_from_the_back_forward_cache_is_not_shown_after_signing_out(page):
    page.goto(f"/run/varied?{LINK}")
    page.request.get("/logout", max_redirects=0)
    # Playwright starts Chromium with that cache off, so this is the event by which it would restore the page.
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_the_cookie_is_not_the_token_and_ends_with_signing_out(page):
    page.goto(f"/?{LINK}")
    (cookie,) = page.context.cookies()
    assert "s3cret" not in cookie["value"] and cookie["httpOnly"]
    sign_out(page)
    page.context.add_cookies([cookie])
    assert page.goto("/").status == 401


def test_the_form_keeps_a_deep_link_and_never_puts_the_token_in_an_address(page, site, database):
    with Store.read(database) as store:
        cell = next(row.cell_id for row in store.rows("hostile") if row.task_id == HOSTILE_TASK)
    deep, asked = f"{site}/run/hostile/cell/{quote(cell, safe='')}?a=b%26c#calls", []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(deep)
    submit(page, "wrong")
    expect(page.get_by_text("That is not the token")).to_be_visible()
    submit(page, TOKEN)
    assert page.url == deep and page.reload().status == 200
    assert not [url for url in asked if "s3cret" in url or "wrong" in url]


def test_two_dashboards_keep_their_own_sign_ins(page, serve, database):
    with serve(database, HARNESS_EVALUATOR_DASHBOARD_TOKEN="another") as other:
        page.goto(f"/?{LINK}")
        assert page.goto(other).status == 401
        submit(page, "another")
        assert page.request.get("/api/runs").ok
        sign_out(page)
        assert page.goto("/").status == 200


@pytest.mark.parametrize(
    "target",
    ["//other.example", "/\\other.example", "/\t/other.example", "https://other.example", "", "/logout", "/é\n"],
)
def test_signing_in_never_leads_to_another_site(app, target):
    visitor = TestClient(app, follow_redirects=False)
    for response in (
        visitor.post("/login", params={"next": target}, data={"token": TOKEN}),
        visitor.get("/login", params={"next": target, "token": TOKEN}),
        visitor.get(f"http://localhost//other.example?{LINK}", headers=HTML),
    ):
        assert response.headers["location"] == "/"


def test_a_program_with_no_cookies_is_answered_at_once(app):
    for path, headers in (("/run/varied", {}), ("/api/runs", HTML), ("/run/varied/export/csv", HTML)):
        assert TestClient(app, follow_redirects=False).get(f"{path}?{LINK}", headers=headers).status_code == 200
    assert TestClient(app, cookies={"dashboard_token": quote(TOKEN)}).get("/api/runs").status_code == 200


def test_a_bad_form_is_refused(app):
    bodies = (b"", b"token=\xff", b"token=" + b"a" * 20_000)
    assert [TestClient(app).post("/login", content=body).status_code for body in bodies] == [401, 401, 413]


def test_sessions_expire_and_are_bounded():
    now = 0.0
    sessions = SignIns(lambda: now)
    browser = sessions.begin()
    assert sessions.use(browser)
    unused = [sessions.begin() for _ in range(MAX_SESSIONS + 1)]
    assert sessions.use(browser) and not sessions.use(unused[0])
    assert all(map(sessions.use, unused[1:])) and not sessions.use(browser)
    now += SESSION_SECONDS
    assert not sessions.use(unused[-1])
