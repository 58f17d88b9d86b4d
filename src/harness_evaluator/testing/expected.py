"""The tests that a solution must pass. They are settled before any work is seen, from two first runs."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from pydantic import TypeAdapter

from harness_evaluator import __version__
from harness_evaluator.config import Limits, TaskSpec
from harness_evaluator.config.task import Scoring
from harness_evaluator.diffs import added_lines
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.base import NOT_RUNNABLE
from harness_evaluator.sandbox.cache import digest
from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.diffs import Files
from harness_evaluator.tasks.folders import parents
from harness_evaluator.tasks.scripts import Script, files_run_by, names_program, paths_named
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.control import Breakdown, CachedResult
from harness_evaluator.testing.names import looks_like_a_name
from harness_evaluator.testing.runners import is_test_file, is_test_name, runners_of
from harness_evaluator.testing.runners.base import TestStatus, worst
from harness_evaluator.testing.suite import ResultSource, SuiteRun, aligned, run_suite
from harness_evaluator.wording import some

_DEFINITION = re.compile(r"\b(?:def|fn|func) (\w+)")
_DOTTED = re.compile(r"\w+(\.\w+)+")
_LAST_WORD = re.compile(r"\b\w+$")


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
    ) -> SuiteRun:
        """A run of the tests that is like the first ones."""
        source = self.source if self.names else None  # with none, the first runs did not show where results are
        return await run_suite(
            sandbox, snapshot, work, limits, source, collected_from=self.collected_from, passed=passed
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


_AS_JSON = TypeAdapter(ExpectedTests)


async def expected_tests(sandbox: Sandbox, snapshot: Snapshot) -> ExpectedTests:
    """Derived now, unless they are cached. Raises `SetupError` if the task could not tell right from wrong."""

    async def find() -> ExpectedTests:
        reference, untouched = await first_runs(sandbox, snapshot)
        expected = derive(snapshot, reference, untouched)
        if problem := unfit(snapshot.task, expected, reference, untouched):
            raise SetupError(f"task {snapshot.task.id}: {problem}")
        return expected

    return await cache_of(snapshot).get(find)


def cache_of(snapshot: Snapshot) -> CachedResult[ExpectedTests]:
    task = snapshot.task
    command = (task.test_command, task.workdir, task.test_runner, task.test_report, task.timeout_seconds)
    tests = (task.test_patch, task.fail_to_pass, task.pass_to_pass, task.scoring, task.track)
    form = (__version__, [each.name for each in fields(ExpectedTests)])
    key = digest(form, snapshot.key, command, tests, task.solution_patch, task.expected_files)
    return CachedResult(key, _AS_JSON)


async def first_runs(
    sandbox: Sandbox, snapshot: Snapshot, source: ResultSource | None = None
) -> tuple[SuiteRun | None, SuiteRun]:
    """A run with the reference, if there is one, and a run on the untouched task."""
    task, runs = snapshot.task, []
    if not task.test_command:
        raise SetupError(f"task {task.id}: test_command: a {task.track} task is graded by its tests. Add the command.")
    if task.solution_patch:
        runs.append(await run_suite(sandbox, snapshot, task_files(snapshot, "solution_patch"), Limits(), source))
        source = runs[0].source
    untouched = await run_suite(sandbox, snapshot, {}, Limits(), source)
    if untouched.breakdown(planted=False) not in (None, Breakdown.NOT_LOADED, Breakdown.NOT_BUILT):
        # If a busy machine was the cause, every test would seem to fail before the work.
        untouched = await run_suite(sandbox, snapshot, {}, Limits(), source)
    await snapshot.require_intact(sandbox)
    *solved, untouched = aligned(task, [*runs, untouched])
    return next(iter(solved), None), untouched


def derive(snapshot: Snapshot, reference: SuiteRun | None, untouched: SuiteRun) -> ExpectedTests:
    task, seen = snapshot.task, reference or untouched
    is_swebench = task.scoring is Scoring.SWEBENCH
    unknown = _unknown(task, reference, untouched) if is_swebench else ()
    listed = _without((*(task.fail_to_pass or ()), *(task.pass_to_pass or ())), unknown)
    found = _passed(snapshot, reference, untouched) if reference else _all_tests(snapshot, untouched)
    expected = ExpectedTests(
        stands_for=_passes_under((*listed, *found), reference) if reference else {},
        excused=_excused(reference, untouched),
        collected_from=files_of_tests(snapshot, seen.outcomes),
        unknown=unknown,
        planted=len(seen.planted) or _always_plants(snapshot, seen),
        source=seen.source,
        exits_zero=not (reference and reference.done.exit_code),
        rewrites_tests=seen.rewritten,
        every_failure_counts=not reference and task.fail_to_pass is None and task.pass_to_pass is None,
        listed=is_swebench,
    )

    def passed_before(name: str) -> bool:
        return expected.status(name, untouched) is TestStatus.PASSED

    candidates = _without(found, task.pass_to_pass or ()) if task.fail_to_pass is None else task.fail_to_pass
    targets = tuple(name for name in _without(candidates, unknown) if not passed_before(name))
    others = _without((*listed, *(filter(passed_before, found) if task.pass_to_pass is None else ())), targets)
    return replace(
        expected,
        fail_to_pass=targets,
        pass_to_pass=others,
        may_skip=tuple(name for name in others if is_swebench or expected.status(name, seen) is TestStatus.SKIPPED),
        untouched_breakdown=None if reference else untouched.breakdown(planted=bool(expected.planted)),
    )


def _without(names: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    unwanted = set(others)
    return tuple(name for name in dict.fromkeys(names) if name not in unwanted)


def files_of_tests(snapshot: Snapshot, names: Collection[str]) -> tuple[str, ...]:
    """Those in the repository. Under unittest a name starts with a module, or `__main__` for the command's own file."""
    task = snapshot.task
    paths = {_file_of(task, name) for name in names}
    modules = parents(f"{name.replace('.', '/')}/" for name in names if _DOTTED.fullmatch(name))
    paths |= {task.in_workdir(f"{root}{module}.py") for module in modules for root in ("", "src/")}
    paths |= files_run_by(snapshot.test_scripts[0]) if "__main__" in modules else set()
    paths |= {path for each in snapshot.test_scripts for path in _examples_run_by(each)}
    return tuple(sorted(paths & snapshot.tree.tracked))


