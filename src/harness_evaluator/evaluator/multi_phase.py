"""The `multi_phase` track. Each phase is a new conversation in a new box, and hidden tests grade the last diff."""

import asyncio
import time
from dataclasses import replace

from harness_evaluator.agent.agent import Agent, Conversation
from harness_evaluator.config import ModelRole, PhaseInput, PhaseSpec, TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.swe import SweTrack
from harness_evaluator.records import Delay, LostTime, StopReason
from harness_evaluator.scripted import Say, Script, Shell
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.snapshot import Snapshot

FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 60.0
HEADINGS = {
    PhaseInput.DIFF: "The change so far:",
    PhaseInput.OUTPUT: "What the implementer said:",
    PhaseInput.REVIEW_FEEDBACK: "The review:",
}
_SCRIPTED_REVIEW: Script = [Shell("ls"), Say("I found no defects.")]


class MultiPhaseTrack(SweTrack):
    name = TaskTrack.MULTI_PHASE
    keys = SweTrack.keys | {"phases"}

    @property
    def phases(self) -> tuple[PhaseSpec, ...]:
        return self.task.phases

    def check(self) -> None:
        if all(phase.model_role is ModelRole.REVIEW for phase in self.phases):
            raise InputError("phases: a multi_phase task needs an implementation phase. Add one.")
        super().check()

    async def work(self, environment: Snapshot, agent: Agent) -> None:
        inputs: dict[PhaseInput, str] = {}
        for phase in self.phases:
            environment, conversation = await self._run_phase(environment, agent, phase, _prompt(phase, inputs))
            outcome = conversation.outcome
            if outcome.stop_reason is not StopReason.FINISHED or agent.change.too_large:
                return
            if phase.model_role is ModelRole.REVIEW:
                inputs[PhaseInput.REVIEW_FEEDBACK] = outcome.result.final_message
            else:
                inputs |= {PhaseInput.DIFF: agent.change.diff, PhaseInput.OUTPUT: outcome.result.final_message}

    async def _run_phase(
        self, snapshot: Snapshot, agent: Agent, phase: PhaseSpec, prompt: str
    ) -> tuple[Snapshot, Conversation]:
        config, reviews = agent.job.config, phase.model_role is ModelRole.REVIEW
        seconds, script = config.agent_seconds(self.task, phase), _SCRIPTED_REVIEW if reviews else self.script(agent)
        wait = _OutageWait(config.outage_wait_seconds, paid_usd=sum(call.spend_usd for call in agent.calls))
        while True:
            async with agent.open(snapshot, phase.name, phase.model_role) as conversation:
                await self.converse(snapshot, agent, conversation, prompt, seconds, script)
                outcome = conversation.outcome
                if phase is self.phases[0] or not wait.tries_again_after(conversation):
                    conversation.outcomes = [replace(outcome, lost=(*wait.lost, *outcome.lost))]
                    return await self.collect(snapshot, agent, conversation, keeps_edits=not reviews), conversation
                conversation.outcomes = []  # The failed try is not stored as a phase, but its calls count.
            await wait.pause()


def _prompt(phase: PhaseSpec, inputs: dict[PhaseInput, str]) -> str:
    if phase.input is PhaseInput.NONE:
        return phase.task_prompt
    # A diff may hold bytes that are not UTF-8, which no API takes.
    text = inputs.get(phase.input, "").encode(errors="replace").decode()
    return f"{phase.task_prompt}\n\n{HEADINGS[phase.input]}\n\n{text or '(empty)'}"


class _OutageWait:
    """A later phase waits out an outage by itself, so that the phases before it are not paid for again."""

    def __init__(self, patience_seconds: float, paid_usd: float) -> None:
        self.lost: tuple[LostTime, ...] = ()
        self._patience, self._at_stake_usd = patience_seconds, paid_usd
        self._began, self._stopwatch, self._pause = time.time(), Stopwatch(), FIRST_PAUSE_SECONDS

    def tries_again_after(self, conversation: Conversation) -> bool:
        """Not once the tries have cost more than the earlier phases, nor for an address that takes no connection."""
        if not (lease := conversation.lease):
            return False
        self._at_stake_usd -= sum(call.spend_usd for call in lease.calls)
        unanswered = conversation.outcome.stop_reason is StopReason.PROVIDER_OUTAGE and not lease.health.worked
        reached = any(call.status or call.spend_usd for call in lease.calls)
        return unanswered and reached and self._at_stake_usd >= 0 and self._stopwatch.seconds < self._patience

    async def pause(self) -> None:
        await asyncio.sleep(min(self._pause, self._patience - self._stopwatch.seconds))
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        self.lost = (LostTime(Delay.PROVIDER_ERROR, self._began, self._stopwatch.seconds),)
