"""A judge that gives no verdict says nothing of the harness, unless it can give one on work whose worth is known."""

from dataclasses import dataclass

from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator.bundles.control import Control, judge_commands, judge_reference
from harness_evaluator.evaluator.bundles.judge import run_judge
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.loop.folder import RunFolder
from harness_evaluator.runner.loop.history import LoopState
from harness_evaluator.runner.preparation import Preparation
from harness_evaluator.tasks.bundles.stage import BundleEnvironment
from harness_evaluator.testing.control import BrokenControlError


class MuteJudgeError(SetupError):
    """The judge gives no verdict on the reference either, so no harness can pass."""


@dataclass(slots=True)
class JudgeControl:
    prepared: Preparation
    job: Job
    stage: BundleEnvironment
    folder: RunFolder
    history: LoopState

    async def before_paying(self) -> None:
        """A loop cannot be kept for later. So once a control has been broken, no loop starts until one is sound."""
        if self.job.task.id in self.prepared.in_doubt:
            await self._require_verdict()
            self.prepared.in_doubt.discard(self.job.task.id)

    async def confirm(self) -> None:
        """Raises unless each round with no verdict is shown to be the submission's doing, or gets one now."""
        judgements = self.history.judgements
        unanswered = [number for number, found in enumerate(judgements, 1) if found.status == "error"]
        if self.history.passed or not unanswered:
            return
        self._require_sound(*await self._run())
        for number in unanswered:
            if not self.history.passed:
                await self._judge_again(number)
        if not self.history.passed and any(found.status == "error" for found in judgements):
            await self._require_verdict()  # A load may have begun after the first control.

    async def _require_verdict(self) -> None:
        control, has_reference = await self._run()
        if control.judgement.status == "error" and (has_reference or control.judgement.limit):
            raise self._broken(control, has_reference)

    async def _run(self) -> tuple[Control, bool]:
        """The judge gets the whole loop's time: that an agent left it too little is the agent's doing."""
        sandbox, limits, seconds = self.prepared.sandbox, self.job.limits, self.history.timeout_seconds
        if control := await judge_reference(sandbox, self.stage, limits, seconds):
            return control, True
        return await judge_commands(sandbox, self.stage, [], limits, seconds), False

    def _require_sound(self, control: Control, has_reference: bool) -> None:
        judgements, is_mute = self.history.judgements, control.judgement.status == "error"
        if is_mute and control.judgement.limit:
            raise self._broken(control, has_reference)
        never_answered = all(found.status == "error" and not found.timed_out for found in judgements)
        if never_answered and (not control.passed if has_reference else is_mute):
            self.history.judge_broken = True
            said = judgements[-1].output.strip()[-1000:]
            kind = MuteJudgeError if has_reference and is_mute else SetupError
            raise kind(f"task {self.job.task.id}: its judge gave no verdict in any round.\n{said}".strip())
        if is_mute and has_reference:  # With none, a judge may give no verdict on an empty submission by design.
            raise self._broken(control, has_reference)

    def _broken(self, control: Control, has_reference: bool) -> BrokenControlError:
        self.prepared.in_doubt.add(self.job.task.id)
        became = control.judgement.limit or "gave no verdict"
        output = control.judgement.output
        return BrokenControlError(self.job.task.id, became, has_reference=has_reference, output=output, what="judge")

    async def _judge_again(self, number: int) -> None:
        """Whatever broke the judge may have passed before the control ran."""
        history, folder = self.history, self.folder
        submission, seconds = folder.submission(number), history.judgements[number - 1].seconds_allowed
        sandbox, limits = self.prepared.sandbox, self.job.limits
        again = await run_judge(sandbox, self.stage, submission, folder.private, number, seconds, limits)
        if again.status == "error":
            return
        if again.status == "fail" and number < history.max_rounds:
            raise SandboxError(
                f"task {self.job.task.id}: the judge gave no verdict in round {number}, and gives one now, so the "
                "agent went without its feedback. Try again when the machine is less busy."
            )
        history.judge_seconds -= sum(found.seconds for found in history.judgements[number - 1 :])
        del history.judgements[number - 1 :]
        history.add(again, again.seconds)