def _examples_run_by(script: Script) -> set[str]:
    """`python -m doctest` reports no names."""
    return paths_named(replace(script, text=" ".join(re.findall(r"-m doctest([^\n;&|]*)", script.text))))


def _file_of(task: TaskSpec, name: str) -> str:
    """Where a test's name starts with its file, that file's path in the repository."""
    return task.in_workdir(name.partition("::")[0].partition(" > ")[0])


def _unknown(task: TaskSpec, reference: SuiteRun | None, untouched: SuiteRun) -> tuple[str, ...]:
    """The junk in a data set's lists. A real name that is missing from a run that broke down is no junk."""
    seen = reference or untouched
    is_complete = not (seen.named(TestStatus.BROKEN) or seen.breakdown(planted=False))

    def is_unknown(name: str) -> bool:
        return not (seen.names.matching(name) or untouched.names.matching(name))

    targets = (name for name in task.fail_to_pass or () if not looks_like_a_name(name) and is_complete)
    others = (name for name in task.pass_to_pass or () if not looks_like_a_name(name) or (is_complete and reference))
    return tuple(filter(is_unknown, (*targets, *others)))


def _passes_under(names: Iterable[str], reference: SuiteRun) -> dict[str, tuple[str, ...]]:
    def passes(listed: str) -> tuple[str, ...]:
        members = reference.names.matching(listed)
        return tuple(name for name in members for status in reference.outcomes[name] if status is TestStatus.PASSED)

    return {name: found for name in names if (found := passes(name))}


def _excused(reference: SuiteRun | None, untouched: SuiteRun) -> dict[str, tuple[TestStatus, ...]]:
    """With no reference, only what is skipped at the start is known not to need a fix."""
    outcomes = (reference or untouched).outcomes
    names = reference.named(TestStatus.PASSED) if reference else outcomes
    kinds = (TestStatus.SKIPPED, TestStatus.FAILED) if reference else (TestStatus.SKIPPED,)
    return {name: found for name in names if (found := tuple(each for each in outcomes[name] if each in kinds))}


def _passed(snapshot: Snapshot, reference: SuiteRun, untouched: SuiteRun) -> list[str]:
    """The tests that pass with the reference, less those that it brings: another solution need not have them."""
    task, hidden = snapshot.task, task_files(snapshot, "test_patch")
    files = task_files(snapshot, "solution_patch").keys() - hidden.keys()
    definitions = _defined_in(added_lines(task.solution_patch or ""))
    of_the_task = (*hidden.values(), *map(snapshot.tree.read, files))
    definitions -= _defined_in(file.content.decode(errors="replace") for file in of_the_task if file)
    unloaded = {_file_of(task, name) for name in untouched.named(TestStatus.BROKEN)}

    def is_its_own(name: str) -> bool:
        file, last = _file_of(task, name), _LAST_WORD.search(name)
        if file.endswith(".rs"):  # the root of a crate, whose tests may be in any file, or a doc comment's file
            return not last or last[0] in definitions
        if file in files:
            return not (is_test_name(file) and file in unloaded)
        return bool(last and last[0] in definitions and "::" in name and not is_test_name(file))

    return [name for name in reference.named(TestStatus.PASSED) if name in untouched.outcomes or not is_its_own(name)]


