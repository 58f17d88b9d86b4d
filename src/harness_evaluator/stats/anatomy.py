"""Where a cell's tokens and money went, from the calls that the gateway captured. None means unknown."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from harness_evaluator import wire
from harness_evaluator.records import JUDGE_PHASE, Attempt, Call, Capture
from harness_evaluator.store import Store
from harness_evaluator.store.totals import cost_of, is_partial, usage_of
from harness_evaluator.wire import CapturedConversation, Exchange, Message, Prompt, Purpose, Turn
from harness_evaluator.wire.conversation import QUOTED_LINE, CallChain, conversation_of

ESTIMATE = "The split is an estimate from the size of each part, scaled to the provider's exact totals."
"""To be shown wherever shares are."""


class Source(StrEnum):
    """What a piece of a prompt is."""

    SYSTEM = "system prompt"
    TOOLS = "tool definitions"
    CONTEXT = "injected context"
    """What the harness adds to the task: reminders, instruction files, summaries, examples of replies."""
    TASK = "task"
    REPLIES = "earlier replies"
    RESULTS = "tool results"
    UNREAD = "unreadable"
    """Billed for a request that could not be read, or was not kept."""


OVERHEAD = (Source.SYSTEM, Source.TOOLS, Source.CONTEXT)
CACHE_SLACK_TOKENS = 256
"""Providers cache in blocks, and never the last few tokens. A smaller shortfall is no break."""
UNCHANGED = "nothing changed in the text: the cache expired or missed, or a setting changed"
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


@dataclass(frozen=True, slots=True)
class Share:
    source: Source
    tokens: int
    cost_usd: float | None


@dataclass(frozen=True, slots=True)
class SideCalls:
    """The calls outside the main thread that had one purpose."""

    purpose: Purpose
    calls: float
    models: tuple[str, ...]
    tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True, slots=True)
class TokenBreakdown:
    """The tokens and cost of some calls. The shares add up to the input, and with the output to the cost."""

    calls: float = 0
    shares: tuple[Share, ...] = ()
    """In the order of `Source`, without those that never occurred."""
    input_tokens: int | None = None
    """Cached or not."""
    output_tokens: int | None = None
    output_cost_usd: float | None = None
    cost_usd: float | None = None
    partial: bool = False
    """Some call's usage is partial or unknown, so the figures are lower bounds."""
    side_calls: tuple[SideCalls, ...] = ()
    tool_calls: dict[str, float] = field(default_factory=dict)
    """By name, the most used first."""

    @property
    def total_tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


@dataclass(frozen=True, slots=True)
class TurnPrompt:
    """The prompt of one turn of the main thread."""

    turn: int
    call_id: str
    tokens: int | None
    cache_read_tokens: int | None
    shares: tuple[Share, ...]


@dataclass(frozen=True, slots=True)
class CacheBreak:
    """A call that paid in full for input that the call before it had already sent."""

    call_id: str
    turn: int | None
    """None outside the main thread."""
    source: Source | None
    """The first part of the prompt that changed; None if none did."""
    detail: str
    lost_tokens: int
    extra_cost_usd: float | None


@dataclass(frozen=True, slots=True)
class PhaseAnatomy:
    name: str
    breakdown: TokenBreakdown
    growth: tuple[TurnPrompt, ...]
    cache_breaks: tuple[CacheBreak, ...]


@dataclass(frozen=True, slots=True)
class Anatomy:
    """The anatomy of one attempt."""

    total: TokenBreakdown
    """The harness's phases together, without the judge."""
    phases: tuple[PhaseAnatomy, ...] = ()
    judge: TokenBreakdown | None = None
    note: str = ESTIMATE


