"""Making one commit into a task: split it, set it up, verify it, and write its prompt."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import TaskSpec
from harness_evaluator.config.task import TaskFlag
from harness_evaluator.errors import SetupError
from harness_evaluator.sandbox import Sandbox
from harness_evaluator.sandbox.cache import digest, locked
from harness_evaluator.sources.library import Library, slug
from harness_evaluator.sources.mining.candidate import Candidate, candidate_of
from harness_evaluator.sources.mining.ecosystems.base import Procedure
from harness_evaluator.sources.mining.edits import files_of
from harness_evaluator.sources.mining.examples import behaviour_of
from harness_evaluator.sources.mining.history import Commit, GitHistory, is_code
from harness_evaluator.sources.mining.message import FixDetails, request
from harness_evaluator.sources.mining.needs import needs_of
from harness_evaluator.sources.mining.procedures import MiningOptions, PackageFolder, procedures
from harness_evaluator.sources.mining.prompt import flags, prompt
from harness_evaluator.sources.mining.split import split
from harness_evaluator.sources.mining.tickets import TicketWriter
from harness_evaluator.sources.mining.verification import Dropped, NoTestPassed, list_tests, run_reference, verify
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.diffs import make_diff
from harness_evaluator.tasks.leaks import without_answer
from harness_evaluator.tasks.snapshot import Snapshot, prepare_snapshot
from harness_evaluator.tasks.trees import Tree, discard
from harness_evaluator.testing.expected import ExpectedTests
from harness_evaluator.testing.runners.base import TestStatus
from harness_evaluator.testing.scoring import score
from harness_evaluator.testing.suite import SuiteRun
from harness_evaluator.wording import some

SETUP_FAILED = "its set-up failed"
CANNOT_BE_TRIED = "it cannot be tried here"
_LEAKS = "an agent could read a copy of its fix"
_UNSTATED = "its tests need more than a prompt can state"
FAILURES_AT_FIRST = 4
FAILURES_IN_A_ROW = 10
"""By then the history is older than the tools at hand."""


@dataclass(slots=True)
class Experience:
    """How a package's commits have fared, so that what cannot work is not tried again and again."""

    has_worked: bool = False
    """Some test has run."""
    failures: int = 0
    """Commits in a row on which no test passed."""
    failed_procedures: Counter[str] = field(default_factory=Counter)

    @property
    def is_hopeless(self) -> bool:
        return self.failures >= (FAILURES_IN_A_ROW if self.has_worked else FAILURES_AT_FIRST)


