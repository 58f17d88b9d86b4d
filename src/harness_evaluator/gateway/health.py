"""How an attempt's calls have gone: whether the provider caused it to end, and how much time was lost."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import takewhile

from harness_evaluator.gateway.timing import Stretch, Timing
from harness_evaluator.providers.errors import Diagnosis
from harness_evaluator.records import Call, Delay, Fault, StopReason
from harness_evaluator.suspension import now

Stop = tuple[StopReason, str]

ANSWERS_TO_RECOVER = 2
"""After an overflow: the summary, and then one answer to the shorter conversation."""
RETRY_SECONDS = 120
"""With no next call yet, this much of the time after a failed call counts as waiting to retry."""
LONGEST_STREAK_SECONDS = 900
MOST_FAILURES = 200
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
    advised = f"{detail.rstrip('.')}. {diagnosis.advice}" if diagnosis.advice else detail
    return _STOP_REASONS[diagnosis.fault], f"{call.request_model or call.provider}: {status}{advised}"


@dataclass(frozen=True, slots=True)
class Streak:
    stop: Stop
    drawn_usd: float
    """A call that the harness hung up on counts with its whole reservation while its reply is still being read."""
    is_hopeless: bool
    """The retries have gone on for too long, or have cost more than starting again would."""


@dataclass(slots=True, eq=False)
class _Watched:
    call: Call
    timing: Timing
    to_own_model: bool
    has_tools: bool
    is_essential: bool
    """The attempt cannot go on without this call. A call for a title, for example, is not essential."""
    is_awaited: bool
    """It is essential, or its harness declares no tools and so makes one call at a time."""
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

    def began(self, call: Call, timing: Timing, request_bytes: int, *, to_own_model: bool, has_tools: bool) -> None:
        if has_tools and not self._conversation_bytes:
            for earlier in self._calls.values():
                earlier.is_essential = earlier.is_awaited = False
        self._conversation_bytes = request_bytes if has_tools else self._conversation_bytes
        # A large call with no tools is a summary of the conversation, or its harness never declares any.
        is_essential = has_tools or (to_own_model and request_bytes >= self._conversation_bytes / 2)
        is_awaited = is_essential or not self._conversation_bytes
        self._calls[call.id] = _Watched(call, timing, to_own_model, has_tools, is_essential, is_awaited)

    def declared_tools(self, call: Call) -> bool:
        return call.id in self._calls and self._calls[call.id].has_tools

    def ended(self, call: Call, stop: Stop | None) -> None:
        if not (watched := self._calls.get(call.id)):
            return
        # Until the model has answered once, nothing that the agent did can be the cause.
        watched.stop = None if call.fault is Fault.MALFORMED and self.worked else stop
        answered = not call.fault and call.status == 200
        is_useful = answered and not watched.timing.failed
        self._answered_usd += call.spend_usd if is_useful else 0.0
        if not watched.to_own_model:
            return
        self.worked |= answered
        self._answers_since_overflow += answered
        if call.fault is Fault.CONTEXT_OVERFLOW:
            self._overflow, self._answers_since_overflow = stop, 0

    def fault(self, *, says_finished: bool = False) -> Stop | None:
        """What went wrong with the last essential call, or else with the last one to the attempt's own model."""
        calls = [each for each in reversed(self._calls.values()) if not each.timing.refused]
        work = next((each for each in calls if each.is_essential), None)
        if work and work.fault and not (says_finished and work.fault[0] is StopReason.CONTEXT_OVERFLOW):
            return work.fault
        own = next((each for each in calls if each.to_own_model), None)
        return own.fault if own and not says_finished else None

    def overflow(self) -> Stop | None:
        """A context overflow that the harness has not recovered from. A summary alone is no recovery."""
        return self._overflow if self._answers_since_overflow < ANSWERS_TO_RECOVER else None

    def streak(self) -> Streak | None:
        """The awaited calls that the provider has failed since its last answer."""
        ended = (each for each in reversed(self._calls.values()) if each.is_awaited and each.timing.is_over)
        failed = list(takewhile(lambda each: each.timing.failed, ended))
        if not (failed and (stop := failed[0].fault)):
            return None
        drawn = sum(each.call.spend_usd for each in failed)
        too_costly = len(failed) >= PAID_FAILURES and drawn > self._answered_usd
        too_long = len(failed) >= MOST_FAILURES or now() - failed[-1].timing.asked > LONGEST_STREAK_SECONDS
        return Streak(stop, drawn, too_costly or too_long)

    def silence(self) -> float:
        """For how many seconds a call in flight has now sent nothing."""
        return max((each.timing.silent_seconds for each in self._awaited()), default=0.0)

    def seconds_in_doubt(self) -> float:
        """How long the calls in flight have been silent. Their usage will show whether the model was working."""
        in_flight = (each.timing for each in self._awaited() if not each.timing.ended)
        past = sum(silence.end - silence.start for timing in in_flight for silence in timing.silences)
        present = self.silence()
        return past + (present if present > SILENT_SECONDS else 0.0)

    def delays(self) -> dict[Delay, list[Stretch]]:
        """What has held calls up so far. These may overlap each other, and `progress`."""
        present, every, awaited = now(), [each.timing for each in self._calls.values()], self._awaited()
        starts = [each.timing.asked for each in awaited]

        def until_retried(failed: _Watched, ended: float) -> float:
            """When the wait for a retry ended. There was none if the harness went on without a side model's answer."""
            if (following := bisect_right(starts, ended)) == len(starts):
                return min(present, ended + RETRY_SECONDS) if failed.to_own_model else ended
            same_model = awaited[following].call.request_model == failed.call.request_model
            return starts[following] if failed.to_own_model or same_model else ended

        failures = [(each, each.timing.ended) for each in awaited if each.timing.failed and each.timing.ended]
        return {
            Delay.BUDGET: [(timing.asked, timing.sent or timing.ended or present) for timing in every],
            Delay.PROVIDER_ERROR: [(each.timing.asked, until_retried(each, ended)) for each, ended in failures],
            Delay.STALL: [stall for each in awaited for stall in each.timing.stalls],
        }

    def progress(self) -> list[Stretch]:
        """When some awaited call was going well, as a sub-agent's may while another is held up."""
        stretches: list[Stretch] = []
        for timing in (each.timing for each in self._awaited()):
            if timing.sent and not timing.failed:
                edges = [timing.sent, *(edge for stall in timing.stalls for edge in stall), timing.ended or now()]
                stretches += zip(edges[::2], edges[1::2], strict=True)
        return stretches

    def _awaited(self) -> list[_Watched]:
        return [each for each in self._calls.values() if each.is_awaited]
