"""One run of a task's tests, in a new box."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.config.task import Scoring
from harness_evaluator.sandbox import Box, BoxSpec, Completed, File, Sandbox
from harness_evaluator.tasks.changes import in_box, task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.mirror.additions import additions
from harness_evaluator.tasks.mirror.grading import MissingPackagesError, open_with
from harness_evaluator.tasks.rebuild import is_product, needs_rebuild, rebuild, rebuild_mounts
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import CleanRoom, as_submitted, clean_room
from harness_evaluator.testing.console import read_counts, read_sympy, stopping_error
from harness_evaluator.testing.control import Breakdown, limit_reached, unpaused, was_killed
from harness_evaluator.testing.names import ReportedNames, renames
from harness_evaluator.testing.runners import is_test_name, runners_of
from harness_evaluator.testing.runners.base import Entry, TestInvocation, TestRunner, TestStatus, worst

_FILES_READ_BACK = 10


class ResultSource(StrEnum):
    """Where the results of a run are read, from the best place to the worst."""

    REPORT = "report"
    CONSOLE = "console"
    EXIT_CODE = "exit code"


@dataclass(frozen=True)
class SuiteRun:
    outcomes: Mapping[str, Sequence[TestStatus]]
    """Of the task's tests, without the planted ones. Tests that share a name, and subtests, give a name several."""
    planted: tuple[TestStatus, ...]
    done: Completed
    source: ResultSource = ResultSource.REPORT
    rewritten: bool = False
    """A hidden test's file changed while the tests ran."""
    neutralised: tuple[str, ...] = ()
    failed_build: Completed | None = None
    """If tests ran all the same, the set-up cannot be run again at all, and they met what it first built."""
    index_fault: str | None = None
    """Why a package that the tests may need is missing, through no fault of the work."""

    @property
    def output(self) -> str:
        return self.done.stdout + self.done.stderr

    @property
    def error(self) -> str:
        return stopping_error(self.done)

    @property
    def ran_any(self) -> bool:
        return bool(self.named(TestStatus.PASSED, TestStatus.SKIPPED, TestStatus.FAILED))

    @property
    def failing(self) -> list[str]:
        return self.named(TestStatus.FAILED, TestStatus.BROKEN)

    @cached_property
    def names(self) -> ReportedNames:
        return ReportedNames(self.outcomes)

    def named(self, *statuses: TestStatus) -> list[str]:
        """The names that have one of these among their outcomes."""
        return [name for name, outcomes in self.outcomes.items() if any(each in statuses for each in outcomes)]

    def status(self, listed: str) -> TestStatus:
        """The worst outcome of the tests that the name stands for."""
        return worst(status for name in self.names.matching(listed) for status in self.outcomes[name])

    def breakdown(self, *, planted: bool) -> Breakdown | None:
        """`planted` says that a run which reaches its end reports a planted test."""
        if limit := limit_reached(self.done):
            return limit
        if self.failed_build is self.done:
            return Breakdown.NOT_BUILT
        if not self.ran_any:
            return Breakdown.NOT_LOADED if self.outcomes else Breakdown.NOT_STARTED
        return Breakdown.CUT_SHORT if was_killed(self.done) or (planted and not self.planted) else None

    def named_as(self, names: Iterable[str]) -> "SuiteRun":
        """This run, with those of `names` for the tests whose parameters change from run to run."""
        if not (new := renames(self.outcomes, names)):
            return self
        return replace(self, outcomes={new.get(name, name): outcomes for name, outcomes in self.outcomes.items()})


def aligned(task: TaskSpec, runs: Sequence[SuiteRun]) -> list[SuiteRun]:
    """The runs, with one name for each test: the task's if it lists one, or else the first run's."""
    first = runs[0].named_as((*(task.fail_to_pass or ()), *(task.pass_to_pass or ())))
    return [first, *(run.named_as(first.outcomes) for run in runs[1:])]


async def run_suite(
    sandbox: Sandbox,
    snapshot: Snapshot,
    work: Files,
    limits: Limits,
    source: ResultSource | None = None,
    *,
    collected_from: Collection[str] = (),
    passed: Callable[[SuiteRun], bool] | None = None,
    rewrite: Callable[[Files], Files] | None = None,
) -> SuiteRun:
    """Test `work` in a clean room. With no `source`, results come from the report, or else from the console.

    A run during which this process was suspended is done again, unless it `passed`. One that an index left
    without a package raises `SandboxError`, unless it `passed`. `rewrite` has the last word on the room's files.
    """
    room = await in_thread(clean_room, snapshot, work, collected_from)
    if rewrite:
        room = replace(room, files=await in_thread(rewrite, room.files))
    run = await unpaused(partial(_run_once, sandbox, snapshot, room, runners_of(snapshot), limits, source), passed)
    if run.index_fault and not (passed(run) if passed else run.ran_any and not run.failing):
        raise MissingPackagesError(run.index_fault)
    return run


