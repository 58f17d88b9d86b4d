"""Charts, drawn by Matplotlib as inline SVG that takes its colours from the page's theme."""

import io
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from harness_evaluator.reporting.decisions import stopped_early
from harness_evaluator.reporting.labels import LINE_HEIGHT, REACHES, Area, Place, place_labels
from harness_evaluator.reporting.text import plain
from harness_evaluator.stats import Entry, Estimate
from harness_evaluator.stats.anatomy import Source, TurnPrompt
from harness_evaluator.stats.decision.records import CostBasis, Decision
from harness_evaluator.stats.frontier import Offer
from harness_evaluator.wording import MARK, marked, some, tokens

WIDTH, HEIGHT, TALL, FONT = 460, 280, 440, 12
"""In points, which a page shows as about as many pixels."""
COLOURS = 8
MAX_LABEL = 22
"""The most characters of a name that a chart shows."""
MOST_NAMED = 8
"""A chart of more points numbers them."""
BAND = 0.25
"""The width of the band for unknown costs, as a share of the scale's."""

# Matplotlib cannot use CSS variables, so each is drawn in a placeholder colour that is replaced in the SVG.
_VARIABLES = (
    "ink",
    "muted",
    "line",
    "card",
    "wash",
    *(f"c{n}" for n in range(COLOURS)),
    *(s.name.lower() for s in Source),
)
_PAINT = {name: f"#0a0b{number:02x}" for number, name in enumerate(_VARIABLES)}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "chart",
    "text.parse_math": False,
    "font.size": FONT,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.edgecolor": _PAINT["line"],
    "axes.labelcolor": _PAINT["muted"],
    "grid.color": _PAINT["line"],
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    **{f"{axis}tick.labelcolor": _PAINT["muted"] for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}
_drawing = threading.Lock()  # the style is global while a chart is drawn


def colour(name: str, names: Sequence[str]) -> str:
    """The CSS variable of one of `names`, with or without its mark."""
    name = name if name in names else name.removesuffix(MARK)
    return f"c{names.index(name) % COLOURS}" if name in names else "muted"


def frontier(entries: Sequence[Entry]) -> list[Entry]:
    """Those that passed something and that no other matches or beats on both counts, the cheapest first."""
    offers = {e: Offer(round(e.pass_rate, 9), e.cost.value) for e in entries if e.cost and e.pass_rate}
    best = (entry for entry, offer in offers.items() if offer.is_on_frontier(offers.values()))
    return sorted(best, key=lambda entry: offers[entry].cost)


@dataclass(frozen=True, slots=True)
class Chart:
    svg: Markup
    caption: str
    numbered: bool
    """Its points bear their numbers, from 1, as their names did not fit."""


class _Label(NamedTuple):
    text: str
    x: float
    y: float
    paint: str


@dataclass(frozen=True, slots=True)
class _Point:
    name: str
    label: str
    paint: str
    rate: Estimate | None
    cost: Estimate | None
    on_frontier: bool
    partial: bool
    hollow: bool = False
    chosen: bool = False


@lru_cache(maxsize=256)  # a live page asks for the same charts every two seconds
def cost_chart(entries: tuple[Entry, ...], harnesses: tuple[str, ...]) -> Chart | None:
    """The harnesses of one leaderboard. None if no cost is known."""
    best, most = frontier(entries), max(entry.tasks for entry in entries)
    points = [
        _Point(
            name=entry.label,
            label=_short(entry.label),
            paint=_PAINT[colour(entry.harness, harnesses)],
            rate=None if entry.pass_rate is None else Estimate(entry.pass_rate, entry.ci_low, entry.ci_high),
            cost=entry.cost,
            on_frontier=entry in best,
            partial=entry.partial,
            hollow=bool(entry.not_needed) and entry.tasks < most,
        )
        for entry in entries
    ]
    return _scatter(points, HEIGHT)


