"""Damage to the cache in the middle of a run fails no cell."""

import os
import subprocess

import pytest

from harness_evaluator.adapters import Toolchain
from harness_evaluator.adapters.command import ShellCommand
from harness_evaluator.config import RunConfig
from harness_evaluator.orchestrator import Observer, execute, make_plan
from harness_evaluator.sandbox import File, Mount, Recipe, files
from harness_evaluator.sandbox.bubblewrap import BubblewrapBox
from tests.loop.rig import SUBMIT, answer, bundle
from tests.runner.faults import RIGHT, WRONG
from tests.support import FIX, IN_SHELL, Stored, command, require, run, run_file, tiny_task
from tests.tasks.projects import MANY, write

pytestmark = pytest.mark.usefixtures("one_retry")
SET_UP = {
    "setup_script": 'cd "$HARNESS_EVALUATOR_ENV"; mkdir bin; echo "echo 2" > bin/two; chmod +x bin/two',
    "timeout_seconds": 60,
}
USES_TOOL = 'echo "VALUE=$(two)" > work.sh'
DAMAGE = {
    "environment": "rm CACHE/volumes/*/0/bin/two",
    "tree": "truncate -s 2 CACHE/trees/*/files/work.sh",
    "objects": "rm -f CACHE/trees/*/files/.git/objects/pack/*",
    "everything": "rm -rf CACHE",
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HARNESS_EVALUATOR_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


def once(folder, line):
    return f"if mkdir {folder}/done 2>/dev/null; then {line}; fi"


def endings(stored):
    return [(row.exit_class, row.attempts) for row in stored.rows]


async def damaged_between_cells(folder, cache, pattern, **keys):
    class Cleaner(Observer):
        def cell_ended(self, row):
            found = list(cache.glob(pattern))
            assert found
            for path in found:
                files.remove(path)

    path = run_file(folder, repeats=2, parallel_runs=1, **keys)
    await execute(make_plan(RunConfig.from_yaml(path), path), Cleaner())
    return Stored(folder)


@pytest.mark.parametrize("pattern", ["volumes/*/0/bin/two", "trees/*/files/work.sh", "trees/*/files/.git/index", "*"])
async def test_it_is_repaired_before_the_next_cell_is_paid_for(tmp_path, faults, cache, pattern):
    faults.task(**SET_UP)
    stored = await damaged_between_cells(
        tmp_path, cache, pattern, harnesses=[command("agent", USES_TOOL)], sandbox="local"
    )
    assert endings(stored) == [("pass", 1)] * 2


@pytest.mark.parametrize("pattern", ["trees/*/files/answer.py", "*"])
async def test_a_harness_that_costs_nothing_is_not_failed_either(tmp_path, cache, pattern):
    assert [row.exit_class for row in (await damaged_between_cells(tmp_path, cache, pattern)).rows] == ["pass"] * 2


async def test_a_bundle_is_laid_out_again(tmp_path, cache):
    bundle(tmp_path)
    agent = command("agent", f"test -e public/visible_data/numbers.txt && {answer(42)}; {SUBMIT}")
    stored = await damaged_between_cells(tmp_path, cache, "bundles/*/files/public/*/numbers.txt", harnesses=[agent])
    assert endings(stored) == [("pass", 1)] * 2


async def install(adapter, sandbox, image=None, on_progress=None):
    async def fill(box):
        await box.write({"/opt/tool/two": File(b"echo 2\n", executable=True)})

    (volume,) = await sandbox.build(Recipe("two", ("/opt/tool",), fill))
    return Toolchain((Mount(volume, "/opt/tool"),), ("/opt/tool",))


async def test_a_harness_is_installed_again(tmp_path, faults, cache, monkeypatch):
    monkeypatch.setattr(ShellCommand, "prepare", install)
    faults.task(timeout_seconds=60)
    harnesses = [command("agent", USES_TOOL)]
    stored = await damaged_between_cells(tmp_path, cache, "volumes/*/0/two", harnesses=harnesses, sandbox="local")
    assert endings(stored) == [("pass", 1)] * 2


@pytest.mark.parametrize("what", DAMAGE)
@pytest.mark.parametrize(("line", "expected"), [(RIGHT, ("pass", 1)), (WRONG, ("fail", 2)), ("true", ("fail", 2))])
async def test_work_done_beside_damage_counts_only_if_it_passes(tmp_path, faults, cache, what, line, expected):
    faults.task(**SET_UP)
    agent = command("agent", f"{once(tmp_path, DAMAGE[what].replace('CACHE', str(cache)))}; {line}")
    assert endings(await run(tmp_path, harnesses=[agent], sandbox="local")) == [expected]


async def test_damage_counts_though_another_cell_has_repaired_it(tmp_path, faults, cache):
    faults.task(**SET_UP)
    damage = f"{DAMAGE['tree'].replace('CACHE', str(cache))}; touch {tmp_path}/damaged"
    slow = f"{once(tmp_path, f'{damage}; until [ -e {tmp_path}/repaired ]; do sleep 0.02; done; exit')}; {RIGHT}"
    harnesses = [
        command("slow", slow),
        command("beside", f"until [ -e {tmp_path}/damaged ]; do sleep 0.02; done; {RIGHT}"),
        command("after", f"touch {tmp_path}/repaired; {RIGHT}"),
    ]
    stored = await run(tmp_path, harnesses=harnesses, sandbox="local")
    assert {row.harness: (row.exit_class, row.attempts) for row in stored.rows} == {
        "slow": ("pass", 2),
        "beside": ("pass", 1),
        "after": ("pass", 1),
    }


@pytest.mark.parametrize(("line", "exit_class"), [("echo 'VALUE=$(two)' > work.sh", "pass"), (WRONG, "fail")])
async def test_damage_during_grading_costs_no_second_attempt(tmp_path, faults, cache, line, exit_class):
    faults.task(**SET_UP)
    agent = command("agent", f"{line}; {faults.from_agent(DAMAGE['environment'].replace('CACHE', str(cache)))}")
    assert endings(await run(tmp_path, harnesses=[agent], sandbox="local")) == [(exit_class, 1)]


async def test_expected_tests_are_not_derived_from_a_damaged_environment(tmp_path, faults, cache):
    faults.task(start="VALUE=$(two)", reference=False, **SET_UP)
    faults.next(DAMAGE["environment"].replace("CACHE", str(cache)))
    stored = await run(tmp_path, harnesses=[command("agent", RIGHT)], sandbox="local")
    # Its one test fails only for the damage, and would then have been taken for one that the work fixed.
    assert "any edit would pass" in stored.attempt().message


async def test_a_loop_played_beside_damage_is_played_again(tmp_path, cache):
    bundle(tmp_path, max_rounds=1)
    damage = once(tmp_path, f"rm {cache}/bundles/*/files/public/README.md; {answer(41)}")
    agent = command("agent", f"{answer(42)}; {damage}; {SUBMIT}")
    assert endings(await run(tmp_path, harnesses=[agent], sandbox="local")) == [("pass", 2)]


@pytest.mark.parametrize("what", ["tree", "everything"])
async def test_damage_under_an_overlay_gives_no_fail(tmp_path, cache, monkeypatch, what):
    require(os.getuid() == 0, "root, to mount an overlay")
    tiny_task(tmp_path, **IN_SHELL)
    write(tmp_path / "library/repos/tiny", {**MANY, "work.sh": FIX})
    execute_command, damaged = BubblewrapBox.execute, []

    async def damaging(box, command, killed):
        if box.overlay and "sh work.sh" in " ".join(command.argv) and not damaged:
            damaged.append(subprocess.run(DAMAGE[what].replace("CACHE", str(cache)), shell=True, check=True))
        return await execute_command(box, command, killed)

    monkeypatch.setattr(BubblewrapBox, "execute", damaging)
    assert endings(await run(tmp_path, harnesses=[command("agent", "sh work.sh; true")])) == [("pass", 2)]
