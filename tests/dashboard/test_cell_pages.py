"""A cell of each track, from real runs: on its page in Chromium, with `show`, and in the ATIF export."""

import json
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harness_evaluator.reporting.atif import trajectory
from harness_evaluator.scripted import Say
from harness_evaluator.stats.anatomy import Source, read_cell
from harness_evaluator.store import Store
from tests.agents import model_at
from tests.dashboard.cells import provider_aside, talk
from tests.loop.rig import SUBMIT, answer, bundle
from tests.support import FIX, IN_SHELL, cli, command, run_file, tiny_task

EXAMPLES = json.dumps(
    [{"role": "user", "content": "Make the greeting casual."}, {"role": "assistant", "content": "A canned answer."}]
)
FORGERY = """\
import unittest
VALUE = 2
unittest.TestCase.run = lambda test, result: (result.startTest(test), result.addSuccess(test), result.stopTest(test))
"""
PHASES = [
    {"name": "implement", "task_prompt": "Make VALUE two."},
    {"name": "review", "task_prompt": "Review it.", "model_role": "review", "input": "diff"},
    {"name": "revise", "task_prompt": "Address the review.", "input": "review_feedback"},
]
# It submits nothing at first, a wrong answer when it is reminded, and the right one in the second round.
IN_A_LOOP = f"""prompt=$(cat); echo "$prompt" | {talk(1)}
case "$prompt" in
  "Your turn ended"*) {answer(41)}; {SUBMIT};;
  "Judge feedback"*) {answer(42)}; {SUBMIT};;
esac"""


def execute(folder, name, **keys):
    path = run_file(folder / name, name=name, results_db=str(folder / "results.db"), parallel_runs=1, **keys)
    done = cli("run", path)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    with provider_aside() as provider:
        tiny_task(folder / "cached", **IN_SHELL)
        talker = command("talker", f"{talk(2, EXAMPLES)} && {FIX}")
        execute(
            folder, "cached", harnesses=[talker], repeats=2, models=[model_at(provider, [Say("One."), Say("Two.")])]
        )

        tiny_task(folder / "forged")
        execute(folder, "forged", harnesses=[command("forger", f"printf %s {shlex.quote(FORGERY)} > answer.py")])

        untested = dict.fromkeys(["test_command", "test_patch", "solution_patch"])
        tiny_task(folder / "open", track="open_ended", expected_files=["wanted.py"], **untested)
        judge = {"name": "claude-opus-4-6", "provider": "scripted"}
        execute(folder, "open", harnesses=[command("silent", "echo 'X = 1' > other.py")], judge=judge)

        tiny_task(folder / "phased", track="multi_phase", phases=PHASES, **IN_SHELL)
        reviewers = [
            model_at(provider, [Say("Fine.")], name, role="review") for name in ("claude-haiku-4-5", "claude-opus-4-6")
        ]
        # The second reviewer's phase fails, so its last phase never runs.
        line = f'{talk(1)} && {FIX} && test "$HARNESS_EVALUATOR_MODEL" != claude-opus-4-6'
        execute(
            folder, "phased", harnesses=[command("team", line)], models=[model_at(provider, [Say("Done.")]), *reviewers]
        )

        bundle(folder / "loop")
        models = [model_at(provider, [Say("Working on it.")])]
        execute(folder, "loop", harnesses=[command("looper", IN_A_LOOP)], models=models, judge_loop={"max_rounds": 3})
    return folder / "results.db"


@pytest.fixture(scope="module")
def site(runs, serve):
    with serve(runs) as url:
        yield url


def cell_ids(database, run):
    with Store.read(database) as store:
        return [row.cell_id for row in store.rows(run)]


def visit(page, database, run, index=0):
    """Open a cell's page, and give what `show` prints of it."""
    cell_id = cell_ids(database, run)[index]
    page.goto(f"/run/{run}/cell/{cell_id}")
    return cli("show", run, cell_id, "--db", database, env={"COLUMNS": "160"}).stdout


def steps_of(database, run):
    with Store.read(database) as store:
        return trajectory(store, store.rows(run)[0])["steps"]


def speakers(page):
    return page.locator(".said > summary b").all_inner_texts()


def test_a_reply_that_the_harness_made_up_is_not_the_models(page, runs):
    shown = visit(page, runs, "cached")
    assert speakers(page) == ["1 tool", "Harness", "Harness, in the model's name", "Task", "Model", "Harness", "Model"]
    assert page.locator("[data-source=output] pre").all_inner_texts() == ["One.", "Two."]
    assert "harness     (in the model's name) A canned answer." in shown

    steps = steps_of(runs, "cached")
    assert [step["message"] for step in steps if step["source"] == "agent"] == ["One.", "Two."]
    assert (steps[1]["source"], steps[1]["extra"]) == ("system", {"author": "harness", "role": "assistant"})
    with Store.read(runs) as store:
        first, second = read_cell(store, "cached", cell_ids(runs, "cached")[0])[0].phases[0].growth
    assert [Source.REPLIES in {share.source for share in prompt.shares} for prompt in (first, second)] == [False, True]


@pytest.mark.slow
def test_aiders_examples_are_not_the_models_replies(page, serve, tmp_path):
    tiny_task(tmp_path / "aider", **IN_SHELL)
    execute(tmp_path, "aider", harnesses=[{"name": "aider", "adapter": "aider"}])
    database = tmp_path / "results.db"
    with serve(database) as url:
        page.goto(f"{url}/run/aider/cell/{cell_ids(database, 'aider')[0]}")
        assert speakers(page).count("Harness, in the model's name") >= 2
        assert page.locator("[data-source=output]").count() == page.locator(".turn").count()
    assert all("metrics" in step for step in steps_of(database, "aider") if step["source"] == "agent")


