"""The loop itself: a turn, one reminder at most, the judge, and its feedback."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness_evaluator.adapters import BaseAdapter
from harness_evaluator.evaluator.bundles.records import Judgement
from harness_evaluator.gateway import ModelLease
from harness_evaluator.records import StopReason
from harness_evaluator.runner.loop import prompts
from harness_evaluator.runner.loop.desk import SubmissionHandler
from harness_evaluator.runner.loop.history import LoopState
from harness_evaluator.runner.outcomes import OUTCOMES
from harness_evaluator.runner.turn import take_turn
from harness_evaluator.store.totals import usage_of
from harness_evaluator.tasks.bundles.stage import RUN_FOLDER

MAX_PLAN_BYTES = 2**24


@dataclass(slots=True)
class Rounds:
    adapter: BaseAdapter
    lease: ModelLease | None
    desk: SubmissionHandler
    judge: Callable[[int, float], Awaitable[Judgement]]
    """Takes the round, and the seconds that it may use."""
    history: LoopState

    async def run(self, prompt: str) -> None:
        history, trajectory = self.history, self.history.trajectory
        for number in range(1, history.max_rounds + 1):
            trajectory.round, self.desk.accepted = number, None
            if self.lease:
                self.lease.limit_turns(history.settings.asked.max_turns_per_round)
            await self._turn(prompt)
            if not self.desk.accepted and self._may_go_on():
                await self._recover()
            if not (self.desk.accepted and OUTCOMES[history.stop_reason].graded and history.seconds_left > 0):
                return
            judgement = await self._judge(number)
            if judgement.status == "pass" or not self._may_go_on():
                return
            prompt = prompts.next_round(judgement, number, history.max_rounds)

    def _may_go_on(self) -> bool:
        reason = self.history.stop_reason
        return OUTCOMES[reason].graded and reason is not StopReason.CELL_BUDGET and self.history.seconds_left > 0

    async def _turn(self, prompt: str) -> None:
        history, trajectory, calls = self.history, self.history.trajectory, self.lease.calls if self.lease else []
        earlier = len(calls)
        trajectory.event("turn_started")
        trajectory.raw("prompt", text=prompt)
        turn = await take_turn(self.adapter, self.lease, prompt, history.seconds_left)
        worked = any(not before.in_doubt for before in history.turns)
        history.turns.append(turn)
        await self.desk.settle()
        if self.desk.attempts or len(history.turns) > 1:  # a first turn in doubt still gets its reminder
            history.turns[-1] = turn = turn.given_work(worked or bool(self.desk.attempts))
        result, failed = turn.result, turn.stop_reason is not StopReason.FINISHED
        trajectory.raw("harness_output", exit_code=result.exit_code, stdout=result.stdout, stderr=result.stderr)
        trajectory.event("turn_ended", stop_reason=turn.stop_reason)
        trajectory.record(
            "agent_result",
            subtype="error" if failed else "success",
            stop_reason=turn.stop_reason,
            duration_ms=round(turn.seconds * 1000),
            duration_api_ms=round(sum(call.latency_ms or 0 for call in calls[earlier:])),
            is_error=failed,
            usage=usage_of(calls[earlier:]) if self.lease else None,
            errors=[turn.message] * failed,
        )

    async def _recover(self) -> None:
        trajectory = self.history.trajectory
        if self.lease and self.lease.turns_left == 0:
            self.lease.limit_turns(1)  # enough to submit what there is
        trajectory.record("recovery_started", message=prompts.RECOVERY)
        await self._turn(prompts.RECOVERY)
        trajectory.record("recovery_finished", finalized=bool(self.desk.accepted), summary=self.desk.accepted)

    async def _judge(self, number: int) -> Judgement:
        history, trajectory = self.history, self.history.trajectory
        plans = {"missing_current_plan": "plan.md", "missing_round_plan": f"plans/round_{number:02}.md"}
        for code, name in plans.items():
            if await self.desk.box.read(f"{RUN_FOLDER}/workspace/{name}", MAX_PLAN_BYTES) is None:
                trajectory.warn(code, f"There is no workspace/{name}.", path=f"workspace/{name}")
        trajectory.event("judge_started")
        judgement = await self.judge(number, history.seconds_left)
        history.add(judgement, judgement.seconds)
        return judgement