@lru_cache(maxsize=64)
def decision_chart(decision: Decision, harnesses: tuple[str, ...]) -> Chart | None:
    """Every arm of a track. A label leaves out what all of them share. None if no cost is known."""
    arms = [each.arm for each in decision.arms]
    varied = [part for part in ("harness", "model", "reviewer") if len({getattr(arm, part) for arm in arms}) > 1]
    parts = varied or ["harness"]
    points = [
        _Point(
            name=each.label,
            label=marked("\n".join(_short(getattr(each.arm, part) or "no reviewer") for part in parts), each.mismatch),
            paint=_PAINT[colour(each.arm.harness, harnesses)],
            rate=each.pass_rate,
            cost=None if each.cost_basis is CostBasis.UNKNOWN else each.cost,
            on_frontier=each.on_frontier,
            partial=each.cost_basis is CostBasis.PARTIAL,
            hollow=stopped_early(each, decision),
            chosen=each.arm == decision.choice,
        )
        for each in decision.arms
    ]
    return _scatter(points, HEIGHT if len(points) <= MOST_NAMED else TALL)


def _scatter(points: Sequence[_Point], height: int) -> Chart | None:
    """Pass rate against cost, with both intervals. Points of unknown cost stand in a band of their own."""
    rates = {point: point.rate for point in points if point.rate}
    costs = {point: point.cost.value for point in rates if point.cost}
    if not costs:
        return None
    unpriced = [point for point in rates if point not in costs]
    with _axes("Mean cost of a task", lambda share: f"{share:.0%}", height) as axes:
        lowest = min(rate.ci_low or 0 for rate in rates.values())
        floor = math.floor(lowest * 5) / 5  # points need no zero, and close rates need the room
        axes.set_ylim(floor - 0.04 * (1 - floor), 1 + 0.06 * (1 - floor))
        _cost_axis(axes, min(costs.values()), max(costs.values()))
        end = axes.get_xlim()[1]
        across = costs | dict(zip(unpriced, _unknown_band(axes, len(unpriced)), strict=True))
        if steps := sorted((cost, rates[point].value) for point, cost in costs.items() if point.on_frontier):
            steps.append((end, steps[-1][1]))
            axes.step(*zip(*steps, strict=True), where="post", color=_PAINT["muted"], linewidth=1, dashes=(3, 3))
        for point, rate in rates.items():
            _draw_point(axes, point, across[point], rate, end)
        named = [_Label(point.label, across[point], rate.value, point.paint) for point, rate in rates.items()]
        distinct = len({label.text for label in named}) == len(named)
        fit = len(named) <= MOST_NAMED and all(place and place.clear for place in _label_places(axes, named))
        numbered = not (distinct and fit)
        numbers = [label._replace(text=str(points.index(point) + 1)) for point, label in zip(rates, named, strict=True)]
        _label(axes, numbers if numbered else named)
        best = ", ".join(point.name for point in costs if point.on_frontier) or "none"
        svg = _svg(axes, f"Cost against pass rate. On the frontier: {best}.")
    return Chart(svg, _caption(list(rates), numbered), numbered)


def _unknown_band(axes: Axes, points: int) -> list[float]:
    """Add a band beyond the scale of costs, and give evenly spaced places in it."""
    if not points:
        return []
    (start, end), to_data = axes.get_xlim(), axes.transAxes + axes.transData.inverted()
    shares = [1 + BAND / 2, 1 + BAND, *(1 + BAND * (number + 1) / (points + 1) for number in range(points))]
    middle, edge, *places = (float(to_data.transform((share, 0))[0]) for share in shares)
    last_tick = to_data.transform((0.93, 0))[0]  # a later one would run into the band's own
    ticks = [tick for tick in axes.get_xticks() if start <= tick <= last_tick]
    axes.set_xticks([*ticks, middle], [*map(_amount, ticks), "unknown"])
    axes.axvspan(end, edge, color=_PAINT["wash"], linewidth=0, zorder=0)
    axes.set_xlim(start, edge)
    return places


