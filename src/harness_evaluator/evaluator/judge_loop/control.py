"""Judging the reference, or an empty submission, to tell whether a missing verdict is the agent's fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from harness_evaluator.agent.job import Job
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator.judge_loop.contract import Contract, ContractCheck, copy_out
from harness_evaluator.evaluator.judge_loop.environment import (
    OUTPUTS,
    RUN_FOLDER,
    BundleEnvironment,
    reference_commands,
)
from harness_evaluator.evaluator.judge_loop.judge import Judgement, run_judge
from harness_evaluator.evaluator.judge_loop.run_folder import RunFolder
from harness_evaluator.evaluator.judge_loop.state import LoopState
from harness_evaluator.sandbox import BoxSpec, Command, Sandbox
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.testing.control import BrokenControlError, unpaused


@dataclass(frozen=True, slots=True)
class Control:
    validation: ContractCheck
    judgement: Judgement
    output: str
    """What the work and the judge printed."""

    @property
    def passed(self) -> bool:
        return self.validation.ok and self.judgement.status == "pass"


async def judge_reference(
    sandbox: Sandbox, environment: BundleEnvironment, limits: Limits | None = None, seconds: float | None = None
) -> Control | None:
    """None if the bundle has no reference."""
    commands = reference_commands(environment.bundle, f"public/{environment.runtime.python}")
    return await judge_commands(sandbox, environment, commands, limits, seconds) if commands else None


async def judge_commands(
    sandbox: Sandbox,
    environment: BundleEnvironment,
    commands: Sequence[str],
    limits: Limits | None = None,
    seconds: float | None = None,
) -> Control:
    """`limits` and `seconds` are the judge's. By default it has no limit but the bundle's time."""
    judge_seconds = seconds or environment.bundle.manifest.timeout_seconds
    run = partial(_run_once, sandbox, environment, commands, limits or Limits(), judge_seconds)
    return await unpaused(run, lambda control: control.passed)


async def _run_once(
    sandbox: Sandbox, environment: BundleEnvironment, commands: Sequence[str], limits: Limits, judge_seconds: float
) -> Control:
    seconds, script = environment.bundle.manifest.timeout_seconds, "\n".join(commands).encode()
    async with scratch("harness-evaluator-control-") as folder:
        async with sandbox.open(BoxSpec(environment.image, environment.mounts)) as box:
            done = await box.run(
                Command(["sh", "-e"], RUN_FOLDER, environment.env(box), environment.programs, script, seconds)
            )
            copied = await copy_out(box, OUTPUTS, folder / "outputs")
        validation = await in_thread(Contract.of(environment).check, folder / "outputs", copied, (), RUN_FOLDER)
        judgement = await run_judge(
            sandbox, environment, folder / "outputs", folder / "private", 1, judge_seconds, limits
        )
    return Control(validation, judgement, done.stdout + done.stderr + judgement.output)


class SilentJudgeError(SetupError):
    """The judge gives no verdict on the reference either, so no harness can pass."""


@dataclass(slots=True)
class JudgeControl:
    prepared: Preparation
    job: Job
    environment: BundleEnvironment
    folder: RunFolder
    state: LoopState

    async def before_paying(self) -> None:
        """A loop cannot be kept for later. So once a control has been broken, no loop starts until one is sound."""
        if self.job.task.id in self.prepared.broken_controls:
            await self._require_verdict()
            self.prepared.broken_controls.discard(self.job.task.id)

    async def confirm(self) -> None:
        """Raises unless each round with no verdict is shown to be the submission's doing, or gets one now."""
        judgements = self.state.judgements
        unanswered = [number for number, found in enumerate(judgements, 1) if found.status == "error"]
        if self.state.passed or not unanswered:
            return
        self._require_sound(*await self._run())
        for number in unanswered:
            if not self.state.passed:
                await self._judge_again(number)
        if not self.state.passed and any(found.status == "error" for found in judgements):
            await self._require_verdict()  # A load may have begun after the first control.

    async def _require_verdict(self) -> None:
        control, has_reference = await self._run()
        if control.judgement.status == "error" and (has_reference or control.judgement.limit):
            raise self._broken(control, has_reference)

    async def _run(self) -> tuple[Control, bool]:
        """The judge gets the whole loop's time: that an agent left it too little is the agent's doing."""
        sandbox, limits, seconds = self.prepared.sandbox, self.job.limits, self.state.timeout_seconds
        if control := await judge_reference(sandbox, self.environment, limits, seconds):
            return control, True
        return await judge_commands(sandbox, self.environment, [], limits, seconds), False

    def _require_sound(self, control: Control, has_reference: bool) -> None:
        judgements, is_silent = self.state.judgements, control.judgement.status == "error"
        if is_silent and control.judgement.limit:
            raise self._broken(control, has_reference)
        never_answered = all(found.status == "error" and not found.timed_out for found in judgements)
        if never_answered and (not control.passed if has_reference else is_silent):
            self.state.judge_broken = True
            said = judgements[-1].output.strip()[-1000:]
            kind = SilentJudgeError if has_reference and is_silent else SetupError
            raise kind(f"task {self.job.task.id}: its judge gave no verdict in any round.\n{said}".strip())
        if is_silent and has_reference:  # With none, a judge may give no verdict on an empty submission by design.
            raise self._broken(control, has_reference)

    def _broken(self, control: Control, has_reference: bool) -> BrokenControlError:
        self.prepared.broken_controls.add(self.job.task.id)
        became = control.judgement.limit or "gave no verdict"
        output = control.judgement.output
        return BrokenControlError(self.job.task.id, became, has_reference=has_reference, output=output, what="judge")

    async def _judge_again(self, number: int) -> None:
        """Whatever broke the judge may have passed before the control ran."""
        state, folder = self.state, self.folder
        submission, seconds = folder.submission(number), state.judgements[number - 1].seconds_allowed
        sandbox, limits = self.prepared.sandbox, self.job.limits
        again = await run_judge(sandbox, self.environment, submission, folder.private, number, seconds, limits)
        if again.status == "error":
            return
        if again.status == "fail" and number < state.max_rounds:
            raise SandboxError(
                f"task {self.job.task.id}: the judge gave no verdict in round {number}, and gives one now, so the "
                "agent went without its feedback. Try again when the machine is less busy."
            )
        state.judge_seconds -= sum(found.seconds for found in state.judgements[number - 1 :])
        del state.judgements[number - 1 :]
        state.add(again, again.seconds)
