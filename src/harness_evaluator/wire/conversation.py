"""A harness's calls as a conversation: the main thread with each message once, and the side calls apart.

A harness resends its whole history with every call, and may edit it on the way. So calls are linked by the model's
own words: a call continues the one whose reply it quotes last.
"""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import Literal

from harness_evaluator.wire.records import Message, Prompt, Tool

TITLE = re.compile(r"\btitle\b", re.IGNORECASE)
QUOTED_LINE = 12
"""A shorter line could be in two texts by chance."""
EXCERPT = 60


@dataclass(frozen=True, slots=True)
class Exchange:
    """One call: what the model was shown, and what it said."""

    call_id: str
    prompt: Prompt
    reply: Message
    compacts: bool = False
    """It had the provider shorten the conversation."""
    failed: bool = False
    """It got an error, or its reply broke off."""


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
        self._texts: set[str] = set()

    def is_reply(self, message: Message) -> bool:
        """Whether one of the calls so far got this reply, or had it as a part. A harness may also make one up."""
        text = "".join(message.text.split())
        if not message.tool_calls:
            return not text or text in self._texts
        return any(mark in self._by_reply for mark in _marks(message))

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
        self._texts.add("".join(exchange.reply.text.split()))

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


class Purpose(StrEnum):
    MAIN = "main"
    SUB_AGENT = "sub-agent"
    TITLE = "title"
    COMPACTION = "compaction"
    RETRY = "retry"
    """The harness asked again, and this reply went unused."""
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Thread:
    purpose: Purpose
    turns: tuple[Turn, ...] = ()
    tools: tuple[Tool, ...] = ()
    """Every tool that any of its calls declared."""

    @property
    def messages(self) -> list[Message]:
        """The whole thread in order, each message once."""
        said = (message for turn in self.turns for message in (*turn.messages, turn.reply))
        return [message for message in said if message != Message("assistant")]


@dataclass(frozen=True, slots=True)
class CapturedConversation:
    """Every call is a turn of exactly one thread."""

    main: Thread
    side: tuple[Thread, ...] = ()


def conversation_of(history: CallChain, *, lacks_calls: bool = False) -> CapturedConversation:
    """The chain has its calls in the order in which they started, and may still be growing.

    If it `lacks_calls`, the first turn may be one of those, and a request for a title is not taken for it.
    """
    purposes = dict.fromkeys(_retries(history.links), Purpose.RETRY)
    links = [link for link in history.links if link not in purposes]
    main = _main_line([link for link in links if not (lacks_calls and _purpose(link) is Purpose.TITLE)])
    purposes |= dict.fromkeys(main, Purpose.MAIN) | dict.fromkeys(_compactions(main, links), Purpose.COMPACTION)
    branches: list[tuple[Purpose, list[ChainLink]]] = []
    open_ends: dict[ChainLink | None, list[ChainLink]] = {}
    for link in history.links:
        if (purpose := purposes.get(link)) is Purpose.MAIN:
            continue
        branch = [] if purpose else open_ends.pop(link.parent, [])
        if not branch:
            branches.append((purpose or _purpose(link), branch))
        branch.append(link)
        if not purpose:
            open_ends[link] = branch
    return CapturedConversation(
        _thread(Purpose.MAIN, [link for link in main if purposes[link] is Purpose.MAIN]),
        tuple(_thread(purpose, branch) for purpose, branch in branches),
    )


def _thread(purpose: Purpose, links: Sequence[ChainLink]) -> Thread:
    tools = {(tool.namespace, tool.name): tool for link in links for tool in link.tools}
    return Thread(purpose, tuple(link.turn for link in links), tuple(tools.values()))


