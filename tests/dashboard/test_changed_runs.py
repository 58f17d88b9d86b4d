"""Pages of a run that changes behind them, and of runs whose tracks differ."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchmarks.simulation import plan, play
from harness_evaluator.config import TaskTrack
from harness_evaluator.records import Cell, ExitClass, Verdict
from harness_evaluator.stats.differences import RunFacts, differences
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Fingerprint
from tests.reporting.runs import patchy
from tests.support import cli

CRASHES = {
    TaskTrack.SWE: Verdict(False, 0.0, "crash", "No test ran."),
    TaskTrack.JUDGE_LOOP: Verdict(False, 0.0, "crash", "The judge gave no verdict.", rounds=1),
}


def two_tracks(store, name):
    """One arm, whose cells are both stored as `crash`. The judge loop ends last, and has no network."""
    cells = [Cell(name, "elm", "model-a", f"task-{track}", track, 0) for track in CRASHES]
    journal = plan(store, name, cells)
    for cell, network in zip(cells, ("packages", "none"), strict=True):
        attempt, verdict = play(journal, cell, turns=2), CRASHES[cell.track]
        ending = {"exit_class": ExitClass.FAIL, "verdict": verdict, "message": verdict.message}
        journal.record(replace(attempt, conditions=replace(attempt.conditions, network=network), **ending))
    return journal


@pytest.fixture(scope="module", autouse=True)  # Before the browser, which takes this thread's event loop.
def runs(tmp_path_factory):
    patchy(path := tmp_path_factory.mktemp("changed") / "results.db")
    patchy(path, "unfinished")
    with Store.open(path) as store:
        two_tracks(store, "mixed")
        for name in ("opus", "haiku", "sixth"):
            two_tracks(store, name).define([Fingerprint("judge", "", {"name": name, "provider": "scripted"})])
    return path


@pytest.fixture(scope="module")
def site(runs, serve):
    with serve(runs) as url:
        yield url


def test_the_open_page_of_a_renamed_run_says_so_and_the_advice_has_the_new_name(page, runs):
    page.goto("/run/patchy/failures")
    expect(page.locator(".run-state")).to_contain_text("name: patchy")
    assert cli("runs", "rename", "patchy", "kept", "--db", runs).returncode == 0
    expect(page.locator("main")).to_contain_text("There is no run named 'patchy'")
    page.goto("/run/kept/failures")
    expect(page.locator(".run-state")).to_contain_text("name: kept")
    expect(page.locator("#live")).to_be_hidden()
    page.route("**/run/kept/failures", lambda route: route.abort())
    expect(page.get_by_role("button", name="No connection")).to_be_visible()


@pytest.mark.slow
def test_each_track_keeps_its_own_network_and_its_own_kind_of_failure(page):
    page.goto("/run/mixed/reproduce")
    expect(page.get_by_role("region", name="Conditions")).to_contain_text("none for judge_loop; packages for swe")
    for failure, task in (("crash", "task-swe"), ("no verdict", "task-judge_loop")):
        page.goto("/run/mixed/failures")
        page.locator(".failures tr", has_text=failure).get_by_role("link").click()
        expect(page.locator(".cells tbody th")).to_have_text([task])


def test_a_decision_that_the_list_has_not_read_is_not_shown_as_none(page):
    page.goto("/")
    expect(page.locator("#runs tbody tr").last.get_by_role("link", name="On the run's page")).to_be_visible()


def test_the_cells_to_compare_with_have_the_outcomes_of_the_table(page):
    page.goto("/run/unfinished/cell/elm__model-a__one__r0")
    outcomes = {text.rpartition(" · ")[2] for text in page.locator("select option").all_inner_texts()}
    assert "killed" in outcomes and outcomes <= {"pass", "killed", "pending"}


def test_a_judge_that_one_run_had_no_task_for_is_no_difference(runs):
    with Store.read(runs) as store:
        unjudged, opus, haiku = (RunFacts(store, name, store.rows(name)) for name in ("mixed", "opus", "haiku"))
    assert differences(opus, unjudged, ()) == differences(unjudged, opus, ()) == []
    assert list(map(str, differences(opus, haiku, ()))) == ["Run: judge.name was opus, and is now haiku."]
