"""What a provider's reply says about an attempt. It is read from the wire, never from a harness's console."""

import re
import time

from harness_evaluator import wire
from harness_evaluator.store.call_records import Call, CallState
from harness_evaluator.store.records import StopReason

Stop = tuple[StopReason, str]

SILENT_SECONDS = 60
"""A stream's headers come at once, however long its model then thinks."""
ANSWERS_TO_RECOVER = 2
"""After an overflow: the summary, and then one answer to the shorter conversation."""

_BAD_KEY = re.compile(rb"API_KEY_INVALID|API key (not valid|expired)|credit balance is too low|insufficient_quota")
_PASSING = (408, 409, 429)


def rejects_key(status: int, reply: bytes) -> bool:
    """Also true of an account with no credit, which the providers report with a 400 or a 429."""
    return status in (401, 402) or (status in (400, 403, 429) and bool(_BAD_KEY.search(reply)))


def diagnose(call: Call, reply: bytes, *, worked_before: bool) -> Stop | None:
    """None if the call went well, or if the fault is the harness's own."""
    status = call.status or 0
    if status == 200 and not call.error and call.state is not CallState.PARTIAL:
        return None
    detail = call.error or reply[:200].decode(errors="replace").strip() or "The reply ended early."
    said = f"{call.request_model or call.provider}: {f'status {status}: ' if status >= 300 else ''}{detail}"
    if rejects_key(status, reply):
        return StopReason.KEY_REJECTED, said
    if wire.is_context_overflow(status, reply) or status == 413:
        return StopReason.CONTEXT_OVERFLOW, said
    if status < 300 or status >= 500 or status in _PASSING:
        return StopReason.PROVIDER_OUTAGE, said
    # Until a model has answered once, nothing that the agent did can be the cause.
    return None if worked_before and status != 403 else (StopReason.MODEL_REJECTED, said)


class Health:
    """How an attempt's calls to its own model have gone."""

    def __init__(self) -> None:
        self.worked = False
        self._fault: Stop | None = None
        self._overflow: Stop | None = None
        self._answers_since_overflow = 0
        self._stream: Call | None = None
        """The latest, if it began after the last call ended."""

    def stream_began(self, call: Call) -> None:
        self._stream = call

    def ended(self, call: Call, fault: Stop | None) -> None:
        self._fault, self._stream = fault, None
        self.worked |= call.status == 200
        if fault and fault[0] is StopReason.CONTEXT_OVERFLOW:
            self._overflow, self._answers_since_overflow = fault, 0
        elif not fault and call.status == 200:
            self._answers_since_overflow += 1

    def fault(self, passed_limit: float | None = None) -> Stop | None:
        """What went wrong with the last call. For a harness stopped at a time limit, that may be one in flight."""
        if passed_limit is not None and (call := self._stream):
            if call.first_token_ms is not None:
                return None  # It had got past any earlier fault.
            # A harness that had most of its time gets no second attempt for a late silence.
            patience = max(SILENT_SECONDS, passed_limit / 2 if self.worked else 0)
            if not call.status and time.time() - call.started_at > patience:
                return StopReason.PROVIDER_OUTAGE, f"{call.request_model or call.provider}: It did not answer."
        return self._fault

    def overflow(self) -> Stop | None:
        """An overflow of the context that the harness has not got past, though its call for a summary went well."""
        return self._overflow if self._answers_since_overflow < ANSWERS_TO_RECOVER else None
