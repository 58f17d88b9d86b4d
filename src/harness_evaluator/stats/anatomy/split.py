"""Splits one call's input, and its cost, among the parts of its prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from harness_evaluator.records import Call
from harness_evaluator.stats.anatomy.records import Share, Source
from harness_evaluator.wire import Message, Prompt, Turn
from harness_evaluator.wire.conversation import QUOTED_LINE

SOURCES = {
    "tools": Source.TOOLS,
    "system": Source.SYSTEM,
    "user": Source.CONTEXT,
    "assistant": Source.REPLIES,
    "tool": Source.RESULTS,
}
CACHE_ORDER = (Source.TOOLS, *(source for source in Source if source is not Source.TOOLS))
BYTES_PER_TOKEN = 4

Piece = tuple[Source, int]


class PromptRates(NamedTuple):
    """What a call paid for a token that was not read from the cache, and for one that was."""

    fresh: float
    read: float


def split(call: Call, prompt: Prompt, tasks: Sequence[str]) -> tuple[Share, ...]:
    """By size alone. `tasks` are the prompts that the harness was given; with none, all the user says is the task."""
    if not call.usage:
        return ()
    tools = sum(_size(tool.name + tool.description) + len(orjson.dumps(tool.parameters)) for tool in prompt.tools)
    return _priced(call, _scaled([(Source.TOOLS, tools), *_pieces(prompt.messages, tasks)], call.usage.prompt_tokens))


def extend(
    call: Call, turn: Turn, before: Call, reply: Message, shares: Sequence[Share], tasks: Sequence[str]
) -> tuple[Share, ...] | None:
    """For a prompt that only grew: the earlier call's `shares`, and the growth split among what is new.

    So an image, or reasoning that the request holds encrypted, is charged to where it came in and not to the overhead.
    """
    if turn.rewrite or not call.usage or not before.usage or not shares:
        return None
    if (growth := call.usage.prompt_tokens - before.usage.prompt_tokens) < 0:
        return None
    written = before.usage.output_tokens
    said = [(Source.REPLIES, written * BYTES_PER_TOKEN)] if written <= growth else _pieces([reply], tasks)
    kept = sorted(((share.source, share.tokens) for share in shares), key=lambda piece: CACHE_ORDER.index(piece[0]))
    return _priced(call, [*kept, *_scaled([*said, *_pieces(turn.messages, tasks)], growth)])


def rates(call: Call) -> PromptRates | None:
    if not call.usage or call.cost_usd is None or call.output_cost_usd is None or call.cache_read_cost_usd is None:
        return None
    read = call.usage.cache_read_tokens
    fresh_cost = call.cost_usd - call.output_cost_usd - call.cache_read_cost_usd
    return PromptRates(fresh_cost / max(1, call.usage.prompt_tokens - read), call.cache_read_cost_usd / max(1, read))


def add_shares(shares: Iterable[Share], per: int = 1) -> tuple[Share, ...]:
    grouped: defaultdict[Source, list[Share]] = defaultdict(list)
    for share in shares:
        grouped[share.source].append(share)
    return tuple(
        Share(source, round(sum(s.tokens for s in group) / per), add_known([s.cost_usd for s in group], per))
        for source in Source
        if (group := grouped[source])
    )


def add_known(amounts: Sequence[float | None], per: int = 1) -> float | None:
    return None if None in amounts else sum(amount or 0.0 for amount in amounts) / per


def _scaled(sizes: Sequence[Piece], tokens: int) -> Iterator[Piece]:
    pieces = [piece for piece in sizes if piece[1]] or [(Source.UNREAD, 1)]
    whole, reached, start = sum(size for _, size in pieces), 0, 0
    for source, size in pieces:
        reached += size
        end = round(tokens * reached / whole)  # Rounding the boundaries keeps the sum exact.
        yield source, end - start
        start = end


def _priced(call: Call, pieces: Iterable[Piece]) -> tuple[Share, ...]:
    """A cache holds a prefix, so its price goes to the pieces at the front."""
    tokens: Counter[Source] = Counter()
    costs: defaultdict[Source, float] = defaultdict(float)
    prices, left = rates(call), call.usage.cache_read_tokens if call.usage else 0
    for source, size in pieces:
        cached = min(size, left)
        left -= cached
        tokens[source] += size
        costs[source] += (size - cached) * prices.fresh + cached * prices.read if prices else 0.0
    return tuple(
        Share(source, tokens[source], costs[source] if prices else None) for source in Source if tokens[source]
    )


def _pieces(messages: Iterable[Message], tasks: Sequence[str]) -> Iterator[Piece]:
    for message in messages:
        size = _size(message.reasoning) + _size(message.text)
        size += sum(_size(call.name) + len(orjson.dumps(call.arguments)) for call in message.tool_calls)
        if message.role == "user":
            task = max((_quoted(task, message.text) for task in tasks), default=size)
            yield from ((Source.CONTEXT, size - task), (Source.TASK, task))
        else:
            yield SOURCES[message.role], size


def _quoted(task: str, text: str) -> int:
    """How much of the task is in the text. A harness may indent it, or escape a part."""
    if task in text:
        return _size(task)
    lines = {line.strip() for line in task.splitlines()}
    return min(sum(_size(line) for line in lines if len(line) >= QUOTED_LINE and line in text), _size(text))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
