"""A harness's calls as a conversation: the main thread with each message once, and the side calls apart."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from harness_evaluator.wire.history import CallChain, ChainLink, Exchange, Turn
from harness_evaluator.wire.records import Message, Tool

TITLE = re.compile(r"\btitle\b", re.IGNORECASE)
QUOTED_LINE = 12
"""A shorter line could be in two texts by chance."""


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
class Conversation:
    """Every call is a turn of exactly one thread."""

    main: Thread
    side: tuple[Thread, ...] = ()


def read_conversation(exchanges: Iterable[Exchange]) -> Conversation:
    """`exchanges` come in the order in which they started. Pass a generator: none of them is kept."""
    history = CallChain()
    for exchange in exchanges:
        history.add(exchange)
    return conversation_of(history)


def conversation_of(history: CallChain) -> Conversation:
    """As `read_conversation`, for a chain that may still be growing."""
    purposes = dict.fromkeys(_retries(history.links), Purpose.RETRY)
    links = [link for link in history.links if link not in purposes]
    main = _main_line(links)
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
    return Conversation(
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
        if not line or (root in before and _starts_afresh(root, line[-1], before[root])):
            line += reversed(list(_ancestry(end)))
    return line


def _is_aside(link: ChainLink, end: ChainLink) -> bool:
    """A single question about an earlier part of the conversation, such as a request to sum it up."""
    asks = any(message.role == "user" for message in link.turn.messages)
    return asks and not link.continued and link.parent is not end and link.depth < end.depth


def _starts_afresh(root: ChainLink, end: ChainLink, previous: ChainLink) -> bool:
    """False for a sub-agent, which follows a tool call, has other tools, or ends before the main thread does."""
    same_tools = {tool.name for tool in root.tools} <= {tool.name for tool in end.tools}
    delegated = bool(root.tools and previous.turn.reply.tool_calls)
    return root.position > end.position and same_tools and not delegated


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
