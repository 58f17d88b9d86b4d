"""Checks that need no judge: the files are there, they parse, and the tests pass. All of them run in a box."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

from pydantic import TypeAdapter

from harness_evaluator import __version__
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError
from harness_evaluator.sandbox import Box, BoxSpec, Command, Completed, Sandbox
from harness_evaluator.sandbox.base import NOT_RUNNABLE
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.sandbox.cached_result import CachedResult
from harness_evaluator.tasks.changes import TOO_LARGE, Change, files_of, in_box
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import (
    FAILED,
    RUNS_OF_THE_WORK,
    Breakdown,
    BrokenControlError,
    limit_reached,
    unpaused,
    was_killed,
)
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.first_runs import cache_of, derive, first_runs
from harness_evaluator.testing.fitness import unreadable
from harness_evaluator.testing.grading import grade
from harness_evaluator.testing.suite import ResultSource, SuiteRun, run_as_submitted
from harness_evaluator.wording import some

NOT_FOUND = 127
TIMED_OUT, CRASHED = "the parser timed out on it", "the parser crashed on it"

# Each script reads a JSON list of paths, and prints a line of JSON for each: what is wrong with it, or "".
PYTHON = """
import json, os, sys
for path in json.load(sys.stdin):
    problem = ""
    try:
        with open(path, "rb") as file:
            compile(file.read(), os.path.basename(path), "exec", dont_inherit=True)
    except Exception as error:
        problem = "%s: %.300s" % (type(error).__name__, error)
    print(json.dumps(problem), flush=True)