@dataclass(frozen=True, slots=True)
class PhaseConversation:
    name: str
    conversation: CapturedConversation
    calls: dict[str, Call]
    """By id, oldest first: one for each turn of each thread."""
    uncaptured: tuple[Call, ...] = ()
    """The calls that are in no thread, as their text is not stored: they are in flight, or it was not kept."""

    @property
    def every_call(self) -> list[Call]:
        return [*self.calls.values(), *self.uncaptured]

    def continuations(self) -> Iterator[tuple[Call, Turn, Call, Message]]:
        """For each call that continues another: the call, its turn, the earlier call, and the earlier reply."""
        threads = (self.conversation.main, *self.conversation.side)
        turns = {turn.call_id: turn for thread in threads for turn in thread.turns}
        for call in self.calls.values():
            if follows := turns[call.id].follows:
                yield call, turns[call.id], self.calls[follows], turns[follows].reply


def read_cell(store: Store, run: str, cell_id: str) -> tuple[Anatomy, list[PhaseConversation]]:
    """As `read_attempt`, for the last attempt that the cell has stored."""
    attempt = store.attempt(run, cell_id)
    number = attempt.number if attempt else store.row(run, cell_id).attempts  # the first may still be under way
    calls = [call for call in store.calls.select(run, cell_id) if call.trace and call.trace.attempt == number]
    return read_attempt(store, attempt, calls)


def read_attempt(
    store: Store, attempt: Attempt | None, calls: Iterable[Call]
) -> tuple[Anatomy, list[PhaseConversation]]:
    """The anatomy of one attempt's calls, and their conversations in order. The judge's is named `JUDGE_PHASE`."""
    tasks = prompts_of(attempt)
    shares: dict[str, tuple[Share, ...]] = {}
    phases = [
        _read_phase(store, name, own, () if name == JUDGE_PHASE else tasks, shares)
        for name, own in _model_calls(calls).items()
    ]
    work = [phase for phase in phases if phase.name != JUDGE_PHASE]
    for phase in work:
        for call, turn, before, reply in phase.continuations():
            shares[call.id] = _extend(call, turn, before, reply, shares[before.id], tasks) or shares[call.id]
    judge = [phase for phase in phases if phase.name == JUDGE_PHASE]
    anatomy = Anatomy(
        _breakdown(work, shares),
        tuple(PhaseAnatomy(p.name, _breakdown([p], shares), _growth(p, shares), tuple(_breaks(p))) for p in work),
        _breakdown(judge, shares) if judge else None,
    )
    return anatomy, phases


def prompts_of(attempt: Attempt | None) -> list[str]:
    """What the harness was asked in each phase."""
    return [task for phase in (attempt.phases if attempt else ()) if (task := phase.prompt.strip())]


def _model_calls(calls: Iterable[Call]) -> dict[str, list[Call]]:
    """The calls that asked a model for a reply, by phase."""
    phases: dict[str, list[Call]] = {}
    for call in calls:
        endpoint = wire.endpoint(call.method, call.path)
        if call.trace and (call.usage or (endpoint and endpoint.billable and not endpoint.retrieves)):
            phases.setdefault(call.trace.phase, []).append(call)
    return phases


def _read_phase(
    store: Store, name: str, calls: Sequence[Call], tasks: Sequence[str], shares: dict[str, tuple[Share, ...]]
) -> PhaseConversation:
    """Adds each prompt's split to `shares` as it is read, so that only one capture is in memory at a time."""
    chain, captured, uncaptured = CallChain(), {}, []
    for call in calls:
        capture, endpoint = store.calls.capture(call.id), wire.endpoint(call.method, call.path)
        exchange = capture.exchange(call, endpoint) if endpoint else Exchange(call.id, Prompt(), Message("assistant"))
        shares[call.id] = _split(call, exchange.prompt, tasks, chain.is_reply)
        if capture == Capture():
            uncaptured.append(call)
        else:
            captured[call.id] = call
            chain.add(exchange)
    return PhaseConversation(name, conversation_of(chain, lacks_calls=bool(uncaptured)), captured, tuple(uncaptured))