async def run_as_submitted(sandbox: Sandbox, snapshot: Snapshot, work: Files, limits: Limits) -> SuiteRun:
    """The plain test command, with the agent's own tests and settings beside the hidden tests."""
    room = await in_thread(as_submitted, snapshot, work)
    run = await _run_once(sandbox, snapshot, room, (), limits, ResultSource.EXIT_CODE, with_own_tests=True)
    if run.index_fault and run.failing:
        raise MissingPackagesError(run.index_fault)
    return run


async def _run_once(
    sandbox: Sandbox,
    snapshot: Snapshot,
    room: CleanRoom,
    runners: Sequence[TestRunner],
    limits: Limits,
    source: ResultSource | None,
    *,
    with_own_tests: bool = False,
) -> SuiteRun:
    rebuilds = await in_thread(needs_rebuild, snapshot, room.files)
    mounts = rebuild_mounts(snapshot) if rebuilds else snapshot.mounts
    added = await in_thread(partial(additions, snapshot, room.files, with_own_tests=with_own_tests))
    async with open_with(sandbox, snapshot, BoxSpec(snapshot.image, mounts, limits=limits), added) as (box, installed):
        written, failed_build = in_box(snapshot, room.files), None
        if rebuilds:
            await box.write(written)
            failed_build = await _failed_build(box, snapshot)
            if failed_build and await _builds_offline(sandbox, snapshot):
                unbuilt = SuiteRun({}, (), failed_build, neutralised=room.neutralised, failed_build=failed_build)
                return replace(unbuilt, index_fault=installed.fault)
            # The work is written again below, in case the set-up overwrote some of it.
            written = in_box(snapshot, {p: file for p, file in room.files.items() if not is_product(snapshot, p)})
        invocation, command = TestInvocation(box, snapshot, room.files), snapshot.test_command(box)
        for runner in runners:
            command, files = runner.instrument(invocation, command)
            written |= files
        await box.write(written)
        done = await box.run(command)
        reported = [entry for runner in runners for entry in await runner.results(invocation)]
        hidden = sorted(f"{snapshot.cwd}/{path}" for path in task_files(snapshot, "test_patch") if is_test_name(path))
        rewritten = [await _differs(box, path, written.get(path)) for path in hidden[:_FILES_READ_BACK]]
    source, entries = await in_thread(_read_results, snapshot.task, reported, done, source)
    outcomes = by_name(entries)
    planted = invocation.take_planted(outcomes)
    done = replace(done, stdout=installed.errors + done.stdout)
    return SuiteRun(outcomes, planted, done, source, any(rewritten), room.neutralised, failed_build, installed.fault)


async def _failed_build(box: Box, snapshot: Snapshot) -> Completed | None:
    done = await rebuild(box, snapshot)
    return done if done.exit_code or done.timed_out else None


async def _builds_offline(sandbox: Sandbox, snapshot: Snapshot) -> bool:
    """Whether the set-up can run again on the bare snapshot. If not, a build that fails says nothing of the work."""
    async with sandbox.open(BoxSpec(snapshot.image, rebuild_mounts(snapshot))) as box:
        return not await _failed_build(box, snapshot)


def _read_results(
    task: TaskSpec, reported: list[Entry], done: Completed, source: ResultSource | None
) -> tuple[ResultSource, Iterable[Entry]]:
    is_swebench = task.scoring is Scoring.SWEBENCH
    if source is ResultSource.EXIT_CODE:
        return source, [("test_command", TestStatus.FAILED if done.exit_code or done.timed_out else TestStatus.PASSED)]
    if source is ResultSource.CONSOLE or not (source or reported or task.test_report):
        read = read_sympy if is_swebench else read_counts
        if printed := list(read(done.stdout + done.stderr)):
            return ResultSource.CONSOLE, printed
        return source or ResultSource.REPORT, ()
    return ResultSource.REPORT, _as_swebench_lists(reported) if is_swebench else reported


def by_name(entries: Iterable[Entry]) -> dict[str, list[TestStatus]]:
    outcomes = defaultdict(list)
    for name, status in entries:
        outcomes[name.encode(errors="replace").decode()].append(status)
    return dict(outcomes)


def _as_swebench_lists(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Adds the names that SWE-bench's lists use: some shorten a path parameter, or number a mouse button."""
    for name, status in entries:
        short = re.sub(r"\[/(?!/)[^*]*/([^/*]*\])$", r"[/\1", name)
        numbered = name.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3")
        yield from ((alias, status) for alias in dict.fromkeys((name, short, numbered)))


async def _differs(box: Box, path: str, file: File | None) -> bool:
    return file is not None and not file.symlink and await box.read(path, len(file.content)) != file.content