def _retries(links: Sequence[ChainLink]) -> Iterator[ChainLink]:
    """The calls that no other continued, and that a later call repeated from the same point."""
    points: set[ChainLink] = set()
    requests: set[object] = set()
    for link in reversed(links):
        asked = tuple(message.text for message in link.turn.messages if message.role != "system")
        request = link.parent, bool(link.tools), asked
        # A harness may add a note to a request that failed. And two sub-agents may well be given the same brief.
        again = (request in requests or link.parent in points) if link.failed else (link.parent and request in requests)
        if again and not link.continued:
            yield link
        requests.add(request)
        points.update([link.parent] if link.parent else [])


def _main_line(links: Sequence[ChainLink]) -> list[ChainLink]:
    """The calls from the first that declares tools to the last that continues it, and the same after each restart."""
    working = [link for link in links if link.tools] or [link for link in links if _purpose(link) is Purpose.OTHER]
    roots: dict[ChainLink, ChainLink] = {}
    for link in links:
        roots[link] = roots.get(link.parent, link) if link.parent else link
    ends: dict[ChainLink, ChainLink] = {}
    for link in working or links:
        if not _is_aside(link, ends.get(roots[link], link)):
            ends[roots[link]] = link
    before = {later: earlier for earlier, later in pairwise(links)}
    line: list[ChainLink] = []
    for root, end in ends.items():
        if line and len(root.tools) > len(line[-1].tools) and not any(link.turn.reply.tool_calls for link in line):
            line = []  # That was a warm-up: it did no work, and had fewer tools.
        if not line or (root in before and _starts_afresh(root, line, before[root])):
            line += reversed(list(_ancestry(end)))
    return line


def _is_aside(link: ChainLink, end: ChainLink) -> bool:
    """A single question about an earlier part of the conversation, such as a request to sum it up."""
    asks = any(message.role == "user" for message in link.turn.messages)
    return asks and not link.continued and link.parent is not end and link.depth < end.depth


def _starts_afresh(root: ChainLink, line: Sequence[ChainLink], previous: ChainLink) -> bool:
    """False for a sub-agent, which follows a tool call, has other tools, or ends before the main thread does."""
    end = line[-1]
    if not end.tools and _system_prompt(root) != _system_prompt(line[0]):
        return False  # With no tools to compare, this tells Aider's work from its request for a commit message.
    same_tools = {tool.name for tool in root.tools} <= {tool.name for tool in end.tools}
    delegated = bool(root.tools and previous.turn.reply.tool_calls)
    return root.position > end.position and same_tools and not delegated


def _system_prompt(link: ChainLink) -> str | None:
    return next((message.text for message in link.turn.messages if message.role == "system"), None)


def _ancestry(link: ChainLink | None) -> Iterator[ChainLink]:
    while link:
        yield link
        link = link.parent


def _compactions(main: Sequence[ChainLink], links: Sequence[ChainLink]) -> Iterator[ChainLink]:
    """The calls that wrote a summary, which then took the place of the main thread's history."""
    yield from (link for link in links if link.compacts)
    for earlier, later in pairwise(main):
        if later.tools and not earlier.tools and earlier is not main[0]:
            yield earlier  # The summary is kept as the model's own reply.
        if later.depth > earlier.depth:
            continue
        opening = "\n".join(message.text for message in later.turn.messages if message.role == "user")
        for link in links:
            if earlier.position <= link.position < later.position and _asks_for_text(link):
                lines = (line.strip() for line in link.turn.reply.text.splitlines())
                if any(len(line) >= QUOTED_LINE and line in opening for line in lines):
                    yield link


def _asks_for_text(link: ChainLink) -> bool:
    roles = [message.role for message in link.turn.messages if message.role != "system"]
    return not link.turn.reply.tool_calls and roles[-1:] == ["user"] and bool(link.parent or not link.tools)


def _purpose(link: ChainLink) -> Purpose:
    """The purpose of the branch that starts with this call."""
    if link.tools:
        return Purpose.SUB_AGENT if link.continued or not link.parent else Purpose.OTHER
    opening = link.turn.messages[0].text[:500] if link.turn.messages else ""
    return Purpose.TITLE if TITLE.search(opening) else Purpose.OTHER
