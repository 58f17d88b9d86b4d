"""What a harness's work adds up to, as it goes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness_evaluator.adapters import AdapterInfo
from harness_evaluator.config import Network, ObservabilityTier, Provider
from harness_evaluator.config.entries import PROVIDER_APIS
from harness_evaluator.gateway import compare_self_report
from harness_evaluator.records import Attempt, Call, Conditions, Delay, Phase
from harness_evaluator.runner.turn import PromptOutcome
from harness_evaluator.store.totals import is_partial
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.changes import Change
from harness_evaluator.wire import Usage


@dataclass(slots=True)
class Work:
    change: Change = field(default_factory=lambda: Change(""))
    phases: list[Phase] = field(default_factory=list)
    turns: list[PromptOutcome] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    def add(self, phase: str, model: str, turn: PromptOutcome, calls: Sequence[Call]) -> None:
        ending = (turn.result.exit_code, turn.result.final_message, turn.message)
        self.phases.append(Phase(phase, model, turn.stop_reason, turn.seconds, *ending, turn.prompt, turn.lost))
        self.turns.append(turn)
        self.calls += calls

    def onto(self, attempt: Attempt, harness: AdapterInfo) -> Attempt:
        """The attempt, with all that is known of this work."""
        attempt = replace(
            attempt,
            diff=self.change.diff,
            diff_too_large=self.change.too_large,
            left_out=self.change.left_out,
            phases=tuple(self.phases),
            stdout="\n".join(turn.result.stdout for turn in self.turns if turn.result.stdout),
            stderr="\n".join(turn.result.stderr for turn in self.turns if turn.result.stderr),
        )
        if not (harness.calls_model and self.turns):
            return attempt
        attempt = replace(attempt, conditions=self._as_spoken(attempt.conditions))
        reports = [turn.result.usage for turn in self.turns]
        self_report = None if None in reports else sum(filter(None, reports), Usage())
        return replace(
            attempt,
            observability_tier=self._tier(harness, attempt.conditions.network == Network.OPEN),
            reconciliation=compare_self_report(self.calls, self_report, harness.tolerance_pct),
        )

    def _as_spoken(self, planned: Conditions) -> Conditions:
        """A team's own command is offered every API of the endpoint, and only its calls tell which it took."""
        made = [call for call in self.calls if call.usage]
        if not made or any(call.api == planned.api for call in made):
            return planned
        api, native = made[0].api, PROVIDER_APIS[Provider(made[0].provider)]
        return replace(planned, api=api, translated=api not in native)

    def _tier(self, harness: AdapterInfo, network_open: bool) -> ObservabilityTier:
        if network_open and not self.calls:
            return ObservabilityTier.MINIMAL  # it may have gone round the gateway
        if network_open or is_partial(self.calls):
            return ObservabilityTier.PARTIAL
        return harness.observability_tier


def setup_seconds(attempt: Attempt, stopwatch: Stopwatch) -> float:
    """What is left of the whole attempt's time. The stopwatch has already left out every suspension."""
    waited = sum(stretch.seconds for stretch in attempt.lost if stretch.cause is not Delay.SUSPENDED)
    return max(stopwatch.seconds - attempt.harness_seconds - waited - attempt.grading_seconds, 0.0)
