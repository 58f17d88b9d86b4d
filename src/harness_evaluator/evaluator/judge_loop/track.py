"""The `judge_loop` track. Work and grading alternate, so an attempt comes back graded, with its run folder."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness_evaluator.adapters import AdapterInfo
from harness_evaluator.agent.agent import Agent
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.outcomes import OUTCOMES
from harness_evaluator.agent.preparation import Preparation
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits, RunConfig, TaskSpec, TaskTrack
from harness_evaluator.config.run import LOOP_KEYS
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator.judge_loop import prompts
from harness_evaluator.evaluator.judge_loop.contract import Contract
from harness_evaluator.evaluator.judge_loop.environment import BundleEnvironment, bundle_facts, prepare_bundle
from harness_evaluator.evaluator.judge_loop.judge import Control, Judge
from harness_evaluator.evaluator.judge_loop.rounds import play
from harness_evaluator.evaluator.judge_loop.run_folder import RunFolder
from harness_evaluator.evaluator.judge_loop.state import LoopState
from harness_evaluator.evaluator.track import Track
from harness_evaluator.records import Attempt, Verdict
from harness_evaluator.tasks.bundle import Bundle
from harness_evaluator.tasks.encoding import as_json, members
from harness_evaluator.testing.control import BrokenControlError

_NO_VERDICT_ON_EMPTY = "The judge gives no verdict on an empty submission. It should write `fail`."


class JudgeLoopTrack(Track[BundleEnvironment]):
    name = TaskTrack.JUDGE_LOOP
    keys = frozenset({"repo_url"})
    is_judged = True
    has_rounds = True
    if_untouched_passes = "the judge passes an empty submission, so it would pass any. Make it check the outputs."

    def check(self) -> None:
        Bundle.of(self.task)

    def incompatibility(self, harness: AdapterInfo) -> str | None:
        if harness.runs_commands:
            return None
        return f"{harness.display_name} runs no command unattended, so it cannot submit in a judge loop"

    @property
    def has_reference(self) -> bool:
        return bool(self.task.metadata.get("has_reference"))

    def own_facts(self) -> Mapping[str, object]:
        return bundle_facts(self.task)

    def most_rounds(self, config: RunConfig) -> int:
        return config.judge_loop.max_rounds or int(self.task.metadata["max_rounds"])

    def run_facts(self, config: RunConfig) -> Mapping[str, str]:
        return {"judge_loop": hashlib.sha256(as_json(members(config.judge_loop, *LOOP_KEYS)).encode()).hexdigest()}

    def files(self) -> Mapping[str, Path]:
        assert self.task.repo_path
        return {entry.name: entry for entry in self.task.repo_path.iterdir()}

    def moved_to(self, folder: Path) -> TaskSpec:
        return super().moved_to(folder).model_copy(update={"repo_url": str(folder)})

    def attempt_folder(self, job: Job) -> RunFolder:
        return RunFolder.of(job)

    def begin(self, agent: Agent) -> None:
        self._state = LoopState(agent)
        self._state.folder.create()

    async def prepare(self, prepared: Preparation, image: str | None) -> BundleEnvironment:
        return await prepare_bundle(prepared.sandbox, self.task, image, prepared.on_progress)

    async def require_gradable(self, prepared: Preparation, environment: BundleEnvironment, job: Job) -> None:
        Contract.of(environment)

    async def work(self, environment: BundleEnvironment, agent: Agent) -> Verdict | None:
        state, judge = self._state, Judge(agent.prepared.sandbox, environment, agent.job.limits)
        control = JudgeControl(agent.prepared, judge, state)
        await control.before_paying()
        await in_thread(state.folder.add_public, environment)
        prompt = prompts.first_prompt(environment, state.max_rounds, state.timeout_seconds)
        sampling = state.settings.sampling(agent.adapter)
        state.start(environment, prompt)
        try:
            await play(agent, judge, state, prompt, sampling)
            if OUTCOMES[state.stop_reason].graded and not state.passed and await agent.inputs.check():
                await control.confirm()
        except SilentJudgeError as error:
            if await agent.inputs.check():  # no harness can pass, so none should pay to try
                agent.prepared.once.fail(self._environment_key(agent.job.image), error)
            raise
        finally:
            state.note_timeout()
            agent.grading_seconds = state.judge_seconds
        return state.verdict() if OUTCOMES[state.stop_reason].graded else None

    def end(self, attempt: Attempt) -> None:
        with suppress(OSError):  # the attempt says what is wrong with the folder
            self._state.finish(attempt)

    async def control(self, prepared: Preparation, environment: BundleEnvironment, *, solved: bool) -> Verdict:
        judge = Judge(prepared.sandbox, environment, Limits())
        found = await judge.control(environment.bundle.manifest.timeout_seconds, solved=solved)
        status = found.judgement.status
        # An empty submission breaks the contract, and the judge must still refuse it by itself.
        passed = found.passed if solved else status == "pass"
        why = [issue.message for issue in found.validation.issues[:3]] or prompts.judgement_lines(found.judgement)
        caveats = (_NO_VERDICT_ON_EMPTY,) if status == "error" and not solved else ()
        return Verdict(passed, float(passed), status, "; ".join(why), test_output=found.output, caveats=caveats)


class SilentJudgeError(SetupError):
    """The judge gives no verdict on the reference either, so no harness can pass."""


@dataclass(slots=True)
class JudgeControl:
    """Tells whether a missing verdict is the agent's fault, by judging the reference or an empty submission."""

    prepared: Preparation
    judge: Judge
    state: LoopState

    async def before_paying(self) -> None:
        """A loop cannot be kept for later. So once a control has been broken, no loop starts until one is sound."""
        if self.state.task_id in self.prepared.broken_controls:
            await self._require_verdict()
            self.prepared.broken_controls.discard(self.state.task_id)

    async def confirm(self) -> None:
        """Raises unless each round with no verdict is shown to be the submission's doing, or gets one now."""
        judgements = self.state.judgements
        unanswered = [number for number, found in enumerate(judgements, 1) if found.status == "error"]
        if self.state.passed or not unanswered:
            return
        self._require_sound(await self._run())
        for number in unanswered:
            if not self.state.passed:
                await self._judge_again(number)
        if not self.state.passed and any(found.status == "error" for found in judgements):
            await self._require_verdict()  # A load may have begun after the first control.

    async def _require_verdict(self) -> None:
        control = await self._run()
        if control.judgement.status == "error" and (control.is_reference or control.judgement.limit):
            raise self._broken(control)

    async def _run(self) -> Control:
        """The judge gets the whole loop's time: that an agent left it too little is the agent's doing."""
        return await self.judge.control(self.state.timeout_seconds, solved=True)

    def _require_sound(self, control: Control) -> None:
        judgements, is_silent = self.state.judgements, control.judgement.status == "error"
        if is_silent and control.judgement.limit:
            raise self._broken(control)
        never_answered = all(found.status == "error" and not found.timed_out for found in judgements)
        if never_answered and (not control.passed if control.is_reference else is_silent):
            self.state.judge_broken = True
            said = judgements[-1].output.strip()[-1000:]
            kind = SilentJudgeError if control.is_reference and is_silent else SetupError
            raise kind(f"task {self.state.task_id}: its judge gave no verdict in any round.\n{said}".strip())
        if is_silent and control.is_reference:  # A judge may give no verdict on an empty submission by design.
            raise self._broken(control)

    def _broken(self, control: Control) -> BrokenControlError:
        self.prepared.broken_controls.add(self.state.task_id)
        became, output = control.judgement.limit or "gave no verdict", control.judgement.output
        return BrokenControlError(
            self.state.task_id, became, has_reference=control.is_reference, output=output, what="judge"
        )

    async def _judge_again(self, number: int) -> None:
        """Whatever broke the judge may have passed before the control ran."""
        state, folder = self.state, self.state.folder
        seconds = state.judgements[number - 1].seconds_allowed
        again = await self.judge.run(folder.submission(number), folder.private, number, seconds)
        if again.status == "error":
            return
        if again.status == "fail" and number < state.max_rounds:
            raise SandboxError(
                f"task {self.state.task_id}: the judge gave no verdict in round {number}, and gives one now, so the "
                "agent went without its feedback. Try again when the machine is less busy."
            )
        del state.judgements[number - 1 :]
        state.add(again)