def _draw_point(axes: Axes, point: _Point, x: float, rate: Estimate, end: float) -> None:
    y, faint = rate.value, {"color": point.paint, "alpha": 0.3, "linewidth": 1.5}
    axes.plot([x, x], [rate.ci_low or 0.0, rate.ci_high or y], **faint)  # type: ignore[arg-type]
    if point.cost:
        axes.plot([point.cost.ci_low or x, min(point.cost.ci_high or x, end)], [y, y], **faint)  # type: ignore[arg-type]
    dot: Mapping[str, Any] = {"marker": "o", "clip_on": False, "zorder": 4 if point.chosen else 3}
    fill = _PAINT["card"] if point.hollow else point.paint
    axes.plot(x, y, markersize=9, markeredgewidth=2, color=point.paint, markerfacecolor=fill, **dot)
    if point.chosen:
        axes.plot(x, y, markersize=18, markeredgewidth=1.5, color=_PAINT["ink"], markerfacecolor="none", **dot)


def _caption(points: Sequence[_Point], numbered: bool) -> str:
    partial = [point.name for point in points if point.cost and point.partial]
    sentences = {
        "The ring marks the choice.": any(point.chosen for point in points),
        "The dashed line is the frontier: the best pass rate for the money.": any(p.on_frontier for p in points),
        "Faint lines are 95% intervals.": True,
        "A hollow point stopped early.": any(point.hollow for point in points),
        "The numbers are the table's rows.": numbered,
        f"The cost of {some(partial, 3)} may be higher.": partial,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def growth_chart(lines: Iterable[tuple[str, Sequence[int | None]]], names: Sequence[str]) -> Markup | None:
    """Each name's prompt size by turn. A turn of unknown size leaves a gap."""
    if not (drawn := [(name, sizes) for name, sizes in lines if any(sizes)]):
        return None
    with _axes("Turn", tokens) as axes:
        ends = []
        for name, sizes in drawn:
            known = [math.nan if size is None else size for size in sizes]
            style = {"marker": "o", "markersize": 4} if len(sizes) < 25 else {}
            axes.plot(range(1, len(sizes) + 1), known, color=_PAINT[colour(name, names)], linewidth=2, **style)  # type: ignore[arg-type]
            ends.append([(name, turn, size) for turn, size in enumerate(sizes, 1) if size][-1])
        turns = max(len(sizes) for _, sizes in drawn)
        _turn_axis(axes, turns, room=0.3)
        axes.set_ylim(0, max(size or 0 for _, sizes in drawn for size in sizes) * 1.12)
        labels = [_Label(_short(name), turn, size, _PAINT[colour(name, names)]) for name, turn, size in ends]
        _label(axes, labels, [_along(line) for line in axes.lines])
        return _svg(axes, "Prompt size by turn. " + " ".join(f"{n} reaches {tokens(size)}." for n, _, size in ends))


def context_chart(prompts: Sequence[TurnPrompt]) -> Markup | None:
    """One cell's prompts by turn, split by source, with a line for how much the cache held."""
    if not any(prompt.shares for prompt in prompts):
        return None
    with _axes("Turn", tokens) as axes:
        edges, floor = [turn + 0.5 for turn in range(len(prompts) + 1)], [0] * len(prompts)
        for source in Source:
            sizes = [sum(share.tokens for share in prompt.shares if share.source is source) for prompt in prompts]
            if any(sizes):
                top = [below + size for below, size in zip(floor, sizes, strict=True)]
                axes.stairs(top, edges, baseline=floor, fill=True, color=_PAINT[source.name.lower()])
                floor = top
        cached = [math.nan if prompt.cache_read_tokens is None else prompt.cache_read_tokens for prompt in prompts]
        axes.stairs(cached, edges, baseline=None, color=_PAINT["ink"], linewidth=1.25, linestyle=(0, (3, 2)))
        _turn_axis(axes, len(prompts))
        axes.set_ylim(0, max(floor) * 1.05)
        return _svg(axes, f"Prompt size by turn, from {tokens(floor[0] or None)} to {tokens(floor[-1] or None)}.")


@contextmanager
def _axes(across: str, write_up: Callable[[float], str], height: int = HEIGHT) -> Iterator[Axes]:
    with _drawing, matplotlib.rc_context(_STYLE):
        figure = Figure((WIDTH / 72, height / 72), dpi=72)
        axes = figure.add_axes((0.115, 45 / height, 0.865, 1 - 50 / height), xlabel=across)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: write_up(value).replace(".0k", "k")))
        yield axes


