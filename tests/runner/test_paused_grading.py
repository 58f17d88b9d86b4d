"""Tests that fail while this process is suspended are run again. The real command gets a real SIGSTOP."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from harness_evaluator.testing import control
from tests.loop.rig import JUDGE, SUBMIT, answer, bundle
from tests.runner.faults import RIGHT
from tests.support import Stored, command, run, run_file


def paused_run(folder, faults, line, **keys):
    faults.pausing("run", run_file(folder, harnesses=[command("agent", line)], sandbox="local", **keys))
    row = Stored(folder).row()
    return row.exit_class, row.attempts


@pytest.mark.parametrize("keys", [{}, {"track": "open_ended", "test_report": None}])
def test_in_a_run(tmp_path, faults, keys):
    faults.task(timeout_seconds=60, **keys)
    judge = {"judge": {"name": "claude-sonnet-5", "provider": "scripted"}} if keys else {}
    assert paused_run(tmp_path, faults, f"{RIGHT}; {faults.from_agent(faults.lateness)}", **judge) == ("pass", 1)


def test_in_a_loops_judge(tmp_path, faults):
    fail = """open(sys.argv[sys.argv.index("--result") + 1], "w").write('{"status": "fail"}'); sys.exit()"""
    bundle(
        tmp_path,
        files={"evaluation/judge.py": f"import os, sys\nif os.system({faults.script!r}): {fail}\n{JUDGE}"},
        max_rounds=1,
    )
    faults.next(faults.lateness)
    assert paused_run(tmp_path, faults, f"{answer(42)}; {SUBMIT}") == ("pass", 1)


def test_while_the_expected_tests_are_derived(tmp_path, faults):
    faults.task(timeout_seconds=60)
    faults.next(faults.lateness)
    assert paused_run(tmp_path, faults, RIGHT) == ("pass", 1)


def test_in_regrade(tmp_path, faults):
    faults.task(timeout_seconds=60)
    stored = asyncio.run(run(tmp_path, harnesses=[command("agent", RIGHT)], sandbox="local"))
    faults.next(faults.lateness)
    code, output = faults.pausing("regrade", "test", "--db", tmp_path / "results.db", "--json")
    assert (code, json.loads(output)["changed"], stored.row().exit_class) == (0, [], "pass")


def test_in_validation(tmp_path, faults):
    faults.task(timeout_seconds=60)
    faults.next(faults.lateness)
    code, output = faults.pausing("tasks", "validate", tmp_path / "library", "--sandbox", "local", "--json")
    assert (code, json.loads(output)[0]["flaky"]) == (0, [])


async def test_tests_that_are_suspended_every_time_give_nothing_but_a_pass(monkeypatch):
    monkeypatch.setattr(control, "Stopwatch", lambda: SimpleNamespace(suspensions=[(0, 2)]))
    assert await control.unpaused(lambda: asyncio.sleep(0, "pass"), "pass".__eq__) == "pass"
    with pytest.raises(control.SuspendedError):
        await control.unpaused(lambda: asyncio.sleep(0, "fail"), "pass".__eq__)
