"""Links each call to the one that it continues, and keeps only what is new in it.

A harness resends its whole history with every call, and may edit it on the way. The dependable link is the model's
own words: a call continues the one whose reply it quotes last.
"""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from harness_evaluator.wire.apis import read_prompt, read_reply
from harness_evaluator.wire.records import Api, Message, Prompt, Tool

EXCERPT = 60


@dataclass(frozen=True, slots=True)
class Exchange:
    """One call: what the model was shown, and what it said."""

    call_id: str
    prompt: Prompt
    reply: Message
    compacts: bool = False
    """It went to an endpoint for shortening conversations."""
    failed: bool = False
    """It got an error, or its reply broke off."""

    @classmethod
    def read(cls, call_id: str, api: Api, request_body: bytes, reply_body: bytes, **facts: bool) -> Self:
        return cls(call_id, read_prompt(api, request_body), read_reply(api, reply_body), **facts)


@dataclass(frozen=True, slots=True)
class Rewrite:
    """The first place where a prompt departs from the one before it, other than by growing."""

    place: Literal["tools", "system", "user", "assistant", "tool"]
    detail: str


@dataclass(frozen=True, slots=True)
class Turn:
    """One call, without the history that it repeats."""

    call_id: str
    messages: tuple[Message, ...]
    """What the model saw for the first time."""
    reply: Message
    """Blank if the call failed."""
    follows: str | None = None
    """The id of the call that this one continues."""
    rewrite: Rewrite | None = None


@dataclass(eq=False, slots=True)
class ChainLink:
    """A turn's place in the tree of calls."""

    position: int
    turn: Turn
    tools: tuple[Tool, ...]
    compacts: bool
    failed: bool
    parent: "ChainLink | None" = None
    depth: int = 0
    """How many of the model's replies the prompt holds."""
    continued: bool = False
    history: tuple[Message, ...] | None = None
    """Held only near the end of a branch, so that memory grows with the conversation and not with its square."""


class CallChain:
    def __init__(self) -> None:
        self.links: list[ChainLink] = []
        self._by_reply: dict[Hashable, ChainLink] = {}

    def add(self, exchange: Exchange) -> None:
        tools, messages = exchange.prompt.tools, exchange.prompt.messages
        parent, start = self._quoted(messages)
        depth = sum(message.role == "assistant" for message in messages[:start])
        new, rewrite = messages[start:], None
        if parent:
            parent.continued = True
            tools = parent.tools if tools == parent.tools else tools
            if (earlier := parent.history) is not None:
                kept = _common_length(earlier, messages)
                rewrite = _changed_tools(parent.tools, tools) or _changed_message(earlier, messages, kept)
                if depth <= parent.depth:  # Shortened, so a summary may stand where the history was.
                    known = {message.text for message in earlier}
                    new = (*(m for m in messages[:start] if m.role == "user" and m.text not in known), *new)
                messages = earlier[:kept] + messages[kept:]
            if parent.parent and parent.parent.parent:
                parent.parent.parent.history = None
        turn = Turn(exchange.call_id, new, exchange.reply, parent.turn.call_id if parent else None, rewrite)
        link = ChainLink(
            len(self.links), turn, tools, exchange.compacts, exchange.failed, parent, depth, history=messages
        )
        self.links.append(link)
        self._by_reply.update(dict.fromkeys(_marks(exchange.reply), link))

    def _quoted(self, messages: Sequence[Message]) -> tuple[ChainLink | None, int]:
        """The call whose reply comes last in `messages`, and the position after that reply."""
        for position in reversed(range(len(messages))):
            if messages[position].role == "assistant":
                for mark in _marks(messages[position]):
                    if link := self._by_reply.get(mark):
                        return link, position + 1
        return None, 0


def _marks(reply: Message) -> Iterator[Hashable]:
    """Keys that identify a reply, the most reliable first. Harnesses reformat arguments; Gemini may send no ids."""
    text, names = "".join(reply.text.split()), tuple(call.name for call in reply.tool_calls)
    yield from (call.id for call in reply.tool_calls if call.id not in ("", call.name))
    if names:
        yield names, json.dumps([call.arguments for call in reply.tool_calls], sort_keys=True)
    if text or names:
        yield text, names


def _common_length(old: Sequence[object], new: Sequence[object]) -> int:
    differing = (position for position, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _changed_tools(old: Sequence[Tool], new: Sequence[Tool]) -> Rewrite | None:
    if old is new:
        return None
    before, after = ({tool.name: tool for tool in tools} for tools in (old, new))
    changes = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "changed": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    detail = "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)
    return Rewrite("tools", detail or "reordered")


def _changed_message(old: Sequence[Message], new: Sequence[Message], position: int) -> Rewrite | None:
    if position == len(old):
        return None
    before, after = old[position], new[position] if position < len(new) else None
    if after is None or after.role != before.role:
        return Rewrite(before.role, f"message {position + 1} was removed or moved")
    if after.text == before.text:
        what = "reasoning" if after.reasoning != before.reasoning else "tool call"
        return Rewrite(before.role, f"message {position + 1}: its {what} changed")
    start = max(0, _common_length(before.text, after.text) - EXCERPT // 3)
    was, now = (message.text[start : start + EXCERPT] for message in (before, after))
    return Rewrite(before.role, f"message {position + 1}: {was!r} became {now!r}")
