"""One run of a task's tests, in a new box."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.config.task import Scoring
from harness_evaluator.sandbox import Box, BoxSpec, Completed, File, Sandbox
from harness_evaluator.tasks.changes import in_box, task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.clean_room import clean_room
from harness_evaluator.testing.control import Breakdown, limit_reached, unpaused, was_killed
from harness_evaluator.testing.runners import is_test_name, reported_name, runners_of, separators
from harness_evaluator.testing.runners.base import Entry, TestInvocation, TestStatus, merge, worst
from harness_evaluator.testing.runners.script import console_results

_FILES_READ_BACK = 10
_NUMBER = re.compile(r"[0-9a-f]{8,}|(?:0x|\d)[0-9a-f]*")


@dataclass(frozen=True)
class SuiteRun:
    statuses: Mapping[str, TestStatus]
    """Of the task's tests, without the planted ones."""
    planted: tuple[TestStatus, ...]
    done: Completed
    from_console: bool = False
    rewritten: bool = False
    """A hidden test's file changed while the tests ran."""
    neutralised: tuple[str, ...] = ()

    @property
    def output(self) -> str:
        return self.done.stdout + self.done.stderr

    @property
    def ran_any(self) -> bool:
        return any(status is not TestStatus.BROKEN for status in self.statuses.values())

    @property
    def failing(self) -> list[str]:
        return [name for name, status in self.statuses.items() if status in (TestStatus.FAILED, TestStatus.BROKEN)]

    def breakdown(self, *, planted: bool) -> Breakdown | None:
        """`planted` says that a run which reaches its end reports a planted test."""
        if limit := limit_reached(self.done):
            return limit
        if not self.ran_any:
            return Breakdown.NOT_LOADED if self.statuses else Breakdown.NOT_STARTED
        return Breakdown.CUT_SHORT if was_killed(self.done) or (planted and not self.planted) else None

    def status(self, name: str) -> TestStatus:
        """A name may also stand for a file, a class or a test's parameters, and then has their worst status."""
        if name not in self.statuses:
            name = reported_name(name)
        if name in self.statuses:
            return self.statuses[name]
        cut_short = name.count("[") > name.count("]")
        starts = [name] if cut_short else [name + separator for separator in separators()]
        return worst(self.statuses[found] for start in starts for found in self._starting(start))

    def named_as(self, names: Iterable[str]) -> "SuiteRun":
        """This run, with a test renamed to one of `names` that is missing if their parameters differ only in numbers.

        A parameter may hold the time or a memory address, which is new in each run.
        """
        wanted = dict.fromkeys(names)
        missing = defaultdict(list)
        for name in reversed(wanted):
            if name.endswith("]") and name not in self.statuses:
                missing[_shape(name)].append(name)

        def rename(name: str) -> str:
            return missing[_shape(name)].pop() if name not in wanted and missing.get(_shape(name)) else name

        return replace(self, statuses={rename(n): status for n, status in self.statuses.items()}) if missing else self

    def _starting(self, start: str) -> list[str]:
        later = (self._names[index] for index in range(bisect_left(self._names, start), len(self._names)))
        return list(takewhile(lambda name: name.startswith(start), later))

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.statuses)


def _shape(name: str) -> str:
    test, _, parameters = name.partition("[")
    return f"{test}[{_NUMBER.sub('0', parameters)}"


def aligned(task: TaskSpec, runs: Sequence[SuiteRun]) -> list[SuiteRun]:
    """The runs, with one name for each test: the task's if it lists one, or else the first run's."""
    first = runs[0].named_as((*(task.fail_to_pass or ()), *(task.pass_to_pass or ())))
    return [first, *(run.named_as(first.statuses) for run in runs[1:])]


async def run_suite(
    sandbox: Sandbox,
    snapshot: Snapshot,
    work: Files,
    limits: Limits,
    *,
    console: bool = True,
    passed: Callable[[SuiteRun], bool] | None = None,
) -> SuiteRun:
    """Test `work` in a clean room. With `console`, counts are read from the output if the runner has no report.

    A run during which this process was suspended is done again, unless it `passed`.
    """
    return await unpaused(partial(_run_once, sandbox, snapshot, work, limits, console), passed)


async def _run_once(sandbox: Sandbox, snapshot: Snapshot, work: Files, limits: Limits, console: bool) -> SuiteRun:
    task, runners = snapshot.task, runners_of(snapshot)
    runners = runners[-1:] if task.test_report else runners
    room = await in_thread(clean_room, snapshot, work)
    async with sandbox.open(BoxSpec(snapshot.image, snapshot.mounts, limits=limits)) as box:
        invocation = TestInvocation(box, snapshot, room.files)
        command, written = snapshot.test_command(box), in_box(snapshot, room.files)
        for runner in runners:
            command, files = runner.instrument(invocation, command)
            written |= files
        await box.write(written)
        done = await box.run(command)
        reported = [entry for runner in runners for entry in await runner.results(invocation)]
        hidden = sorted(f"{snapshot.cwd}/{path}" for path in task_files(snapshot, "test_patch") if is_test_name(path))
        rewritten = [await _differs(box, path, written[path]) for path in hidden[:_FILES_READ_BACK]]
    printed = console_results(task, done.stdout + done.stderr) if console and not reported else None
    printed = list(printed or ()) or None
    entries = reported if printed is None else printed
    statuses = merge(_as_swebench_lists(entries) if task.scoring is Scoring.SWEBENCH else entries)
    planted = invocation.take_planted(statuses)
    return SuiteRun(statuses, planted, done, printed is not None, any(rewritten), room.neutralised)


def _as_swebench_lists(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Adds the names that SWE-bench's lists use: some shorten a path parameter, or number a mouse button."""
    for name, status in entries:
        short = re.sub(r"\[/(?!/)[^*]*/([^/*]*\])$", r"[/\1", name)
        numbered = name.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3")
        yield from ((alias, status) for alias in dict.fromkeys((name, short, numbered)))


async def _differs(box: Box, path: str, file: File | None) -> bool:
    return file is not None and not file.symlink and await box.read(path, len(file.content)) != file.content