def _cost_axis(axes: Axes, low: float, high: float) -> None:
    if low > 0 and high > 12 * low:
        axes.set(xscale="log", xlim=(low / 1.8, high * 2.2), xlabel=f"{axes.get_xlabel()} (log scale)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 200 * low else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.set_xlim(0, high * 1.3 or 1)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], prune="upper"))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda amount, _: _amount(amount)))


def _amount(usd: float) -> str:
    return "$" + re.sub(r"0{1,6}$", "", f"{usd:.8f}")


def _turn_axis(axes: Axes, turns: int, room: float = 0) -> None:
    axes.set_xlim(0.5, turns * (1 + room) + 0.5)
    ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(1, turns + 0.5)
    axes.set_xticks([tick for tick in ticks if 1 <= tick <= turns])


def _along(line: Line2D) -> NDArray[np.float64]:
    turns, sizes = np.asarray(line.get_xydata()).T
    steps = np.linspace(turns[0], turns[-1], 30)
    return np.column_stack((steps, np.interp(steps, turns, sizes)))


def _short(name: str) -> str:
    name = " ".join(plain(name).split())
    return name if len(name) <= MAX_LABEL else f"{name[: MAX_LABEL // 2]}…{name[1 - MAX_LABEL // 2 :]}"


def _label_places(
    axes: Axes, labels: Sequence[_Label], lines: Sequence[NDArray[np.float64]] = ()
) -> list[Place | None]:
    pixels = axes.transData.transform([(label.x, label.y) for label in labels])
    spots = [(label.text, x, y) for label, (x, y) in zip(labels, pixels, strict=True)]
    taken = [Area.around(x, y, 8, 8) for _, x, y in spots]
    taken += [Area.around(x, y, 1, 1) for line in lines for x, y in axes.transData.transform(line)]
    return place_labels(spots, taken, Area(axes.bbox.x0, axes.bbox.y0, WIDTH, axes.figure.bbox.y1))


def _label(axes: Axes, labels: Sequence[_Label], lines: Sequence[NDArray[np.float64]] = ()) -> None:
    """Name each point, clear of the points, the lines and the other names. A thin line leads to a distant name."""
    for label, place in zip(labels, _label_places(axes, labels, lines), strict=True):
        if place:
            # Line by line, as Matplotlib would align them by the widths in a font that the page does not use.
            for row, text in enumerate(label.text.split("\n")):
                x, y = axes.transData.inverted().transform((place.x, place.area.top - (row + 0.5) * LINE_HEIGHT))
                axes.text(x, y, text, color=label.paint, ha=place.align, va="center", zorder=5)
            if place.reach > REACHES[0]:
                edge = place.area.nearest(*axes.transData.transform((label.x, label.y)))
                x, y = axes.transData.inverted().transform(edge)
                axes.plot([label.x, x], [label.y, y], color=label.paint, linewidth=0.6, scalex=False, scaley=False)


def _svg(axes: Axes, description: str) -> Markup:
    file = io.StringIO()
    axes.figure.figure.savefig(file, format="svg", transparent=True)
    drawing = file.getvalue().partition('<g id="figure_1">')[2]
    drawing = re.sub(r'<g id="[^"]*">', "<g>", drawing)  # a page holds several charts
    drawing = re.sub(r'style="[^"]*"', lambda style: _themed(style[0]), drawing)
    height = round(axes.figure.bbox.height)
    opening = f'<svg class="chart" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(plain(description))}">'
    return Markup(f"{opening}<g>{drawing}")


def _themed(style: str) -> str:
    style = re.sub(r'font[a-z-]*: [^;"]*;? ?', "", style)
    return re.sub(r"#0a0b(..)", lambda paint: f"var(--{_VARIABLES[int(paint[1], 16)]})", style)
