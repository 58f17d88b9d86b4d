"""The tests that a solution must pass, and what became of each in a run."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents
from harness_evaluator.tasks.scripts import Script, files_run_by, paths_named
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import Breakdown
from harness_evaluator.testing.runners.base import TestStatus, worst
from harness_evaluator.testing.suite import ResultSource, SuiteRun, run_suite

_DOTTED = re.compile(r"\w+(\.\w+)+")


@dataclass(frozen=True, slots=True)
class ExpectedTests:
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    stands_for: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a name, the reported name of each pass that the reference has under it. Other names are looked up."""
    excused: Mapping[str, tuple[TestStatus, ...]] = field(default_factory=dict)
    """For a reported name, the outcomes that a solution has too, such as a subtest that is always skipped."""
    may_skip: tuple[str, ...] = ()
    """The tests in `pass_to_pass` that count as passed when skipped. Under SWE-bench's scoring, all of them do."""
    collected_from: tuple[str, ...] = ()
    """The files that the runner found tests in."""
    unknown: tuple[str, ...] = ()
    """What a data set lists, and no test is named."""
    untouched_breakdown: Breakdown | None = None
    """How the tests of a task with no reference break down by design, as when its bug is an endless loop."""
    planted: int = 0
    """How many planted tests a run reports that gets to its end."""
    source: ResultSource = ResultSource.REPORT
    exits_zero: bool = False
    """The command ends with 0 when the tests pass."""
    rewrites_tests: bool = False
    """The command changes the hidden tests' files by itself, as a formatter does."""
    every_failure_counts: bool = False
    """With no reference and no lists, as the untouched task may not have reached every test."""
    listed: bool = False
    """The task has SWE-bench's scoring, under which tests have names even on the console."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.fail_to_pass, *self.pass_to_pass)

    async def run(
        self,
        sandbox: Sandbox,
        snapshot: Snapshot,
        work: Files,
        limits: Limits,
        passed: Callable[[SuiteRun], bool] | None = None,
        rewrite: Callable[[Files], Files] | None = None,
    ) -> SuiteRun:
        """A run of the tests that is like the first ones."""
        source = self.source if self.names else None  # with none, the first runs did not show where results are
        return await run_suite(
            sandbox, snapshot, work, limits, source, collected_from=self.collected_from, passed=passed, rewrite=rewrite
        )

    def aligned(self, run: SuiteRun) -> SuiteRun:
        return run.named_as(member for name in self.names for member in self.stands_for.get(name, (name,)))

    def status(self, name: str, run: SuiteRun) -> TestStatus:
        needed = Counter(self.stands_for.get(name) or run.names.matching(name))
        statuses = []
        for member, passes in needed.items():
            seen = Counter(run.outcomes.get(member, ()))
            counted = seen - Counter(self.excused.get(member, ()))
            if seen and not counted and name not in self.stands_for:  # a group's test that is always skipped
                continue
            statuses += [*counted, *[TestStatus.MISSING] * (counted.total() < passes)]
        return worst(statuses or [run.status(name)])


def files_of_tests(snapshot: Snapshot, names: Collection[str]) -> tuple[str, ...]:
    """Those in the repository. Under unittest a name starts with a module, or `__main__` for the command's own file."""
    task = snapshot.task
    paths = {file_of_test(task, name) for name in names}
    modules = parents(f"{name.replace('.', '/')}/" for name in names if _DOTTED.fullmatch(name))
    paths |= {task.in_workdir(f"{root}{module}.py") for module in modules for root in ("", "src/")}
    paths |= files_run_by(snapshot.test_scripts[0]) if "__main__" in modules else set()
    paths |= {path for each in snapshot.test_scripts for path in _examples_run_by(each)}
    return tuple(sorted(paths & snapshot.tree.tracked))


def _examples_run_by(script: Script) -> set[str]:
    """`python -m doctest` reports no names."""
    return paths_named(replace(script, text=" ".join(re.findall(r"-m doctest([^\n;&|]*)", script.text))))


def file_of_test(task: TaskSpec, name: str) -> str:
    """Where a test's name starts with its file, that file's path in the repository."""
    return task.in_workdir(name.partition("::")[0].partition(" > ")[0])
