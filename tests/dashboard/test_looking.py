"""Hostile text, themes, the keyboard, narrow screens, signing in and live progress, in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

from playwright.sync_api import expect

from benchmarks.simulation import play
from harness_evaluator.dashboard.selection import Links
from harness_evaluator.reporting.report import write_report
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.store.lock import Holder, holding
from tests.reporting.runs import HOSTILE, HOSTILE_DIFF, HOSTILE_TASK, SCRIPT, WRITTEN_ESCAPE, patchy

WHITE, BLACK = "rgb(246, 247, 249)", "rgb(15, 18, 22)"


def aside(function, *arguments):
    """Playwright holds this thread's event loop."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


def every_page(database, run, folder):
    links = Links(run)
    with Store.read(database) as store:
        first, *_, last = (row.cell_id for row in store.rows(run))
        report = write_report(store, run, folder, ["html"])["html"]
    tabs = [f"{links.run}{tab}" for tab in ("", "/tasks", "/failures", "/reproduce")]
    return ["/", *tabs, links.cell(first), links.compare(first, last), report.as_uri()]


def test_hostile_text_stays_text(page, database, tmp_path):
    echoes = [
        f"/run/hostile?harness={quote(HOSTILE)}&task_id={quote(HOSTILE)}",
        Links("hostile").cell(f"no {HOSTILE_TASK}"),
    ]
    for address in (*every_page(database, "hostile", tmp_path), *echoes, "/run/hostile/anatomy"):
        page.goto(address)
        expect(page.get_by_text("Reading the run")).to_have_count(0)
        text = page.locator("main").text_content()
        assert "<script>window.pwned=1</script>" in text and WRITTEN_ESCAPE in text, address
        assert not set(page.content()) & set("\x1b\x07\x9b\u202e"), address
        assert page.evaluate("[window.pwned, document.scripts.length, document.images.length]") == [None, 1, 0]


def test_a_hostile_task_s_cell_can_be_reached_and_its_patch_is_exact(page):
    page.goto("/run/hostile/tasks")
    page.locator("tr", has_text="<script>").get_by_role("link").first.click()
    expect(page.get_by_role("textbox", name="Task")).to_be_visible()
    expect(page.locator(".cells tbody tr")).to_have_count(1)
    page.locator(".cells tbody a").click()
    expect(page.locator("h1")).to_contain_text(HOSTILE_TASK[:40])
    for place in (".diff .added", ".said[open] pre", "[aria-label=Tests]", "[aria-label*=scores]"):
        expect(page.locator(place).first).to_contain_text(SCRIPT)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the patch").click()
    assert download.value.path().read_bytes() == HOSTILE_DIFF.encode()
    page.get_by_role("link", name="Call 2").click()
    expect(page.locator("body")).to_contain_text("<script>window.pwned=1</script>")
    assert page.evaluate("[document.contentType, window.pwned]") == ["text/plain", None]


def test_no_page_is_wider_than_a_phone(page, database, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    for address in (*every_page(database, "varied", tmp_path), "/run/varied/anatomy", "/run/hostile", "/docs"):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
        clipped = "cards => cards.filter(card => card.scrollWidth > card.clientWidth).length"
        assert page.locator(".card").evaluate_all(clipped) == 0, address


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/run/varied")
    body, label = page.locator("body"), page.locator("svg.chart text", has_text="alder").first
    expect(body).to_have_css("background-color", BLACK)
    expect(label).to_have_css("fill", "rgb(111, 165, 255)")
    page.get_by_role("button", name="Dark", pressed=True).click()
    page.reload()
    expect(body).to_have_css("background-color", WHITE)
    expect(label).to_have_css("fill", "rgb(37, 99, 214)")


def test_the_keyboard_alone_filters_and_opens_a_cell(page):
    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return expect(page.locator(":focus")).to_have_css("outline-style", "solid")
        raise AssertionError(f"Tab never reaches {selector}")

    page.goto("/run/varied")
    tab_to(".skip")
    page.keyboard.press("Enter")
    tab_to("[name=harness]")
    page.keyboard.type("fir")
    tab_to("[name=task]")
    with page.expect_navigation():
        page.keyboard.type("two\n")
    tab_to(".cells tbody a")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("fir on two")
    tab_to(".said summary")
    page.keyboard.press("Enter")
    expect(page.locator(".said pre").first).to_be_visible()


def test_signing_in_and_watching_a_run_finish(page, serve, tmp_path):
    path = tmp_path / "results.db"
    cells = aside(patchy, path)
    with (
        serve(path, HARNESS_EVALUATOR_DASHBOARD_TOKEN="secret") as url,
        Store.open(path) as store,
        ExitStack() as at_work,
    ):
        at_work.enter_context(holding(path, "patchy", Holder.RUN))
        page.goto(url)
        for token in ("wrong", "secret"):
            page.get_by_label("Token").fill(token)
            with page.expect_navigation() as navigation:
                page.keyboard.press("Enter")
            assert navigation.value.ok == (token == "secret")
        page.get_by_role("link", name="patchy").click()
        expect(page.get_by_text("7 of 9 done")).to_be_visible()
        page.get_by_role("textbox", name="Task").fill("half typed")
        page.get_by_role("link", name="Export CSV").focus()

        aside(play, Journal(store, "patchy"), cells["alder", "one"])
        expect(page.get_by_text("8 of 9 done")).to_be_visible()
        expect(page.locator(".cells .running")).to_have_count(0)
        expect(page.get_by_role("textbox", name="Task")).to_have_value("half typed")
        expect(page.get_by_role("link", name="Export CSV")).to_be_focused()
        aside(play, Journal(store, "patchy"), cells["alder", "two"])
        at_work.close()
        expect(page.get_by_role("button", name="Live")).to_be_hidden()
        expect(page.locator(".board tr", has_text="alder").first).not_to_contain_text("no result")

        page.get_by_role("link", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
