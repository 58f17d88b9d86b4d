import os
import subprocess
import sys

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.orchestrator import make_plan
from harness_evaluator.sources.library import Library
from harness_evaluator.tasks.catalog import load_library
from tests.sources.project import write


def entry(name, flags="[]"):
    keys = f"id: {name}, name: {name}, track: swe, test_command: pytest, timeout_seconds: 600, flags: {flags}"
    return f'- {{{keys}, task_prompt: "Mend {name}.\\e[2J", solution_patch: "+the fix of {name}"}}\n'


@pytest.fixture
def library(tmp_path):
    files = {f"{name}.yaml": f"tasks:\n{entry(name, '[Dictates_Fix]')}" for name in "bcd"}
    return write(tmp_path, files | {"a.yaml": f"# Ours.\ntasks:\n{entry('a', '[says_too_little]')}{entry('plain')}"})


def review(library, answers, *options, editor="sed -i s/Mend/Repair/"):
    argv = [sys.executable, "-m", "harness_evaluator", "tasks", "review", library, *options]
    done = subprocess.run(argv, input=answers, env=os.environ | {"VISUAL": editor}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_keep_edit_drop_and_go_on_later(library):
    notices = make_plan(RunConfig.from_yaml(Library(library).offer_run())).notices
    assert any("flagged: a, b, c, d." in notice for notice in notices)
    before = (library / "c.yaml").read_text()
    shown = review(library, "what\nf\nK\nedit\nd\n")
    assert "+the fix of a" in shown
    assert "\x1b[2J" not in shown
    assert "Kept 1, edited 1, dropped 1. Left for later: 1." in shown
    tasks = load_library(library)
    assert {name: task.flags for name, task in tasks.items()} == {"a": (), "plain": (), "b": (), "d": ("dictates_fix",)}
    assert tasks["b"].task_prompt.startswith("Repair b.")
    assert tasks["a"].own_agent_seconds() == 600
    assert (library / ".original-c.yaml").read_text() == before
    assert "# Ours." in (library / ".original-a.yaml").read_text()
    assert "1 of 1  d" in review(library, "k\n")
    assert "No task is flagged" in review(library, "")
    review(library, "d\n", "a")
    assert load_library(library).keys() == {"plain", "b", "d"}


def test_an_editor_that_fails_changes_nothing(library):
    before = (library / "b.yaml").read_text()
    assert "Set EDITOR" in review(library, "e\ns\n", "b", editor="no-such-editor")
    assert (library / "b.yaml").read_text() == before
