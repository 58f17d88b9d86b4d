"""Whether a task's hidden tests tell a solution from no solution, on every run."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.first_runs import cache_of, derive
from harness_evaluator.testing.fitness import unfit
from harness_evaluator.testing.runners import name_prefixes
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import score
from harness_evaluator.testing.suite import SuiteRun, aligned, run_suite
from harness_evaluator.wording import some

REFERENCE_RUNS = 3
UNTOUCHED_RUNS = 2
NO_REFERENCE = "There is no solution_patch, so nothing shows that the task can be solved."


@dataclass(frozen=True, slots=True)
class Validation:
    task_id: str
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What makes a valid task weaker than it could be."""
    flaky: tuple[str, ...] = ()
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    output: str = ""
    """The end of what the tests printed, if there is a problem."""

    @property
    def valid(self) -> bool:
        return not self.problems


class RepeatedRuns:
    """Runs of a task's tests with its reference and on the untouched task, and what they show together."""

    def __init__(self, snapshot: Snapshot, solved: Sequence[SuiteRun], untouched: Sequence[SuiteRun]) -> None:
        runs = aligned(snapshot.task, [*solved, *untouched])
        self.snapshot = snapshot
        self.solved, self.untouched = runs[: len(solved)], runs[len(solved) :]
        self.reference = self.solved[0] if solved else None
        self.expected: ExpectedTests = derive(snapshot, self.reference, self.untouched[0])

    def flaky(self) -> tuple[str, ...]:
        """The tests that pass in only some runs, and that count or would have counted had another run come first."""
        task = self.snapshot.task
        names = dict.fromkeys(self.expected.names)
        if task.fail_to_pass is None or task.pass_to_pass is None:
            names |= dict.fromkeys(name for run in self.solved or self.untouched for name in run.outcomes)
        return tuple(name for name in names if self._varies(name, self.solved) or self._varies(name, self.untouched))

    def _varies(self, name: str, runs: Iterable[SuiteRun]) -> bool:
        return len({self.expected.status(name, run) is TestStatus.PASSED for run in runs}) > 1

    def unfit(self) -> str | None:
        return unfit(self.snapshot.task, self.expected, self.reference, self.untouched[0])

    def reference_failures(self) -> list[str]:
        """The message of each run in which the reference would not be graded as a pass."""
        verdicts = (score(self.expected, run, "") for run in self.solved)
        return [verdict.message for verdict in verdicts if not verdict.passed]


async def repeat_runs(
    sandbox: Sandbox, snapshot: Snapshot, solved: Sequence[SuiteRun] = (), untouched: Sequence[SuiteRun] = ()
) -> RepeatedRuns:
    """Add to the given runs until there are `REFERENCE_RUNS` and `UNTOUCHED_RUNS` of them."""
    solved, untouched = list(solved), list(untouched)
    solution = await in_thread(task_files, snapshot, "solution_patch")
    while solution and len(solved) < REFERENCE_RUNS:
        solved.append(await run_suite(sandbox, snapshot, solution, Limits()))
    while len(untouched) < UNTOUCHED_RUNS:
        untouched.append(await run_suite(sandbox, snapshot, {}, Limits(), solved[0].source if solved else None))
    await snapshot.require_intact(sandbox)
    return RepeatedRuns(snapshot, solved, untouched)


async def validate_tests(sandbox: Sandbox, snapshot: Snapshot) -> Validation:
    """The expected tests of a valid task are cached, so a run need not derive them again."""
    runs = await repeat_runs(sandbox, snapshot)
    expected, flaky = runs.expected, runs.flaky()
    found = Validation(
        snapshot.task.id, flaky=flaky, fail_to_pass=expected.fail_to_pass, pass_to_pass=expected.pass_to_pass
    )
    if flaky:
        problem = f"these tests are flaky: {some(flaky)}. Fix them, or list the others by name."
        return replace(found, problems=(problem,))
    if problems := tuple(dict.fromkeys(_problems(runs))):
        return replace(found, problems=problems, output=(runs.reference or runs.untouched[0]).output[-2000:])
    cache_of(snapshot).put(expected)
    return replace(found, notes=tuple(_notes(runs)))


def _problems(runs: RepeatedRuns) -> Iterator[str]:
    if problem := runs.unfit():
        yield problem
        return
    for message in runs.reference_failures():
        yield f"the reference does not pass: {message}"
    expected = runs.expected
    if any(score(expected, run, "").passed for run in runs.untouched):
        yield "the untouched task passes, so any edit would. Add a test that fails before the work."
    elif early := sorted(set(runs.snapshot.task.fail_to_pass or ()) & set(expected.pass_to_pass)):
        yield f"fail_to_pass: these pass before the work: {some(early)}. Move them to pass_to_pass."
    if runs.reference and runs.snapshot.task.fail_to_pass is None:
        hidden, workdir = task_files(runs.snapshot, "test_patch"), runs.snapshot.task.workdir or "."
        starts = tuple(prefix for path in hidden for prefix in name_prefixes(posixpath.relpath(path, workdir)))
        if failing := [name for name in runs.reference.failing if name.startswith(starts)]:
            yield f"the reference fails hidden tests: {some(failing)}. Fix it, or name the others in fail_to_pass."


def _notes(runs: RepeatedRuns) -> Iterator[str]:
    yield from score(runs.expected, runs.untouched[0], "").caveats
    if not (reference := runs.reference):
        yield NO_REFERENCE
        return
    if reference.failing:
        yield f"These fail with the reference, and do not count: {some(reference.failing)}."
    if reference.neutralised:
        yield f"Grading ignores the reference's changes to {some(reference.neutralised)}. Move them to test_patch."