def _defined_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _DEFINITION.findall(text)}


def _all_tests(snapshot: Snapshot, untouched: SuiteRun) -> Sequence[str]:
    runners = runners_of(snapshot)
    names, unloaded = untouched.named(TestStatus.PASSED, TestStatus.FAILED), untouched.named(TestStatus.BROKEN)
    named_by_path = any(each.names_start_with_path and each.is_named_by(snapshot) for each in runners)
    if named_by_path and untouched.done.exit_code and not untouched.planted and untouched.source is ResultSource.REPORT:
        # The bug hangs or ends the runner, so that some tests were never reached.
        hidden = [path for path, file in task_files(snapshot, "test_patch").items() if is_test_file(path, file)]
        paths = hidden or sorted(path for path in snapshot.tree.tracked if is_test_name(path))
        unloaded += [posixpath.relpath(path, snapshot.task.workdir or ".") for path in paths]
    for name in unloaded:
        names += [test for runner in runners for test in runner.declared_tests(snapshot, name)] or [name]
    return list(dict.fromkeys(names))


def _always_plants(snapshot: Snapshot, seen: SuiteRun) -> bool:
    """A runner that some script names may never start, so only one in the command itself counts."""
    started = (each for each in runners_of(snapshot) if names_program(snapshot.test_scripts[:1], each.programs))
    return seen.source is ResultSource.REPORT and any(runner.always_plants for runner in started)


def unfit(task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun) -> str | None:
    """Why no verdict on this task could be trusted."""
    return unreadable(task, expected, reference, untouched) or needs_no_work(task, expected, reference, untouched)


def unreadable(task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun) -> str | None:
    """Why its first runs do not show which tests a solution passes."""
    seen = reference or untouched
    if reference and reference.done.timed_out:
        return f"the tests of the reference took over {task.timeout_seconds} seconds. Raise timeout_seconds."
    if seen.breakdown(planted=False) is Breakdown.NOT_BUILT:
        return f"the build fails with the hidden tests{' and the reference' if reference else ''}.\n{seen.error}"
    never_starts = not seen.ran_any and (reference or seen.done.exit_code in NOT_RUNNABLE)
    if never_starts or not expected.names:
        what = "passing test with the reference" if reference else "test"
        return f"`{task.test_command}` reported no {what}.\n{seen.error}".strip()
    if expected.source is ResultSource.CONSOLE and not expected.listed and (task.fail_to_pass or task.pass_to_pass):
        remedy = "Name its runner in test_runner, or have it write JUnit XML and set test_report."
        return f"tests are listed by name, but the command reports none. {remedy}"
    if set(seen.planted) - {TestStatus.FAILED} or (reference and expected.planted and not seen.planted):
        return f"the task's own tests stop early, or let a test pass that must fail.\n{seen.error}"
    if reference:
        skipped = (name for name in expected.may_skip if expected.status(name, reference) is TestStatus.SKIPPED)
        if lost := [name for name in _without(expected.names, skipped) if name not in expected.stands_for]:
            return f"the reference does not pass {len(lost)} of the listed tests, such as {lost[0]}.\n{seen.error}"
    return None


def needs_no_work(
    task: TaskSpec, expected: ExpectedTests, reference: SuiteRun | None, untouched: SuiteRun
) -> str | None:
    if expected.fail_to_pass:
        return None
    remedy = "Add a test to test_patch that fails before the work, or use `track: open_ended`."
    fixed = _without(
        reference.named(TestStatus.PASSED) if reference else untouched.failing, untouched.named(TestStatus.PASSED)
    )
    if task.fail_to_pass is not None and fixed:
        remedy = f"These do fail before it, so list them in fail_to_pass: {some(fixed)}."
    elif reference and reference.failing:
        return f"the reference fixes no test, and these fail with it: {some(reference.failing)}.\n{reference.error}"
    elif reference and reference.neutralised:
        remedy = f"The reference's changes to {some(reference.neutralised)} are tests, so move them to test_patch."
    return f"no test that counts fails before the work, so any edit would pass. {remedy}"
