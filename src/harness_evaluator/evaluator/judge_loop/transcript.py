"""Writes the conversation into the trajectories from the gateway's calls, so that it reads alike for every harness."""

import asyncio
import logging
import re
from collections.abc import Callable
from contextlib import suppress

from harness_evaluator import wire
from harness_evaluator.evaluator.judge_loop.run_folder import Trajectory
from harness_evaluator.gateway.account import CallSink
from harness_evaluator.records import Call, CallState, Capture
from harness_evaluator.wire.conversation import CallChain, Purpose, Turn, conversation_of

log = logging.getLogger(__name__)

CATCH_UP_SECONDS = 5
_DENIED = re.compile("read-only file system", re.IGNORECASE)


class Transcript:
    """Stands between a lease and its call log, and reads each call on the way."""

    def __init__(self, sink: CallSink, trajectory: Trajectory, on_request: Callable[[wire.Api, bytes], None]) -> None:
        self._sink, self._trajectory, self._on_request = sink, trajectory, on_request
        self._history = CallChain()
        self._unwritten: dict[str, Call] = {}
        self._awaited: list[wire.ToolCall] = []
        """The tool calls whose results are still to come."""
        self._has_tools = False
        self._unread: dict[str, tuple[Call, asyncio.Event]] = {}

    async def catch_up(self) -> None:
        """A harness may act on a reply before its call is kept. What follows from a reply belongs after it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                for call, read in list(self._unread.values()):
                    if call.state is not CallState.PENDING:
                        await read.wait()

    async def record(self, call: Call) -> None:
        if call.state is CallState.PENDING:
            self._unread.setdefault(call.id, (call, asyncio.Event()))
        await self._sink.record(call)

    async def keep(self, call: Call, capture: Capture) -> None:
        try:
            self._read(call, capture)
        except (OSError, RecursionError):  # the call must be stored whatever becomes of its transcript
            log.warning("A call is missing from the trajectories in %s.", self._trajectory.folder)
        if unread := self._unread.pop(call.id, None):
            unread[1].set()
        await self._sink.keep(call, capture)

    def _read(self, call: Call, capture: Capture) -> None:
        endpoint = wire.endpoint(call.method, call.path)
        if not endpoint or not endpoint.billable or endpoint.retrieves:
            return
        exchange = capture.exchange(call, endpoint)
        self._history.add(exchange)
        self._unwritten[call.id], turn = call, self._history.links[-1].turn
        facts = {"model": call.model, "status": call.status, "usage": call.usage, "error": call.error}
        self._trajectory.raw("model_call", call_id=call.id, **facts, messages=turn.messages, reply=turn.reply)
        if exchange.prompt.tools:
            self._has_tools = True
            self._on_request(endpoint.api, capture.request_body)
        if self._has_tools:  # until then, a side call cannot be told from the conversation
            self.flush()

    def flush(self) -> None:
        conversation = conversation_of(self._history)
        threads = (conversation.main, *conversation.side)
        found = {turn.call_id: (thread.purpose, turn) for thread in threads for turn in thread.turns}
        unwritten, self._unwritten = self._unwritten, {}
        for call in unwritten.values():
            purpose, turn = found[call.id]
            if purpose is Purpose.MAIN:
                self._write(turn, call)
            elif purpose is not Purpose.TITLE:
                facts = {"usage": call.usage, "metadata": {"call_id": call.id, "model": call.model}}
                self._trajectory.record("context_event", subtype=purpose, message=turn.reply.text, **facts)

    def _write(self, turn: Turn, call: Call) -> None:
        record, reply = self._trajectory.record, turn.reply
        for result in (message for message in turn.messages if message.role == "tool"):
            self._write_result(result)
        if call.failed:
            metadata = {"call_id": call.id, "status": call.status}
            record("context_event", subtype="api_error", message=call.error, usage=call.usage, metadata=metadata)
            return
        if reply.reasoning:
            record("assistant_thinking", text=reply.reasoning)
        if reply.text:
            record("assistant_text", text=reply.text)
        for made in reply.tool_calls:
            record("tool_call", tool=made.name, tool_use_id=made.id, input=made.arguments)
        self._awaited = list(reply.tool_calls)

    def _write_result(self, result: wire.Message) -> None:
        """Once, though a request that is sent again brings it again. Some harnesses change a call's id."""
        if not self._awaited:
            return
        made = next((made for made in self._awaited if made.id == result.tool_call_id), self._awaited[0])
        self._awaited.remove(made)
        self._trajectory.record("tool_result", tool_use_id=made.id, ok=not result.is_error, text=result.text)
        if denied := next(filter(_DENIED.search, result.text.splitlines()), None):
            self._trajectory.record("policy_deny", tool=made.name, reason=denied.strip())
