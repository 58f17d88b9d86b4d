"""A cell's page while its run is under way, is killed and is resumed, in Chromium."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from harness_evaluator.records import Attempt, CallState, ExitClass, StopReason, Verdict
from harness_evaluator.scripted import Fail, Say, Wait
from harness_evaluator.store import Store
from harness_evaluator.store.lock import Holder, holding
from harness_evaluator.wire import Usage
from harness_evaluator.wording import dollars
from tests.agents import model_at
from tests.dashboard.cells import provider_aside, talk
from tests.stats.recording import Recording, start
from tests.support import IN_SHELL, PROGRAM, Stored, cli, command, run_file, tiny_task

REJECTION = "This key is revoked."


@contextmanager
def killed_at_the_end(path):
    with subprocess.Popen([*PROGRAM, "run", path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def attempts(page):
    """Each attempt's outcome, number of calls and cost."""
    rows = [row.locator("td").all_inner_texts() for row in page.locator("[aria-label=Attempts] tbody tr").all()]
    return [(outcome, int(calls), cost.split()[0]) for outcome, _, calls, cost, *_ in rows]


def test_a_page_follows_a_rejected_key_a_resume_a_kill_and_another_resume(page, serve, tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    database, stored = tmp_path / "results.db", Stored(tmp_path)
    badge, live, talked = page.locator("h1 .pill").first, page.locator("#live"), page.locator(".conversation")
    script = [Fail(401, times=1, message=REJECTION), Say("First."), Wait(600), Say("Never sent.")]
    with provider_aside() as provider:
        path = run_file(tmp_path, harnesses=[command("talker", talk(2))], models=[model_at(provider, script)])
        cli("run", path)
        with serve(database) as url:
            page.goto(f"{url}/run/test/cell/{stored.row().cell_id}")
            expect(badge).to_have_text("killed")
            expect(page.locator("#ending")).to_contain_text(REJECTION)
            expect(live).to_be_hidden()

            with killed_at_the_end(path):
                expect(talked).to_contain_text("First.")
                expect(talked).to_contain_text("Waiting for the model: 1 call in flight.")
                expect(page.locator("[aria-label=Calls] tbody tr")).to_have_count(3)
                expect(badge).to_have_text("running")
                expect(live).to_be_visible()
                assert REJECTION not in page.locator("#outcome").inner_text() + talked.inner_text()
                assert page.locator(".turn").count() == 1 and "Side call:" not in page.locator("main").inner_text()
                expect(page.locator("dt:text-is('Side calls') + dd")).to_have_text("none")
                shown = cli("show", "test", "talker", "--db", database).stdout
                assert "Attempt 2 is under way" in shown and "1 call in flight" in shown
                assert REJECTION not in shown and "  side" not in shown

            paid = f"≥{dollars(stored.calls()[1].cost_usd)}"
            expect(badge).to_have_text("interrupted")
            expect(live).to_be_hidden()
            expect(page.locator("#outcome")).to_contain_text(f"run {path}")
            expect(talked).to_contain_text("The run stopped with 1 call in flight")
            assert attempts(page) == [("killed", 1, "$0.00"), ("interrupted", 2, paid)]
            listed = json.loads(cli("show", "test", "talker", "--json", "--db", database).stdout)["attempts"]
            assert [each["outcome"] for each in listed] == ["killed", "interrupted"] and listed[1]["held_usd"] > 0

            with killed_at_the_end(path):
                expect(page.locator("#standing")).to_contain_text("Attempt 3 is under way")
                assert attempts(page)[1] == ("interrupted", 2, paid)
                page.get_by_role("link", name="Attempt 1").click()
                expect(page.locator("#standing")).to_contain_text("This is attempt 1 of 3")
                expect(page.locator("#ending")).to_contain_text(REJECTION)
                assert REJECTION in cli("show", "test", "talker", "--attempt", 1, "--db", database).stdout
                assert page.goto(page.url.replace("attempt=1", "attempt=4")).status == 404


@pytest.fixture(scope="module")
def live_run(tmp_path_factory, serve):
    """A run that is held as `run` holds it, and whose calls a test writes."""
    path = tmp_path_factory.mktemp("live") / "results.db"
    with Store.open(path, create=True) as store, holding(path, "run", Holder.RUN):
        journal = start(store)
        with serve(path) as url:
            yield journal, url


@pytest.fixture
def cell(page, live_run, request):
    """A running cell with two turns, whose page is open."""
    journal, url = live_run
    recording = Recording(journal, task=request.node.name)
    journal.record(Attempt(recording.cell, 0, StopReason.INTERRUPTED, None))
    journal.begin(recording.cell)
    for turn in (1, 2):
        wait_for(recording.call(Usage(2000, 10), text=f"Reply {turn}", result=f"Result {turn}"))
    page.goto(f"{url}/run/run/cell/{recording.cell.id}")
    return recording


def wait_for(coroutine):
    """Playwright holds this thread's event loop."""
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, coroutine).result()