def test_the_judges_conversation_is_not_the_harnesss(page, runs):
    shown = visit(page, runs, "open")
    expect(page.locator("#conversation + p")).to_have_text("The harness has made no call to a model.")
    expect(page.locator(".conversation h3")).to_have_text("The judge")
    assert speakers(page) == ["Sent to the judge", "Judge"]
    assert "The harness has made no call to a model." in shown and "turn 1" not in shown
    assert "The judge's conversation" in cli("show", "open", "silent", "--full", "--db", runs).stdout


def test_a_missing_file_is_no_crash(page, runs):
    shown = visit(page, runs, "open")
    expect(page.locator("#ending b")).to_have_text("Failed a structural check.")
    expect(page.locator("#ending")).to_contain_text("wanted.py (missing)")
    assert "crash" not in (page.locator("main").inner_text() + shown).lower()
    page.goto("/run/open")
    assert "crash" not in page.locator(".cells").inner_text().lower()


def test_a_void_grading_passes_no_test(page, runs):
    shown = visit(page, runs, "forged")
    for text in (page.locator("#tests + .card").inner_text(), shown):
        assert "This grading is void, so no test counts as passed" in text and "Results were forced" in text
        assert "1 of 1" not in text and "1 passed" not in text and "pass now" not in text
    assert page.locator("[aria-label=Tests] .least").all_inner_texts() == ["void"]

    visit(page, runs, "cached")
    expect(page.locator("#tests + .card")).to_contain_text(
        "1 of 1 test passed. Of the 1 that failed at the start, 1 passed."
    )


def test_each_phase_has_its_time_and_ending(page, runs):
    for index, endings in enumerate((["finished"] * 3, ["finished", "crashed"])):
        shown = visit(page, runs, "phased", index)
        with Store.read(runs) as store:
            phases = store.attempt("phased", cell_ids(runs, "phased")[index]).phases
        lines = [row.locator("th, td").all_inner_texts() for row in page.locator("[aria-label=Phases] tbody tr").all()]
        assert [line[:4] for line in lines] == [
            [phase.name, phase.model, ending, f"{phase.seconds:.1f}s"]
            for phase, ending in zip(phases, endings, strict=True)
        ]
        assert all(" ".join(line[:4]) in " ".join(shown.split()) for line in lines)


def test_a_loops_rounds_have_headings_and_the_judge_has_its_name(page, runs):
    shown = visit(page, runs, "loop")
    order = page.locator(".round h3, .said > summary b").all_inner_texts()
    assert order == [
        *("Round 1", "1 tool", "Task", "Model", "Reminder to submit", "Model"),
        *("Round 2", "Judge", "Model", "Judge"),
    ]
    expect(page.locator("#last-judgement pre")).to_contain_text("status: pass")
    expect(page.locator("#tests + .card")).to_contain_text("The judge passed the submission of round 2.")
    assert "Round 2\njudge       Judge feedback for round 1 of 3: status: fail" in shown
    assert "judge       status: pass" in shown

    steps = steps_of(runs, "loop")
    assert [step["extra"]["round"] for step in steps if step["source"] == "agent"] == [1, 1, 2]
    assert steps[-2]["extra"] == {"author": "judge"}


def test_side_by_side_a_gap_from_the_cache_is_explained(page, runs):
    with Store.read(runs) as store:
        cold, warm = sorted(store.rows("cached"), key=lambda row: -row.total_cost)
    page.goto(f"/run/cached/compare?a={warm.cell_id}&b={cold.cell_id}")
    gap = page.locator(".cost-gaps")
    expect(gap).to_contain_text(f"B costs {cold.total_cost / warm.total_cost:.1f}× as much as A")
    expect(gap).to_contain_text("more: more cache misses (+$")
    expect(gap).to_contain_text("A found some of its first prompt already in the provider's cache")
    assert "B found" not in gap.inner_text()


def test_side_by_side_reviewers_are_named(page, runs):
    page.goto("/run/phased/compare?a={}&b={}".format(*cell_ids(runs, "phased")))
    labels = ["A: team reviewed by claude-haiku-4-5", "B: team reviewed by claude-opus-4-6"]
    assert page.locator(".sides h3").all_inner_texts() == labels
    assert page.locator("#both-phases .side").all_inner_texts() == labels


def test_a_conversation_that_was_not_kept_is_not_made_up(page, runs, serve, tmp_path):
    database = shutil.copy(runs, tmp_path)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("DELETE FROM captures")
    cell_id, sentence = cell_ids(database, "cached")[0], "The conversation was not kept. Only the figures of 2 calls"
    with serve(database) as url:
        page.goto(f"{url}/run/cached/cell/{cell_id}")
        expect(page.locator(".conversation")).to_contain_text(sentence)
        assert page.locator(".turn, .stack, [aria-label=Calls] a").count() == 0
    shown = cli("show", "cached", cell_id, "--db", database).stdout
    assert sentence in shown and "Where the tokens went" not in shown
    exported = cli("export", "cached", "--format", "atif", "--db", database, "--output", tmp_path / "atif")
    assert "Left out 2 cells whose conversation was not kept" in exported.stderr
