"""Why a cell cost what it did, from the calls that the gateway captured."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness_evaluator import wire
from harness_evaluator.records import JUDGE_PHASE, Call
from harness_evaluator.stats.anatomy.records import (
    Anatomy,
    CacheBreak,
    Context,
    PhaseAnatomy,
    Share,
    SideCalls,
    TokenBreakdown,
)
from harness_evaluator.stats.anatomy.split import SOURCES, add_known, add_shares, extend, rates, split
from harness_evaluator.store import Store
from harness_evaluator.store.totals import cost_of, is_partial, usage_of
from harness_evaluator.wire import Conversation, Exchange, Message, Purpose, Turn

CACHE_SLACK = 256
"""Providers cache in blocks, and never the last few tokens. A smaller shortfall is no break."""
UNCHANGED = "nothing changed in the text: the cache expired or missed, or a setting changed"


@dataclass(frozen=True, slots=True)
class PhaseConversation:
    name: str
    conversation: Conversation
    calls: dict[str, Call]
    """By id, oldest first: one for each turn of each thread."""

    def continuations(self) -> Iterator[tuple[Call, Turn, Call, Message]]:
        """Each call that continues another, with its turn, that other call and its reply."""
        threads = (self.conversation.main, *self.conversation.side)
        turns = {turn.call_id: turn for thread in threads for turn in thread.turns}
        for call in self.calls.values():
            if follows := turns[call.id].follows:
                yield call, turns[call.id], self.calls[follows], turns[follows].reply


def cell_conversation(store: Store, run: str, cell_id: str) -> list[PhaseConversation]:
    """The final attempt's conversations, in order. The judge's is named `JUDGE_PHASE`."""
    return list(_read(store, run, cell_id, lambda call, prompt: None))


def cell_anatomy(store: Store, run: str, cell_id: str) -> Anatomy:
    return read_cell(store, run, cell_id)[0]


def read_cell(store: Store, run: str, cell_id: str) -> tuple[Anatomy, list[PhaseConversation]]:
    """Both of the above, for one reading of the captures."""
    attempt = store.attempt(run, cell_id)
    tasks = [task for phase in (attempt.phases if attempt else ()) if (task := phase.prompt.strip())]
    shares: dict[str, tuple[Share, ...]] = {}

    def measure(call: Call, prompt: wire.Prompt) -> None:
        judging = call.trace and call.trace.phase == JUDGE_PHASE
        shares[call.id] = split(call, prompt, () if judging else tasks)

    phases = list(_read(store, run, cell_id, measure))
    work = [phase for phase in phases if phase.name != JUDGE_PHASE]
    for phase in work:
        for call, turn, before, reply in phase.continuations():
            shares[call.id] = extend(call, turn, before, reply, shares[before.id], tasks) or shares[call.id]
    judge = [phase for phase in phases if phase.name == JUDGE_PHASE]
    anatomy = Anatomy(
        _breakdown(work, shares),
        tuple(PhaseAnatomy(p.name, _breakdown([p], shares), _growth(p, shares), tuple(_breaks(p))) for p in work),
        _breakdown(judge, shares) if judge else None,
    )
    return anatomy, phases


def _final_calls(store: Store, run: str, cell_id: str) -> list[Call]:
    """The calls of the last attempt that was recorded, or else of the one under way."""
    attempt = store.attempt(run, cell_id)
    number = attempt.number if attempt else store.row(run, cell_id).attempts
    return [call for call in store.calls.select(run, cell_id) if call.trace and call.trace.attempt == number]


def _read(
    store: Store, run: str, cell_id: str, look: Callable[[Call, wire.Prompt], None]
) -> Iterator[PhaseConversation]:
    """Reads one capture at a time, and shows its prompt to `look` before letting it go."""

    def exchange(call: Call) -> Exchange:
        found = Exchange(call.id, wire.Prompt(), wire.Message("assistant"))
        if endpoint := wire.endpoint(call.method, call.path):
            found = store.calls.capture(call.id).exchange(call, endpoint)
        look(call, found.prompt)
        return found

    phases: dict[str, dict[str, Call]] = {}
    for call in _final_calls(store, run, cell_id):
        endpoint = wire.endpoint(call.method, call.path)
        if call.trace and (call.usage or (endpoint and endpoint.billable and not endpoint.retrieves)):
            phases.setdefault(call.trace.phase, {})[call.id] = call
    for name, calls in phases.items():
        yield PhaseConversation(name, wire.read_conversation(map(exchange, calls.values())), calls)


def _breakdown(phases: Sequence[PhaseConversation], shares: dict[str, tuple[Share, ...]]) -> TokenBreakdown:
    calls = [call for phase in phases for call in phase.calls.values()]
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
        shares=add_shares(share for call in calls for share in shares[call.id]),
        input_tokens=usage.prompt_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        output_cost_usd=add_known([call.output_cost_usd for call in calls if call.usage]) if usage else None,
        cost_usd=cost_of(calls),
        partial=is_partial(calls),
        side_calls=tuple(_side_calls(purpose, group) for purpose, group in side.items() if purpose is not Purpose.MAIN),
        tool_calls=dict(tools.most_common()),
    )


def _side_calls(purpose: Purpose, calls: Sequence[Call]) -> SideCalls:
    usage, models = usage_of(calls), sorted({call.model for call in calls if call.model})
    return SideCalls(purpose, len(calls), tuple(models), usage.total_tokens if usage else None, cost_of(calls))


def _growth(phase: PhaseConversation, shares: dict[str, tuple[Share, ...]]) -> tuple[Context, ...]:
    contexts = []
    for number, turn in enumerate(phase.conversation.main.turns, start=1):
        usage = phase.calls[turn.call_id].usage
        tokens, cached = (usage.prompt_tokens, usage.cache_read_tokens) if usage else (None, None)
        contexts.append(Context(number, turn.call_id, tokens, cached, shares[turn.call_id]))
    return tuple(contexts)


def _breaks(phase: PhaseConversation) -> Iterator[CacheBreak]:
    """The provider's counts say whether the cache broke, and the prompts say why."""
    numbers = {turn.call_id: number for number, turn in enumerate(phase.conversation.main.turns, start=1)}
    hits = [call for call in phase.calls.values() if call.usage and call.usage.cache_read_tokens]
    read_rates = {call.model: prices.read for call in hits if (prices := rates(call))}
    for call, turn, before, _ in phase.continuations():
        if (lost := _lost(turn, call, before)) <= CACHE_SLACK:
            continue
        prices, read_rate = rates(call), read_rates.get(call.model)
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