def _breakdown(phases: Sequence[PhaseConversation], shares: dict[str, tuple[Share, ...]]) -> TokenBreakdown:
    calls = [call for phase in phases for call in phase.every_call]
    if not calls:
        return TokenBreakdown()
    side: dict[Purpose, list[Call]] = {}
    tools: Counter[str] = Counter()
    for phase in phases:
        for thread in (phase.conversation.main, *phase.conversation.side):
            side.setdefault(thread.purpose, []).extend(phase.calls[turn.call_id] for turn in thread.turns)
            tools.update(made.name for turn in thread.turns for made in turn.reply.tool_calls)
    usage = usage_of(calls)
    return TokenBreakdown(
        calls=len(calls),
        shares=_add_shares(share for call in calls for share in shares[call.id]),
        input_tokens=usage.prompt_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        output_cost_usd=_add_known([call.output_cost_usd for call in calls if call.usage]) if usage else None,
        cost_usd=cost_of(calls),
        partial=is_partial(calls),
        side_calls=tuple(_side_calls(purpose, group) for purpose, group in side.items() if purpose is not Purpose.MAIN),
        tool_calls=dict(tools.most_common()),
    )


def _side_calls(purpose: Purpose, calls: Sequence[Call]) -> SideCalls:
    usage, models = usage_of(calls), sorted({call.model for call in calls if call.model})
    return SideCalls(purpose, len(calls), tuple(models), usage.total_tokens if usage else None, cost_of(calls))


def _growth(phase: PhaseConversation, shares: dict[str, tuple[Share, ...]]) -> tuple[TurnPrompt, ...]:
    prompts = []
    for number, turn in enumerate(phase.conversation.main.turns, start=1):
        usage = phase.calls[turn.call_id].usage
        tokens, cached = (usage.prompt_tokens, usage.cache_read_tokens) if usage else (None, None)
        prompts.append(TurnPrompt(number, turn.call_id, tokens, cached, shares[turn.call_id]))
    return tuple(prompts)


def _breaks(phase: PhaseConversation) -> Iterator[CacheBreak]:
    """The provider's counts say whether the cache broke, and the prompts say why."""
    numbers = {turn.call_id: number for number, turn in enumerate(phase.conversation.main.turns, start=1)}
    hits = [call for call in phase.calls.values() if call.usage and call.usage.cache_read_tokens]
    read_rates = {call.model: prices.read for call in hits if (prices := _rates(call))}
    for call, turn, before, _ in phase.continuations():
        if (lost := _lost(turn, call, before)) <= CACHE_SLACK_TOKENS:
            continue
        prices, read_rate = _rates(call), read_rates.get(call.model)
        extra = lost * (prices.fresh - read_rate) if prices and read_rate is not None else None
        source, detail = (SOURCES[turn.rewrite.place], turn.rewrite.detail) if turn.rewrite else (None, UNCHANGED)
        if call.model != before.model:
            source, detail = None, f"the model changed from {before.model} to {call.model}"
        yield CacheBreak(call.id, numbers.get(call.id), source, detail, lost, extra)


def _lost(turn: Turn, call: Call, previous: Call) -> int:
    if not call.usage or not previous.usage:
        return 0
    # With no rewrite, only what was seen to be cached can be lost: some servers have no cache.
    cached = previous.usage.cache_read_tokens + previous.usage.cache_write_tokens
    reusable = previous.usage.prompt_tokens if turn.rewrite or (cached and not call.usage.cache_read_tokens) else cached
    return min(reusable, call.usage.prompt_tokens) - call.usage.cache_read_tokens


class PromptRates(NamedTuple):
    """What a call paid for a token that was not read from the cache, and for one that was."""

    fresh: float
    read: float


def _split(call: Call, prompt: Prompt, tasks: Sequence[str], is_reply: Callable[[Message], bool]) -> tuple[Share, ...]:
    """Split a call's input by the size of its parts.

    `tasks` are the prompts that the harness was given. With none, every user message counts as the task.
    """
    if not call.usage:
        return ()
    tools = sum(_size(tool.name + tool.description) + _json_size(tool.parameters) for tool in prompt.tools)
    pieces = [(Source.TOOLS, tools), *_pieces(prompt.messages, tasks, is_reply)]
    return _priced(call, scaled(pieces, call.usage.prompt_tokens))