@dataclass(frozen=True, slots=True)
class TaskMaker:
    sandbox: Sandbox
    history: GitHistory
    library: Library
    options: MiningOptions
    writer: TicketWriter | None = None
    experience: dict[PackageFolder | None, Experience] = field(default_factory=dict)

    def task_id(self, commit: Commit) -> str:
        return f"{slug(self.history.folder.resolve().name.removesuffix('.git'))}-{commit.id[:8]}"

    async def make(self, commit: Commit, *, failed_before: bool) -> TaskSpec:
        """Raises `Dropped`. The trees that it made are large, so they go then.

        To fail again counts for nothing against its package, so that each run of mining gets further.
        """
        trees: list[Tree] = []
        # A revert makes two commits start from the same files.
        async with locked(digest("trial", await in_thread(self.history.tree_of, commit.parents[0]))):
            began = time.time()
            try:
                candidate = await self._candidate(commit, trees)
                snapshot, solved = await self._set_up(candidate, trees, failed_before)
                runs = await verify(self.sandbox, snapshot, solved)
                await self._require_no_answer(snapshot, runs.expected)
                return await self._with_prompt(candidate, list_tests(runs), runs.untouched[0])
            except Exception:
                for tree in trees:
                    await in_thread(discard, tree, began)
                raise

    async def _candidate(self, commit: Commit, trees: list[Tree]) -> Candidate:
        keys = {"id": self.task_id(commit), "name": "", "track": "swe", "task_prompt": "", "date": commit.date}
        keys |= {"repo_url": self.library.path_to(self.history.folder), "repo_commit": commit.parents[0]}
        task = TaskSpec.parse(keys, commit.id).in_library(self.library.folder)
        trees.append(tree := await repositories.export(self.sandbox, task))
        parts = await in_thread(split, self.history, commit, tree)
        if not any(is_code(edit.path) for edit in parts.fix):
            raise Dropped("changes no source code")
        if parts.start:
            task = task.model_copy(update={"start_patch": await in_thread(make_diff, tree, files_of(parts.start))})
            trees.append(tree := await repositories.export(self.sandbox, task))
        return await in_thread(candidate_of, task, tree, commit, parts, self.history, self.options)

    async def _set_up(self, candidate: Candidate, trees: list[Tree], failed_before: bool) -> tuple[Snapshot, SuiteRun]:
        """The first procedure under which some test passes with the reference, and that run."""
        experience = self.experience.setdefault(candidate.package, Experience())
        failures: list[Dropped] = []
        broken_scripts = set()
        for procedure, is_dated in await in_thread(self._procedures, candidate, experience):
            if (script := (procedure.setup_script, procedure.workdir, is_dated)) in broken_scripts:
                continue
            try:
                snapshot = await prepare_snapshot(self.sandbox, _with_procedure(candidate.task, procedure, is_dated))
                trees.append(snapshot.tree)
                solved = await run_reference(self.sandbox, snapshot)
            except SetupError as error:
                broken_scripts.add(script)
                failures.append(Dropped.because_of(error, SETUP_FAILED))
            except NoTestPassed as dropped:
                experience.has_worked |= dropped.some_ran
                failures.append(dropped)
            else:
                experience.has_worked, experience.failures = True, 0
                experience.failed_procedures[procedure.name] = 0
                return snapshot, solved
            experience.failed_procedures[procedure.name] += 1
        experience.failures += not failed_before
        raise next((each for each in failures if isinstance(each, NoTestPassed)), failures[0])

    def _procedures(self, candidate: Candidate, experience: Experience) -> list[tuple[Procedure, bool]]:
        package, options = candidate.package, self.options
        brings_its_tools = options.image or options.test_command
        if package and not brings_its_tools and (remedy := package.ecosystem.missing_tool(candidate.project)):
            raise Dropped(CANNOT_BE_TRIED, remedy)
        if experience.is_hopeless:
            remedy = "Read the errors above, and then give --setup and --test-command, or --image."
            raise Dropped(
                CANNOT_BE_TRIED, f"No test passed in {package or 'the project'}, commit after commit. {remedy}"
            )
        if not (found := list(procedures(package, candidate.project, options))):
            remedy = "Give --test-command, and --setup if something must be installed."
            raise Dropped(CANNOT_BE_TRIED, f"Nothing says how to test {package or 'this kind of project'}. {remedy}")
        return sorted(found, key=lambda each: experience.failed_procedures[each[0].name] >= FAILURES_AT_FIRST)

    async def _require_no_answer(self, snapshot: Snapshot, expected: ExpectedTests) -> None:
        try:
            clean = await without_answer(self.sandbox, snapshot)
        except SetupError as error:
            raise Dropped.because_of(error, _LEAKS) from None
        if clean != snapshot and not (verdict := score(expected, await run_reference(self.sandbox, clean), "")).passed:
            raise Dropped(_LEAKS, f"Its tests need that copy. {verdict.message}")

    async def _with_prompt(self, candidate: Candidate, task: TaskSpec, untouched: SuiteRun) -> TaskSpec:
        tests, fix = candidate.tests, candidate.fix
        details = FixDetails(fix, tests)
        asked = request(candidate.messages, details)
        needed = await in_thread(needs_of, tests, fix, candidate.project.tree)
        task = task.model_copy(update={"name": asked.partition("\n")[0][:100] or task.id})
        if not self.writer:
            failed = set(task.fail_to_pass or ()).intersection(untouched.named(TestStatus.FAILED))
            behaviour = await in_thread(behaviour_of, tests, fix, needed, task.fail_to_pass, failed)
            if behaviour.unstated and not (behaviour.examples or behaviour.titles):
                raise Dropped(_UNSTATED, some(behaviour.unstated))
            keys = {"task_prompt": prompt(asked, behaviour, needed), "flags": tuple(flags(asked, behaviour, details))}
            return _without_tests(task.model_copy(update=keys), behaviour.unstated)
        if not (ticket := await self.writer.ticket(task, "\n\n".join(candidate.messages), needed, details)):
            raise Dropped("the model wrote no ticket that withholds the fix")
        metadata = task.metadata | {"described_by": self.writer.upstream.model.id}
        task = task.model_copy(update={"task_prompt": ticket.prompt, "metadata": metadata})
        return _flagged(task) if ticket.unstated is None else _without_tests(task, ticket.unstated)


def _with_procedure(task: TaskSpec, procedure: Procedure, is_dated: bool) -> TaskSpec:
    keys = {key: getattr(procedure, key) for key in ("setup_script", "test_command", "workdir", "test_runner")}
    keys |= {"env": dict(procedure.env), "date": task.date if is_dated else None}
    if task.test_report:
        keys["test_runner"] = None
    return TaskSpec.parse(task.model_dump(exclude_defaults=True) | keys, task.id).in_library(task.library)


def _without_tests(task: TaskSpec, unstated: Sequence[str]) -> TaskSpec:
    """Those tests no longer count. Where tests have no names, none can be left out."""
    if not unstated or task.fail_to_pass is None:
        return _flagged(task) if unstated else task
    unwanted = set(unstated)
    kept = tuple(name for name in task.fail_to_pass if name not in unwanted)
    if not kept:
        raise Dropped(_UNSTATED, some(unstated))
    metadata = task.metadata | {"left_out": [*task.metadata.get("left_out", ()), *unstated]}
    return task.model_copy(update={"fail_to_pass": kept, "metadata": metadata})


def _flagged(task: TaskSpec) -> TaskSpec:
    return task.model_copy(update={"flags": tuple(dict.fromkeys((*task.flags, TaskFlag.UNSTATED_DETAIL)))})
