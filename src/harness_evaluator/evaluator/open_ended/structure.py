"""Checks that need no judge: the files are there, they parse, and the tests pass. All of them run in a box."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.evaluator.open_ended.syntax import PARSERS, parse
from harness_evaluator.sandbox import Box, BoxSpec, Command, Sandbox
from harness_evaluator.tasks.changes import TOO_LARGE, Change, files_of, in_box, task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.wording import some

MAX_FAILURES_NAMED = 3


class Check(TypedDict):
    name: str
    """`file_exists:PATH`, `syntax:PATH` or `test_command`."""
    passed: bool
    detail: str


@dataclass(frozen=True, slots=True)
class StructuralCheckResult:
    passed: bool
    checks: list[Check] = field(default_factory=list)
    error: str | None = None
    """What failed, in a line."""
    test_output: str = ""
    caveats: tuple[str, ...] = ()
    """What could not be checked."""


async def check_structure(
    sandbox: Sandbox, snapshot: Snapshot, change: Change, limits: Limits, *, every_file: bool = False
) -> StructuralCheckResult:
    """Check the snapshot with the change applied. Unless `every_file`, one that it leaves alone need not parse."""
    if change.too_large:
        return StructuralCheckResult(False, error=TOO_LARGE)
    files = await in_thread(files_of, snapshot, change.diff)
    paths = [path for path, file in files.items() if file and not file.symlink]
    if every_file:
        paths += [
            path for path in snapshot.tree.tracked - files.keys() if not (snapshot.tree.folder / path).is_symlink()
        ]
    async with sandbox.open(BoxSpec(image=snapshot.image, mounts=snapshot.mounts, limits=limits)) as box:
        await box.write(in_box(snapshot, files))
        return await _run_checks(box, snapshot, paths)


async def _run_checks(box: Box, snapshot: Snapshot, paths: Sequence[str]) -> StructuralCheckResult:
    """The tests come last, so that they cannot mend what the other checks look at."""
    task = snapshot.task
    like = snapshot.command(box, (), task.timeout_seconds)
    checks, caveats, output = await _check_files(box, task.expected_files, like), [], ""
    for parser in PARSERS:
        own = sorted(path for path in paths if path.endswith(parser.suffixes))
        problems = await parse(box, parser, own, like) if own else {}
        if problems is None:
            caveats.append(f"{parser.language} syntax was not checked: the task's environment has no parser for it.")
        checks += [_check(f"syntax:{path}", problem, "parses") for path, problem in (problems or {}).items()]
    if task.test_command:
        await box.write(in_box(snapshot, await in_thread(task_files, snapshot, "test_patch")))
        check, output = await _check_tests(box, replace(like, argv=shlex.split(task.test_command)))
        checks.append(check)
    failed = [f"{check['name']} ({check['detail']})" for check in checks if not check["passed"]]
    return StructuralCheckResult(not failed, checks, some(failed, MAX_FAILURES_NAMED) or None, output, tuple(caveats))


async def _check_files(box: Box, paths: Sequence[str], like: Command) -> list[Check]:
    script = 'for path; do if [ -e "$path" ]; then echo; else echo missing; fi; done'
    ran = await box.run(replace(like, argv=["/bin/sh", "-c", script, "sh", *paths]))
    found = zip(paths, ran.stdout.splitlines(), strict=True)
    return [_check(f"file_exists:{path}", problem, "exists") for path, problem in found]


async def _check_tests(box: Box, command: Command) -> tuple[Check, str]:
    ran = await box.run(command)
    problem = f"exit code {ran.exit_code}" if ran.exit_code else ""
    if ran.timed_out:
        problem = f"timed out after {command.timeout:g} seconds"
    elif problem and ran.out_of_memory:
        problem = "ran out of memory"
    return _check("test_command", problem, "exit code 0"), ran.stdout + ran.stderr


def _check(name: str, problem: str, otherwise: str) -> Check:
    return {"name": name, "passed": not problem, "detail": problem or otherwise}
