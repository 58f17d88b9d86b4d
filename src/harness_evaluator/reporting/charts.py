"""Charts, drawn by Matplotlib as inline SVG that takes its colours from the page's theme."""

import io
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from harness_evaluator.reporting.text import plain
from harness_evaluator.stats import Entry
from harness_evaluator.stats.anatomy import Source, TurnPrompt
from harness_evaluator.wording import tokens

WIDTH, HEIGHT, FONT = 460, 280, 12
"""In points, which a page shows as about as many pixels."""
COLOURS = 8
MAX_LABEL = 22
"""The most characters of a name that a chart shows."""

# Matplotlib cannot use CSS variables, so each is drawn in a placeholder colour that is replaced in the SVG.
_VARIABLES = ("ink", "muted", "line", "card", *(f"c{n}" for n in range(COLOURS)), *(s.name.lower() for s in Source))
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
    """The CSS variable of one of `names`."""
    return f"c{names.index(name) % COLOURS}" if name in names else "muted"


def frontier(entries: Sequence[Entry]) -> list[Entry]:
    """Those that no other matches or beats on both cost and pass rate, the cheapest first."""
    points = [(entry.cost.value, -round(entry.pass_rate or 0, 9), entry) for entry in entries if entry.cost]
    return [
        entry
        for cost, shortfall, entry in sorted(points, key=lambda point: point[:2])
        if not any(x <= cost and y <= shortfall and (x, y) != (cost, shortfall) for x, y, _ in points)
    ]


@lru_cache(maxsize=256)  # a live page asks for the same charts every two seconds
def cost_chart(entries: tuple[Entry, ...], harnesses: tuple[str, ...]) -> Markup | None:
    """Cost against pass rate, with both intervals. None if no cost is known."""
    if not (priced := [(entry, entry.cost, entry.pass_rate or 0.0) for entry in entries if entry.cost]):
        return None
    costs, best = [cost.value for _, cost, _ in priced], frontier(entries)
    with _axes("Mean cost of a cell", lambda share: f"{share:.0%}") as axes:
        axes.set_ylim(-0.04, 1.06)
        _cost_axis(axes, min(costs), max(costs))
        steps = [(cost.value, rate) for entry, cost, rate in priced if entry in best]
        steps = [*sorted(steps), (axes.get_xlim()[1], max(rate for _, rate in steps))]
        axes.step(*zip(*steps, strict=True), where="post", color=_PAINT["muted"], linewidth=1, dashes=(3, 3))
        for entry, cost, rate in priced:
            paint = _PAINT[colour(entry.harness, harnesses)]
            across = [cost.ci_low or cost.value, cost.ci_high or cost.value, math.nan, cost.value, cost.value]
            up = [rate, rate, math.nan, entry.ci_low or 0.0, entry.ci_high or 0.0]
            axes.plot(across, up, color=paint, alpha=0.35, linewidth=1.5)
            fill = paint if entry in best else _PAINT["card"]
            axes.plot(
                cost.value,
                rate,
                "o",
                markersize=9,
                markeredgewidth=2,
                color=paint,
                markerfacecolor=fill,
                zorder=3,
                clip_on=False,
            )
        _label(axes, [(entry.harness, cost.value, rate) for entry, cost, rate in priced], harnesses)
        return _svg(axes, f"Cost against pass rate. On the frontier: {', '.join(entry.harness for entry in best)}.")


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
        _label(axes, ends, names, [_along(line) for line in axes.lines])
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
def _axes(across: str, write_up: Callable[[float], str]) -> Iterator[Axes]:
    with _drawing, matplotlib.rc_context(_STYLE):
        axes = Figure((WIDTH / 72, HEIGHT / 72), dpi=72).add_axes((0.115, 0.16, 0.865, 0.82), xlabel=across)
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
    axes.xaxis.set_major_formatter(FuncFormatter(lambda amount, _: "$" + re.sub(r"0{1,6}$", "", f"{amount:.8f}")))


def _turn_axis(axes: Axes, turns: int, room: float = 0) -> None:
    axes.set_xlim(0.5, turns * (1 + room) + 0.5)
    ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(1, turns + 0.5)
    axes.set_xticks([tick for tick in ticks if 1 <= tick <= turns])


def _along(line: Line2D) -> NDArray[np.float64]:
    turns, sizes = np.asarray(line.get_xydata()).T
    steps = np.linspace(turns[0], turns[-1], 30)
    return np.column_stack((steps, np.interp(steps, turns, sizes)))


def _label(
    axes: Axes,
    points: Sequence[tuple[str, float, float]],
    names: Sequence[str],
    lines: Sequence[NDArray[np.float64]] = (),
) -> None:
    """Name each point, in the nearest place that covers no point, no line and no other name."""
    spots = [axes.transData.transform((x, y)) for _, x, y in points]
    taken = [(x - 6, y - 6, x + 6, y + 6) for x, y in spots]
    taken += [(x - 1, y - 1, x + 1, y + 1) for line in lines for x, y in axes.transData.transform(line)]
    for (name, *point), (x, y) in zip(points, spots, strict=True):
        text = plain(name if len(name) <= MAX_LABEL else f"{name[: MAX_LABEL // 2]}…{name[1 - MAX_LABEL // 2 :]}")
        width = len(text) * FONT * 0.58
        places = [
            (side, dy) for dy in (0 if lines else 10, 10, -10, 24, -24, -38, 38, -52, -66, -80) for side in (1, -1)
        ]
        boxes = {
            (side, dy): (left := x + 8 if side > 0 else x - 8 - width, y + dy - 6.5, left + width, y + dy + 6.5)
            for side, dy in places
        }
        side, dy = next((place for place, box in boxes.items() if _is_free(box, taken, axes)), places[0])
        taken.append(boxes[side, dy])
        style: Mapping[str, Any] = {"ha": "left" if side > 0 else "right", "va": "center", "annotation_clip": False}
        paint = _PAINT[colour(name, names)]
        axes.annotate(text, (point[0], point[1]), (8 * side, dy), textcoords="offset points", color=paint, **style)


def _is_free(box: tuple[float, ...], taken: Sequence[tuple[float, ...]], axes: Axes) -> bool:
    left, bottom, right, top = box
    inside = axes.bbox.x0 <= left and right <= WIDTH and axes.bbox.y0 <= bottom and top <= HEIGHT
    return inside and not any(left < r and lf < right and bottom < t and b < top for lf, b, r, t in taken)


def _svg(axes: Axes, description: str) -> Markup:
    file = io.StringIO()
    axes.figure.figure.savefig(file, format="svg", transparent=True)
    drawing = file.getvalue().partition('<g id="figure_1">')[2]
    drawing = re.sub(r'<g id="[^"]*">', "<g>", drawing)  # a page holds several charts
    drawing = re.sub(r'style="[^"]*"', lambda style: _themed(style[0]), drawing)
    opening = f'<svg class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(plain(description))}">'
    return Markup(f"{opening}<g>{drawing}")


def _themed(style: str) -> str:
    style = re.sub(r'font[a-z-]*: [^;"]*;? ?', "", style)
    return re.sub(r"#0a0b(..)", lambda paint: f"var(--{_VARIABLES[int(paint[1], 16)]})", style)
