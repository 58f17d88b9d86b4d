"""How an attempt's calls have gone: whether the provider is to blame for its end, and what time was lost."""

from bisect import bisect_right
from dataclasses import dataclass

from harness_evaluator.gateway.provider_errors import Diagnosis
from harness_evaluator.gateway.timing import Stretch, Timing
from harness_evaluator.store.call_records import Call, Fault
from harness_evaluator.store.records import Delay, StopReason
from harness_evaluator.suspension import now

Stop = tuple[StopReason, str]

ANSWERS_TO_RECOVER = 2
"""After an overflow: the summary, and then one answer to the shorter conversation."""
RETRY_SECONDS = 120
"""How long after a failed call the harness is taken to be waiting, until its next call shows that it was."""
LONGEST_STREAK_SECONDS = 900
PAID_FAILURES = 3
SILENT_SECONDS = 1.0

_STOP_REASONS = {
    Fault.PASSING: StopReason.PROVIDER_OUTAGE,
    Fault.KEY_REJECTED: StopReason.KEY_REJECTED,
    Fault.ACCOUNT_STOPPED: StopReason.ACCOUNT_STOPPED,
    Fault.CONTEXT_OVERFLOW: StopReason.CONTEXT_OVERFLOW,
    Fault.MALFORMED: StopReason.MODEL_REJECTED,
    Fault.UNKNOWN: StopReason.MODEL_REJECTED,
}


def stop_for(call: Call, diagnosis: Diagnosis, reply: bytes) -> Stop:
    status = f"status {call.status}: " if (call.status or 0) >= 300 else ""
    detail = call.error or reply[:200].decode(errors="replace").strip() or "The reply ended early."
    said = f"{call.request_model or call.provider}: {status}{detail} {diagnosis.advice}"
    return _STOP_REASONS[diagnosis.fault], said.strip()


@dataclass(slots=True, eq=False)
class _Watched:
    call: Call
    timing: Timing
    to_own_model: bool
    does_the_work: bool
    """The harness waits for it, as it does not for a title."""
    stop: Stop | None = None

    @property
    def fault(self) -> Stop | None:
        if self.timing.ended and not self.timing.sent and not self.timing.refused:
            return StopReason.RUN_BUDGET, "The harness gave up on a call that waited for the budget."
        if self.timing.failed and not self.stop:
            return StopReason.PROVIDER_OUTAGE, f"{self.call.request_model or self.call.provider}: It fell silent."
        return self.stop


class Health:
    def __init__(self) -> None:
        self.worked = False
        """The attempt's own model has answered."""
        self._calls: dict[str, _Watched] = {}
        self._conversation_bytes = 0
        """Of the latest request that declared tools."""
        self._overflow: Stop | None = None
        self._answers_since_overflow = 0
        self._answered_usd = 0.0
        self._streak: list[_Watched] = []
        """The calls that the provider has failed since its last answer."""

    def began(self, call: Call, timing: Timing, request_bytes: int, *, to_own_model: bool, has_tools: bool) -> None:
        if has_tools and not self._conversation_bytes:
            for earlier in self._calls.values():
                earlier.does_the_work = False
        self._conversation_bytes = request_bytes if has_tools else self._conversation_bytes
        # With no tools, it is the work of a harness that declares none, or a summary of the conversation.
        does_the_work = has_tools or (to_own_model and request_bytes >= self._conversation_bytes / 2)
        self._calls[call.id] = _Watched(call, timing, to_own_model, does_the_work)

    def ended(self, call: Call, stop: Stop | None) -> None:
        if not (watched := self._calls.get(call.id)):
            return
        # Until the model has answered once, nothing that the agent did can be the cause.
        watched.stop = None if call.fault is Fault.MALFORMED and self.worked else stop
        answered = not call.fault and call.status == 200
        self._answered_usd += call.spend_usd if answered else 0.0
        if watched.does_the_work:
            self._streak = [*self._streak, watched] if call.fault is Fault.PASSING else []
        if not watched.to_own_model:
            return
        self.worked |= answered
        self._answers_since_overflow += answered
        if call.fault is Fault.CONTEXT_OVERFLOW:
            self._overflow, self._answers_since_overflow = stop, 0

    def fault(self, *, says_finished: bool = False) -> Stop | None:
        """What went wrong with the last call of the work, or else with the last one to the attempt's own model."""
        calls = [each for each in reversed(self._calls.values()) if not each.timing.refused]
        work = next((each for each in calls if each.does_the_work), None)
        if work and work.fault and not (says_finished and work.fault[0] is StopReason.CONTEXT_OVERFLOW):
            return work.fault
        own = next((each for each in calls if each.to_own_model), None)
        return own.fault if own and not says_finished else None

    def overflow(self) -> Stop | None:
        """An overflow of the context that the harness has not got past, though its call for a summary went well."""
        return self._overflow if self._answers_since_overflow < ANSWERS_TO_RECOVER else None

    def retries_are_in_vain(self) -> bool:
        """They have gone on for too long, or have cost more than starting again would."""
        if not self._streak:
            return False
        drawn = sum(each.call.spend_usd for each in self._streak)
        too_costly = len(self._streak) >= PAID_FAILURES and drawn > self._answered_usd
        return too_costly or now() - self._streak[0].timing.asked > LONGEST_STREAK_SECONDS

    def may_have_stalled(self) -> bool:
        """Whether a call in flight has had a silence. Only its usage can tell whether the model was at work."""
        in_flight = (each.timing for each in self._calls.values() if each.does_the_work and not each.timing.ended)
        return any(timing.silences or timing.silent_seconds > SILENT_SECONDS for timing in in_flight)

    def delays(self) -> dict[Delay, list[Stretch]]:
        """What has held calls up so far. These may overlap each other, and `progress`."""
        present, every = now(), [each.timing for each in self._calls.values()]
        work = [each.timing for each in self._calls.values() if each.does_the_work]
        starts = [timing.asked for timing in work]
        failures = [(timing.asked, timing.ended) for timing in work if timing.failed and timing.ended]

        def until_retried(ended: float) -> float:
            following = bisect_right(starts, ended)
            return starts[following] if following < len(starts) else min(present, ended + RETRY_SECONDS)

        return {
            Delay.BUDGET: [(timing.asked, timing.sent or timing.ended or present) for timing in every],
            Delay.PROVIDER_ERROR: [(asked, until_retried(ended)) for asked, ended in failures],
            Delay.STALL: [stall for timing in work for stall in timing.stalls],
        }

    def progress(self) -> list[Stretch]:
        """When some call of the work was going well, as a sub-agent's may while another is held up."""
        stretches: list[Stretch] = []
        for timing in (each.timing for each in self._calls.values() if each.does_the_work):
            if timing.sent and not timing.failed:
                edges = [timing.sent, *(edge for stall in timing.stalls for edge in stall), timing.ended or now()]
                stretches += zip(edges[::2], edges[1::2], strict=True)
        return stretches