def _extend(
    call: Call, turn: Turn, before: Call, reply: Message, shares: Sequence[Share], tasks: Sequence[str]
) -> tuple[Share, ...] | None:
    """Split a prompt that only grew: keep the earlier call's `shares`, and split the growth among the new messages.

    An image or encrypted reasoning is then charged to the message that brought it in, and not to the overhead.
    """
    if turn.rewrite or not call.usage or not before.usage or not shares:
        return None
    if (growth := call.usage.prompt_tokens - before.usage.prompt_tokens) < 0:
        return None
    written = before.usage.output_tokens
    said = Source.REPLIES, written * BYTES_PER_TOKEN if written <= growth else _message_size(reply)
    new = _pieces(turn.messages, tasks, is_reply=lambda _: False)  # They follow the model's last reply.
    kept = sorted(((share.source, share.tokens) for share in shares), key=lambda piece: CACHE_ORDER.index(piece[0]))
    return _priced(call, [*kept, *scaled([said, *new], growth)])


def _rates(call: Call) -> PromptRates | None:
    if not call.usage or call.cost_usd is None or call.output_cost_usd is None or call.cache_read_cost_usd is None:
        return None
    read = call.usage.cache_read_tokens
    fresh_cost = call.cost_usd - call.output_cost_usd - call.cache_read_cost_usd
    if fresh := call.usage.prompt_tokens - read:
        return PromptRates(fresh_cost / fresh, call.cache_read_cost_usd / max(1, read))
    return PromptRates(0.0, (call.cache_read_cost_usd + fresh_cost) / max(1, read))  # with any fee for the request


def _add_shares(shares: Iterable[Share]) -> tuple[Share, ...]:
    grouped: defaultdict[Source, list[Share]] = defaultdict(list)
    for share in shares:
        grouped[share.source].append(share)
    return tuple(
        Share(source, sum(s.tokens for s in group), _add_known([s.cost_usd for s in group]))
        for source in Source
        if (group := grouped[source])
    )


def _add_known(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(amount or 0.0 for amount in amounts)


def scaled(sizes: Sequence[Piece], tokens: int) -> Iterator[Piece]:
    """The pieces in the same proportions, adding up to `tokens`."""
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
    prices, left = _rates(call), call.usage.cache_read_tokens if call.usage else 0
    for source, size in pieces:
        cached = min(size, left)
        left -= cached
        tokens[source] += size
        costs[source] += (size - cached) * prices.fresh + cached * prices.read if prices else 0.0
    return tuple(
        Share(source, tokens[source], costs[source] if prices else None) for source in Source if tokens[source]
    )


def _pieces(messages: Iterable[Message], tasks: Sequence[str], is_reply: Callable[[Message], bool]) -> Iterator[Piece]:
    for message in messages:
        size = _message_size(message)
        if message.role == "user":
            task = max((quoted_size(task, message.text) for task in tasks), default=size)
            yield from ((Source.CONTEXT, size - task), (Source.TASK, task))
        elif message.role == "assistant" and not is_reply(message):
            yield Source.CONTEXT, size
        else:
            yield SOURCES[message.role], size


def _message_size(message: Message) -> int:
    calls = sum(_size(call.name) + _json_size(call.arguments) for call in message.tool_calls)
    return _size(message.reasoning) + _size(message.text) + calls


def quoted_size(task: str, text: str) -> int:
    """How much of the task is in the text. A harness may indent it, or escape a part."""
    if task in text:
        return _size(task)
    lines = {line.strip() for line in task.splitlines()}
    return min(sum(_size(line) for line in lines if len(line) >= QUOTED_LINE and line in text), _size(text))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _json_size(value: object) -> int:
    return _size(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
