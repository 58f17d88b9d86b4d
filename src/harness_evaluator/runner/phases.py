"""A harness at work on a repository: one phase, or a task's several in turn."""

from dataclasses import dataclass, field, replace
from functools import partial

from harness_evaluator.adapters import BaseAdapter, Session, Toolchain, create_adapter
from harness_evaluator.config import ModelRole, Network, PhaseInput, PhaseSpec, RunConfig, TaskSpec, TaskTrack
from harness_evaluator.gateway import Budget
from harness_evaluator.records import WORK_PHASE, StopReason
from harness_evaluator.runner.instructions import rewrite
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import OUTCOMES
from harness_evaluator.runner.phase_wait import PhaseWait
from harness_evaluator.runner.site import Worker
from harness_evaluator.runner.supplies import Supplies
from harness_evaluator.runner.turn import take_turn
from harness_evaluator.runner.work import Work
from harness_evaluator.sandbox import Box, BoxSpec
from harness_evaluator.scripted import Say, Script, Shell, solve
from harness_evaluator.tasks.changes import apply, collect
from harness_evaluator.tasks.left_out import few_names
from harness_evaluator.tasks.snapshot import Snapshot

HEADINGS = {
    PhaseInput.DIFF: "The change so far:",
    PhaseInput.OUTPUT: "What the implementer said:",
    PhaseInput.REVIEW_FEEDBACK: "The review:",
}


def phases_of(task: TaskSpec, config: RunConfig) -> list[PhaseSpec]:
    """Each with the time that the agent gets in this run."""
    if task.track is TaskTrack.MULTI_PHASE:
        return [
            phase.model_copy(update={"timeout_seconds": config.agent_seconds(task, phase)}) for phase in task.phases
        ]
    return [PhaseSpec(name=WORK_PHASE, task_prompt=task.task_prompt, timeout_seconds=config.agent_seconds(task))]


@dataclass(slots=True)
class Phases:
    """Each phase is a new conversation in a new box, so only the diff and a final message pass between them."""

    site: Worker
    job: Job
    snapshot: Snapshot
    toolchain: Toolchain
    work: Work
    supplies: Supplies
    _inputs: dict[PhaseInput, str] = field(default_factory=dict)

    async def run(self) -> None:
        budget = Budget(self.job.config.cell_budget_usd)
        for phase in phases_of(self.job.task, self.job.config):
            wait = PhaseWait(self.job.config.outage_wait_seconds, sum(call.spend_usd for call in self.work.calls))
            while not await self._run_phase(phase, budget, wait if self.work.phases else None):
                await wait.pause()
            last = self.work.phases[-1]
            if last.stop_reason is not StopReason.FINISHED or self.work.change.too_large:
                break
            if phase.model_role is ModelRole.REVIEW:
                self._inputs[PhaseInput.REVIEW_FEEDBACK] = last.final_message
            else:
                self._inputs |= {PhaseInput.DIFF: self.work.change.diff, PhaseInput.OUTPUT: last.final_message}

    async def _run_phase(self, phase: PhaseSpec, budget: Budget, wait: PhaseWait | None) -> bool:
        """False if it is to be started again."""
        job, reviews = self.job, phase.model_role is ModelRole.REVIEW
        upstream = job.reviewer if reviews else job.implementer
        adapter = create_adapter(job.harness, upstream.model)
        async with self.site.sandbox.open(self._box_spec(adapter)) as box:
            own_files = await self._furnish(box, adapter)
            access = self.site.lease(job, phase.name, upstream, self._script(reviews), budget)
            async with self.site.attach(adapter, self._session(box), access) as lease:
                turn = await take_turn(adapter, lease, self._prompt(phase), phase.timeout_seconds)
            if wait and lease and wait.goes_on_after(turn, lease):
                self.work.calls += lease.calls
                return False
            turn = replace(turn, lost=(*wait.lost, *turn.lost)) if wait else turn
            try:
                if OUTCOMES[turn.stop_reason].graded or turn.in_doubt:
                    await self._replace_if_damaged()
                    if not reviews:
                        await self._collect(box, exclude=[*own_files, *adapter.placed])
                turn = turn.given_work(self.work.change.is_work)
            finally:  # its calls and output are kept even if the box fails now
                self.work.add(phase.name, upstream.model.name, turn, lease.calls if lease else [])
        return True

    async def _replace_if_damaged(self) -> None:
        """The work may pass all the same, and it takes a whole snapshot to collect it."""
        job, prepared = self.job, self.site.prepared
        if self.supplies.is_paid and not await self.supplies.check():
            self.snapshot = await self.supplies.take(partial(prepared.snapshot, job.task, job.image))
            self.toolchain = await self.supplies.take(partial(prepared.toolchain, job, self.snapshot.image))

    async def _collect(self, box: Box, exclude: list[str]) -> None:
        """What an earlier phase left out never reached this box, so its name is carried over."""
        change = await collect(box, self.snapshot, exclude)
        self.work.change = replace(change, left_out=few_names([*self.work.change.left_out, *change.left_out]))

    def _box_spec(self, adapter: BaseAdapter) -> BoxSpec:
        return BoxSpec(
            image=self.snapshot.image,
            mounts=(*self.snapshot.mounts, *self.toolchain.mounts),
            ports=self.site.ports(adapter),
            network=self.job.config.network is Network.OPEN,
            limits=self.job.limits,
        )

    async def _furnish(self, box: Box, adapter: BaseAdapter) -> list[str]:
        """Bring the repository to where the last phase left it. Gives the files that the agent did not change."""
        if self.work.change.diff:
            await apply(box, self.snapshot, self.work.change.diff)
        if not adapter.info.calls_model:
            return []
        files = rewrite(await self.site.prepared.instructions(self.snapshot), self.job.config.instructions)
        if files:
            await box.write({f"{self.snapshot.cwd}/{path}": file for path, file in files.items()})
        return list(files)

    def _session(self, box: Box) -> Session:
        return Session(
            box,
            self.toolchain,
            self.snapshot.cwd,
            env=self.snapshot.env(box),
            path=self.snapshot.programs,
            network_open=self.job.config.network is Network.OPEN,
            task=self.job.task,
            apply=partial(self._apply_once, box),
        )

    async def _apply_once(self, box: Box, diff: str) -> None:
        """`oracle` offers the reference in every phase."""
        if not self.work.change.diff:
            await apply(box, self.snapshot, diff)

    def _prompt(self, phase: PhaseSpec) -> str:
        if phase.input is PhaseInput.NONE:
            return phase.task_prompt
        # A diff may hold bytes that are not UTF-8, which no API takes.
        text = self._inputs.get(phase.input, "").encode(errors="replace").decode()
        return f"{phase.task_prompt}\n\n{HEADINGS[phase.input]}\n\n{text or '(empty)'}"

    def _script(self, reviews: bool) -> Script:
        task = self.job.task
        if reviews:
            return [Shell("ls"), Say("I found no defects.")]
        if task.solution_patch and not self.work.change.diff:
            return solve(task.solution_patch, task.test_command)
        return [Shell(task.test_command or "ls"), Say("I have no change to make.")]
