"""What the commands write holds code and logs, so it is its owner's alone, even under a umask that hides nothing."""

import asyncio
import os

import pytest

from harness_evaluator.config.files import make_private, replacing
from harness_evaluator.scripted import ScriptedProvider
from harness_evaluator.store import Store
from tests.agents import ASK
from tests.loop.rig import SUBMIT, Folder, answer, bundle
from tests.sources.project import UNITTEST, one_fix
from tests.sources.test_harbor import imported
from tests.support import FIX, IN_SHELL, cli, command, require_program, run, tiny_task


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(folder):
    """Of the folder and all that is in it. A link has no mode of its own."""
    found = [folder, *folder.rglob("*")]
    assert len(found) > 1
    return [str(path.relative_to(folder)) for path in found if not path.is_symlink() and path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    "arguments", [("report", "test"), *(("export", "test", "--format", form) for form in ("atif", "swebench"))]
)
async def test_reports_and_exports_also_when_they_replace_older_ones(tmp_path, arguments):
    tiny_task(tmp_path, **IN_SHELL)
    await run(tmp_path, harnesses=[command("agent", f"{ASK}; {FIX}")])
    arguments, mine = (*arguments, "--db", tmp_path / "results.db", "--output"), tmp_path / "mine"
    mine.mkdir()
    cli(*arguments, mine)
    assert open_to_others(mine) == ["."]
    for file in mine.iterdir():
        file.chmod(0o644)
    cli(*arguments, mine)
    assert (open_to_others(mine), mine.stat().st_mode & 0o777) == (["."], 0o777)
    cli(*arguments, tmp_path / "new/deeper")
    assert open_to_others(tmp_path / "new") == []


def test_a_draft_is_private_before_anything_is_written(tmp_path):
    with replacing(tmp_path / "new/file"):
        assert open_to_others(tmp_path / "new") == []


async def test_a_cells_run_folder_while_it_runs_and_after(tmp_path):
    bundle(tmp_path)
    look = f"ls -ld {tmp_path}/results_runs/test/*/ {tmp_path}/results_runs/test/.judge_private/*/"
    agent = command("agent", f"{look}; echo > workspace/run.sh; chmod 777 workspace/run.sh; {answer(42)}; {SUBMIT}")
    stored = await run(tmp_path, harnesses=[agent], sandbox="local")
    folder = Folder.of(stored)
    assert folder.ending == ("success", 1)
    assert stored.attempt().stdout.count("drwx------") == 2
    assert open_to_others(tmp_path / "results_runs") == []
    assert os.access(folder.path / "workspace/run.sh", os.X_OK)


async def test_the_run_folder_of_the_loop_command(tmp_path):
    require_program("bwrap", "bubblewrap")
    bundle(tmp_path)
    places = ("--tasks-dir", "library", "--runs-dir", "runs", "--db", "results.db", "--sandbox", "bubblewrap")
    async with ScriptedProvider() as provider:
        arguments = ("loop", *places, "--task", "sums", "--harness", "oracle", "--base-url", provider.serve([]))
        done = await asyncio.to_thread(cli, *arguments, cwd=tmp_path, env={"ANTHROPIC_API_KEY": "dummy-key"})
    assert done.returncode == 0, done.stderr
    assert open_to_others(tmp_path / "runs") == []


def test_a_mined_library(tmp_path):
    require_program("bwrap", "bubblewrap")
    project = one_fix(tmp_path / "shop")
    done = cli("tasks", "mine", project.folder, "--output", tmp_path / "new/library", "--test-command", UNITTEST)
    assert done.returncode == 0, done.stderr
    assert open_to_others(tmp_path / "new") == []


def test_an_imported_task_keeps_its_modes_behind_a_private_folder(tmp_path):
    (library := tmp_path / "library").mkdir()
    imported(tmp_path, greet={})
    (dockerfile,) = library.rglob("Dockerfile")
    assert dockerfile.stat().st_mode & 0o777 == 0o666
    assert [path.name for path in library.iterdir() if path.stat().st_mode & 0o077] == []


def test_a_database_with_its_log_and_its_new_folder(tmp_path):
    with Store.open(tmp_path / "new/results.db", create=True):
        assert (tmp_path / "new/results.db-wal").exists()
        assert open_to_others(tmp_path / "new") == []


def test_what_a_link_leads_to_keeps_its_mode(tmp_path):
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    (tmp_path / "theirs/file").touch()
    (tmp_path / "ours/folder").symlink_to("../theirs")
    (tmp_path / "ours/file").symlink_to("../theirs/file")
    make_private(tmp_path / "ours")
    assert open_to_others(tmp_path / "theirs") == [".", "file"]