"""
BUN = """
for (const path of await Bun.stdin.json()) {
  let problem = "";
  try {
    const loader = path.endsWith(".tsx") ? "tsx" : path.endsWith("ts") ? "ts" : "jsx";
    new Bun.Transpiler({ loader }).scan(await Bun.file(path).text());
  } catch (error) {
    const first = error.errors?.[0] ?? error;
    problem = `SyntaxError: ${first.message.slice(0, 300)} (line ${first.position?.line})`;
  }
  console.log(JSON.stringify(problem));
}
"""


@dataclass(frozen=True, slots=True)
class Parser:
    language: str
    suffixes: tuple[str, ...]
    commands: tuple[tuple[str, ...], ...]
    """The first that the box has is used."""


PARSERS = (
    Parser("Python", (".py",), tuple((name, "-I", "-S", "-c", PYTHON) for name in ("python", "python3"))),
    Parser(
        "JavaScript and TypeScript",
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"),
        (("bun", "--no-install", "-e", BUN),),
    ),
)


async def parse(box: Box, parser: Parser, paths: Sequence[str], like: Command) -> dict[str, str] | None:
    """What is wrong with each file, or "" if nothing is. None if the box has no such parser.

    `like` gives the environment, and the folder that `paths` start from.
    """
    request = json.dumps([f"{box.path(like.cwd)}/{path}" for path in paths]).encode()
    for argv in parser.commands:
        lines: list[bytes] = []
        # Away from the repository, whose settings could load the agent's code into the parser.
        ran = await box.run(replace(like, argv=argv, cwd="/tmp", stdin=request, on_line=lines.append))
        if ran.exit_code == NOT_FOUND:
            continue
        problems = dict(zip(paths, map(json.loads, lines), strict=False))
        if len(lines) < len(paths):
            problems[paths[len(lines)]] = TIMED_OUT if ran.timed_out else CRASHED
        return problems
    return None


MAX_FAILURES_NAMED = 3
_TESTS = "test_command"
_OF_A_PARSER = {TIMED_OUT: Breakdown.TIMEOUT, CRASHED: Breakdown.CUT_SHORT}


class Check(TypedDict):
    name: str
    """`file_exists:PATH`, `syntax:PATH`, `test_command` or `hidden_tests`."""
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
    breakdown: Breakdown | None = None
    """How the tests or a parser ended without an answer, if one did."""

    @property
    def tests_failed(self) -> bool:
        return any(check["name"] == _TESTS and not check["passed"] for check in self.checks)


async def run_checks(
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

    async def in_new_box() -> StructuralCheckResult:
        async with sandbox.open(BoxSpec(image=snapshot.image, mounts=snapshot.mounts, limits=limits)) as box:
            await box.write(in_box(snapshot, files))
            found = await _check_source(box, snapshot, paths)
        if not snapshot.task.test_command:
            return found
        run = await run_as_submitted(sandbox, snapshot, files, limits)
        checks = [*found.checks, _check_tests(run, snapshot.task.timeout_seconds)]
        found = replace(found, test_output=run.output, breakdown=_breakdown_of(run.done) or found.breakdown)
        return _with_checks(found, checks)

    return await unpaused(in_new_box, lambda result: result.passed)


def _with_checks(result: StructuralCheckResult, checks: list[Check]) -> StructuralCheckResult:
    failed = [f"{check['name']} ({check['detail']})" for check in checks if not check["passed"]]
    return replace(result, passed=not failed, checks=checks, error=some(failed, MAX_FAILURES_NAMED) or None)


async def _check_source(box: Box, snapshot: Snapshot, paths: Sequence[str]) -> StructuralCheckResult:
    task = snapshot.task
    like = snapshot.command(box, (), task.timeout_seconds)
    checks, caveats = await _check_files(box, task.expected_files, like), []
    for parser in PARSERS:
        own = sorted(path for path in paths if path.endswith(parser.suffixes))
        problems = await parse(box, parser, own, like) if own else {}
        if problems is None:
            caveats.append(f"{parser.language} syntax was not checked: the task's environment has no parser for it.")
        checks += [_check(f"syntax:{path}", problem, "parses") for path, problem in (problems or {}).items()]
    breakdown = next((_OF_A_PARSER[check["detail"]] for check in checks if check["detail"] in _OF_A_PARSER), None)
    return _with_checks(StructuralCheckResult(False, caveats=tuple(caveats), breakdown=breakdown), checks)


async def _check_files(box: Box, paths: Sequence[str], like: Command) -> list[Check]:
    script = 'for path; do if [ -e "$path" ]; then echo; else echo missing; fi; done'
    ran = await box.run(replace(like, argv=["/bin/sh", "-c", script, "sh", *paths]))
    if ran.exit_code or ran.timed_out:  # Nothing of the work's runs here.
        raise SandboxError(f"Could not look for the expected files: the shell {limit_reached(ran) or 'failed'}.")
    found = zip(paths, ran.stdout.splitlines(), strict=True)
    return [_check(f"file_exists:{path}", problem, "exists") for path, problem in found]


def _check_tests(run: SuiteRun, seconds: int) -> Check:
    ran = run.done
    problem = f"exit code {ran.exit_code}" if ran.exit_code else ""
    if ran.timed_out:
        problem = f"timed out after {seconds} seconds"
    elif problem:
        problem = limit_reached(ran) or problem
    if ran.exit_code == NOT_FOUND or ran is run.failed_build:
        problem = run.error or problem
    return _check(_TESTS, str(problem), "exit code 0")


def _breakdown_of(ran: Completed) -> Breakdown | None:
    if not (ran.exit_code or ran.timed_out):
        return None
    if ran.exit_code in NOT_RUNNABLE:
        return limit_reached(ran) or Breakdown.NOT_STARTED
    return limit_reached(ran) or (Breakdown.CUT_SHORT if was_killed(ran) else None)


def _check(name: str, problem: str, otherwise: str) -> Check:
    return {"name": name, "passed": not problem, "detail": problem or otherwise}


async def check_structure(
    sandbox: Sandbox, snapshot: Snapshot, change: Change, limits: Limits, *, every_file: bool = False
) -> StructuralCheckResult:
    """As `run_checks`. Raises `SandboxError` if they fail, and the cache or the control is broken."""
    for _ in range(RUNS_OF_THE_WORK):
        result = await run_checks(sandbox, snapshot, change, limits, every_file=every_file)
        if result.passed:
            break
        await snapshot.require_intact(sandbox)
        # An exit code seldom tells whether any test ran, so a reference is asked whenever the tests fail.
        if result.breakdown or (result.tests_failed and snapshot.task.solution_patch):
            await _require_sound_control(sandbox, snapshot, limits, result.breakdown)
        if not result.breakdown:
            break
    return await with_hidden_tests(result, sandbox, snapshot, change, limits)


async def with_hidden_tests(
    result: StructuralCheckResult, sandbox: Sandbox, snapshot: Snapshot, change: Change, limits: Limits
) -> StructuralCheckResult:
    """Add the `hidden_tests` check, if the task has such tests and the other checks have passed."""
    if result.passed and (expected := await expected_hidden_tests(sandbox, snapshot)):
        # The command ran with the agent's own tests and settings, which could have passed the hidden ones for it.
        verdict = await grade(sandbox, _in_any_layout(snapshot), expected, change, limits)
        result = _with_checks(result, [*result.checks, _check("hidden_tests", verdict.message, "pass")])
        return result if result.passed else replace(result, test_output=verdict.test_output)
    return result


def _in_any_layout(snapshot: Snapshot) -> Snapshot:
    """Here the agent lays out the project, and its settings that tell Python where the source is are set aside."""
    return replace(snapshot, variables={**snapshot.variables, "HARNESS_EVALUATOR_ANY_LAYOUT": "1"})


async def expected_hidden_tests(sandbox: Sandbox, snapshot: Snapshot) -> ExpectedTests | None:
    """None if the task has none. If its command reports no results, the exit code stands for them."""
    task, snapshot = snapshot.task, _in_any_layout(snapshot)

    async def find() -> ExpectedTests:
        runs = await first_runs(sandbox, snapshot)
        if unreadable(task, expected := derive(snapshot, *runs), *runs):
            return derive(snapshot, *await first_runs(sandbox, snapshot, ResultSource.EXIT_CODE))
        return expected

    return await cache_of(snapshot).get(find) if task.test_patch and task.test_command else None


async def _require_sound_control(sandbox: Sandbox, snapshot: Snapshot, limits: Limits, seen: Breakdown | None) -> None:
    task, usual = snapshot.task, await untouched_breakdown(sandbox, snapshot)
    if usual and usual is seen:
        return
    control = await run_checks(sandbox, snapshot, Change(task.solution_patch or ""), limits)
    if control.breakdown not in (None, usual) or (task.solution_patch and control.tests_failed):
        what, has_reference = control.breakdown or FAILED, bool(task.solution_patch)
        raise BrokenControlError(task.id, what, has_reference=has_reference, output=control.test_output)


async def untouched_breakdown(sandbox: Sandbox, snapshot: Snapshot) -> Breakdown | None:
    """How the tests of a task with no reference break down by design, before any work. Found once, and cached."""
    task = snapshot.task
    if task.solution_patch or not task.test_command:
        return None

    async def find() -> Breakdown | None:
        result = await run_checks(sandbox, snapshot, Change(""), Limits())
        await snapshot.require_intact(sandbox)
        return result.breakdown

    key = digest(__version__, snapshot.key, task.test_command, task.test_patch, task.timeout_seconds)
    return await CachedResult[Breakdown | None](key, TypeAdapter(Breakdown | None)).get(find)
