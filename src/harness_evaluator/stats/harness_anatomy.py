"""Each arm's anatomy over all of its results, and why the arms' costs differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from harness_evaluator.records import Arm, Row
from harness_evaluator.stats.analysed_samples import AnalysedSample, analysed_samples
from harness_evaluator.stats.anatomy import OVERHEAD, Share, SideCalls, Source, TokenBreakdown
from harness_evaluator.stats.cost_gaps import CostGap, board_gaps, choice_gaps
from harness_evaluator.stats.decision.records import Decision
from harness_evaluator.stats.ranking import Board
from harness_evaluator.stats.samples import BoardKey, Floats, read_samples
from harness_evaluator.store import Store
from harness_evaluator.wording import marked


@dataclass(frozen=True, slots=True)
class HarnessAnatomy:
    """Means per cell over an arm's results on one track. Every task weighs the same, as on the leaderboard."""

    track: str
    model: str
    reviewer: str | None
    harness: str
    sampled: int
    """Always `cells`, as every result is read."""
    cells: int
    scripted: bool
    mean: TokenBreakdown
    first_prompt: tuple[Share, ...]
    """The main thread's first prompt, which is sent before any work is done."""
    turns: float | None
    growth: tuple[int, ...]
    """The first phase's median prompt size, for each turn that at least half of the cells reached."""
    cache_breaks: float | None
    mismatch: str = ""

    @property
    def arm(self) -> Arm:
        return Arm(self.harness, self.model, self.reviewer)

    @property
    def label(self) -> str:
        return marked(self.harness, self.mismatch)

    @property
    def overhead_tokens(self) -> int | None:
        """What the harness adds to the task in its first prompt, and so in each later one."""
        return self.first_prompt_tokens(*OVERHEAD)

    @property
    def overhead_share(self) -> float | None:
        """The share that is overhead, of the input that could be read."""
        read = sum(share.tokens for share in self.mean.shares if share.source is not Source.UNREAD)
        unread = sum(share.tokens for share in self.mean.shares) - read
        resent = sum(share.tokens for share in self.mean.shares if share.source in OVERHEAD)
        return resent / (self.mean.input_tokens - unread) if read and self.mean.input_tokens else None

    def first_prompt_tokens(self, *sources: Source) -> int | None:
        return sum(s.tokens for s in self.first_prompt if s.source in sources) if self.first_prompt else None


@dataclass(frozen=True, slots=True)
class RunAnatomy:
    arms: list[HarnessAnatomy]
    """One for each track and arm that made calls."""
    of_boards: dict[BoardKey, list[CostGap]]
    of_choice: dict[str, list[CostGap]]
    """By track, the decision's choice against the arms of other leaderboards, where there are any."""

    @property
    def cost_gaps(self) -> list[CostGap]:
        return [*chain(*self.of_boards.values(), *self.of_choice.values())]

    def gaps_on(self, board: HarnessAnatomy | Board) -> list[CostGap]:
        """Those of a leaderboard, or of the one that an arm is on."""
        return self.of_boards.get(BoardKey(board.track, board.model, board.reviewer), [])


def run_anatomy(
    store: Store, run: str, rows: Iterable[Row] | None = None, decided: Iterable[Decision] = ()
) -> RunAnatomy:
    """Pass `rows` if they have been read already, and the run's decisions to have their choices explained too."""
    boards = read_samples(store.rows(run) if rows is None else rows)
    analysed = {each.sample: each for each in analysed_samples(store, run, chain(*boards.values()))}
    return RunAnatomy(
        [_entry(each) for each in analysed.values()],
        {key: board_gaps(samples, analysed) for key, samples in boards.items()},
        {decision.track: gaps for decision in decided if (gaps := choice_gaps(decision, analysed))},
    )


def by_board(anatomy: Iterable[HarnessAnatomy]) -> Iterator[tuple[str, list[HarnessAnatomy]]]:
    """The entries of each track, model and reviewer, with that leaderboard's title."""
    for key, found in groupby(anatomy, lambda each: BoardKey(each.track, each.model, each.reviewer)):
        group = list(found)
        yield key.title(any(each.scripted for each in group)), group


def _entry(cells: AnalysedSample) -> HarnessAnatomy:
    sample, with_first_prompt = cells.sample, cells.sample.weights(cells.first_prompt[:, 0])
    analysed = sample.weights(cells.turns)
    return HarnessAnatomy(
        *sample.group,
        sample.harness,
        sampled=len(sample.results),
        cells=len(sample.results),
        scripted=sample.scripted,
        mean=_breakdown(cells),
        first_prompt=tuple(_shares(cells.first_prompt, with_first_prompt, with_first_prompt)),
        turns=_mean(cells.turns, analysed),
        growth=tuple(_growth(cells)),
        cache_breaks=_mean(cells.cache_breaks, analysed),
        mismatch=sample.mismatch,
    )


def _breakdown(cells: AnalysedSample) -> TokenBreakdown:
    """The totals come from the rows, as the leaderboard's do."""
    sample = cells.sample
    # These were summed with the weights of all results, but only those whose conversation was read had any to add.
    unread = float(cells.call_weights[np.isnan(cells.turns)].sum())
    scale = 1 / (1 - unread) if unread < 1 else 1
    side_calls = (
        SideCalls(
            purpose,
            means.calls * scale,
            tuple(sorted(means.models)),
            _rounded(means.tokens and means.tokens * scale),
            means.cost_usd and means.cost_usd * scale,
        )
        for purpose, means in sorted(cells.side_calls.items())
    )
    tool_calls = sorted(cells.tool_calls.items(), key=lambda item: (-item[1], item[0]))
    return TokenBreakdown(
        calls=_mean(cells.calls, sample.weights(cells.calls)) or 0,
        shares=tuple(_shares(cells.input, cells.token_weights, cells.cost_weights)),
        input_tokens=_rounded(_mean(sample.prompt_tokens, cells.token_weights)),
        output_tokens=_rounded(_mean(sample.column("output_tokens"), cells.token_weights)),
        output_cost_usd=_mean(cells.output_cost, cells.cost_weights),
        cost_usd=_mean(cells.costs, cells.cost_weights),
        partial=sample.partial > 0,
        side_calls=tuple(side_calls),
        tool_calls={tool: uses * scale for tool, uses in tool_calls},
    )


def _shares(by_source: Floats, token_weights: Floats, cost_weights: Floats) -> Iterator[Share]:
    for source, tokens, costs in zip(Source, *np.split(by_source.T, 2), strict=True):
        if mean := _mean(tokens, token_weights):
            yield Share(source, round(mean), _mean(costs, cost_weights))


def _growth(cells: AnalysedSample) -> Iterator[int]:
    for sizes in cells.growth:
        if len(sizes) * 2 < len(cells.growth[0]) or not sizes:
            return
        yield round(float(np.median(sizes)))


def _mean(values: Floats, weights: Floats) -> float | None:
    """None if no result has any weight, or if one that has is unknown."""
    counted = weights > 0
    mean = float((values[counted] * weights[counted]).sum())
    return mean if counted.any() and not np.isnan(mean) else None


def _rounded(mean: float | None) -> int | None:
    return None if mean is None else round(mean)