def selected(page):
    return page.evaluate("getSelection().toString()")


def test_a_selection_is_kept_and_the_rest_stays_live(page, cell):
    calls = page.locator(".facts dt:text-is('Calls') + dd")
    page.locator("pre", has_text="Reply 2").select_text()
    wait_for(cell.call(Usage(2000, 10), text="Reply 3"))
    expect(page.locator(".turn")).to_have_count(3)
    expect(calls).to_have_text("3")
    assert selected(page) == "Reply 2"

    calls.select_text()  # A figure that is selected waits, even past the page's last update.
    wait_for(cell.call(Usage(2000, 10), text="Reply 4"))
    cell.end()
    expect(page.locator("h1 .pill").first).to_have_text("pass")
    expect(page.locator("#live")).to_be_hidden()
    assert selected(page) == "3"
    page.evaluate("getSelection().empty()")
    expect(calls).to_have_text("4")


def test_a_selected_row_stays_selected_when_others_overtake_it(page, live_run):
    journal, url = live_run

    def finish(task, tokens, attempt=1):
        recording = Recording(journal, harness="sorted", task=task, attempt=attempt)
        wait_for(recording.call(Usage(tokens, 10)))
        recording.end()

    for task, tokens in (("first", 3000), ("second", 2000), ("third", 1000)):
        finish(task, tokens)
    page.goto(f"{url}/run/run?harness=sorted&sort=total_cost&order=desc")
    tasks = page.locator(".cells tbody th")
    tasks.filter(has_text="second").select_text()
    finish("third", 9000, attempt=2)
    finish("new", 5000)
    expect(tasks).to_have_text(["third", "new", "first", "second"])
    assert selected(page).strip() == "second"


def test_a_refresh_keeps_open_the_blocks_that_were_opened(page, cell):
    def opened():
        return page.locator("details[open] > summary").all_text_contents()

    wait_for(cell.ask_for_a_title(Usage(50, 5), text="A title"))
    page.get_by_text("Side call: title").click()
    page.locator(".said summary", has_text="Result 1").click()
    page.locator(".said summary", has_text="Model").first.click()
    before = opened()
    wait_for(cell.call(Usage(2000, 10)))  # Its blocks come before the side call.
    expect(page.locator(".conversation > .turn")).to_have_count(3)
    assert opened() == before and len(before) == 4


def test_a_title_is_not_taken_for_the_turn_that_is_in_flight(page, live_run):
    journal, url = live_run
    recording = Recording(journal, task="titled")
    journal.record(Attempt(recording.cell, 0, StopReason.INTERRUPTED, None))
    journal.begin(recording.cell)
    wait_for(recording.ask_for_a_title(Usage(50, 5), text="A title"))
    (title,) = journal.store.calls.select("run", recording.cell.id)
    wait_for(journal.store.calls.record(replace(title, id="sent", state=CallState.PENDING, status=None, usage=None)))
    page.goto(f"{url}/run/run/cell/{recording.cell.id}")
    expect(page.locator(".conversation")).to_contain_text("1 call in flight")
    assert page.locator(".conversation > details > summary").all_inner_texts() == ["Side call: title 1 turn"]
    assert page.locator(".conversation > .turn").count() == 0


def test_an_earlier_grading_or_result_is_not_shown_as_the_present_one(page, cell):
    journal, verdict = cell.journal, Verdict(False, 0.0, "judge_error", REJECTION)
    failed = Attempt(cell.cell, 1, StopReason.KEY_REJECTED, ExitClass.NON_RETRYABLE_KILL, REJECTION, verdict, True)
    journal.record(failed, running=True)  # as a resume does, when only the judge had failed
    page.reload()
    expect(page.locator("#standing")).to_contain_text("its work is being graded")
    assert REJECTION not in page.locator("main").inner_text()

    journal.redo([cell.end()])
    page.reload()
    expect(page.locator("h1 .pill").first).to_have_text("pending")
    expect(page.locator("#tests + .card")).to_have_text("Nothing has been graded.")
    assert page.locator(".turn").count() == 0 and attempts(page)[0][:2] == ("pass", 2)
