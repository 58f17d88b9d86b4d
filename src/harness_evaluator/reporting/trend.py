"""An arm's trend as a table, as sentences, and as the places of its charts' marks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from harness_evaluator.reporting.change import RunValue
from harness_evaluator.reporting.layouts import INTERVAL, interval
from harness_evaluator.reporting.tables import Bar, Column, Note, Table, Value
from harness_evaluator.stats import Estimate
from harness_evaluator.stats.trend import ArmTrend, TrendPoint
from harness_evaluator.wording import (
    UNKNOWN,
    at_least,
    count,
    dollars,
    footnote,
    marked,
    moment,
    one_line,
    percent,
    signed_points,
)

MOST_DATES, MOST_CHANGES, LONGEST_CHANGE = 4, 4, 160


class TrendMark(NamedTuple):
    """A point of a chart. Its places are shares of the chart's width, and of its height from the top."""

    point: TrendPoint
    x: float
    y: float | None
    """None where the figure is unknown."""
    span: tuple[float, float] | None
    partial: bool
    text: str


@dataclass(frozen=True, slots=True)
class TrendChart:
    """A page draws it in percentages. One drawing for each of many arms would be slow, and could hold no links."""

    title: str
    marks: list[TrendMark]
    steps: list[tuple[TrendMark, TrendMark]]
    """Only between figures that can be compared."""
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]


def trend_charts(trend: ArmTrend) -> list[TrendChart]:
    """Pass rate, and cost unless it is unknown in every run."""
    points = trend.points
    charts = [_chart("Pass rate", points, [(each.pass_rate, False) for each in points], (0, 0.5, 1), percent)]
    if costs := [each.cost.value for each in points if each.cost]:
        levels = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, max(costs) * 1.15 or 1)
        figures = [(each.cost, each.cost_partial) for each in points]
        charts.append(_chart("Cost of a task", points, figures, list(map(float, levels)), dollars))
    return charts


def _chart(
    title: str,
    points: Sequence[TrendPoint],
    figures: Sequence[tuple[Estimate | None, bool]],
    levels: Sequence[float],
    write: Callable[[float | None], str],
) -> TrendChart:
    def height(value: float) -> float:
        return 1 - min(value / levels[-1], 1)

    marks = {}
    for index, (point, (figure, partial)) in enumerate(zip(points, figures, strict=True)):
        # Evenly spaced, as several runs on one afternoon would cover each other on a scale of months.
        x, y, span, text = (index + 0.5) / len(points), None, None, "unknown"
        if figure:
            y, text = height(figure.value), at_least(write(figure.value), partial)
        if figure and figure.ci_low is not None and figure.ci_high is not None:
            span = (height(figure.ci_low), height(figure.ci_high))
        marks[point.run] = TrendMark(point, x, y, span, partial, text)
    whole = {run: mark for run, mark in marks.items() if mark.y is not None and not mark.partial}
    alike = (mark for mark in whole.values() if mark.point.pass_rate_change is not None)
    steps = [(whole[before], mark) for mark in alike if (before := mark.point.previous_run) in whole and before]
    placed = list(marks.values())
    return TrendChart(
        title, placed, steps, [(height(level), _on_a_scale(write(level))) for level in levels], _dates(placed)
    )


def _on_a_scale(figure: str) -> str:
    """Without the zeros that follow the cents."""
    return re.sub(r"(?<=\.\d\d)(\d*?)0+$", r"\1", figure)


def _dates(marks: Sequence[TrendMark]) -> list[tuple[float, str]]:
    """For a few marks, counted back from the latest."""
    starts = [datetime.fromisoformat(mark.point.started_at) for mark in marks]
    pattern, most = "%b %-d", MOST_DATES
    if starts[0].date() == starts[-1].date():
        pattern = "%H:%M"
    elif starts[0].year != starts[-1].year:
        pattern, most = "%Y-%m-%d", MOST_DATES - 1
    every = math.ceil(len(marks) / most)
    return [(mark.x, start.strftime(pattern)) for mark, start in zip(marks, starts, strict=True)][::-every]


def trend_table(trend: ArmTrend, start: int = 0, end: int | None = None) -> Table:
    """The latest run first."""
    points = trend.points[::-1][start:end]
    several_sets = any(point.task_set > 1 for point in trend.points)
    runs = [RunValue(marked(point.run, point.mismatch), run=point.run) for point in points]
    task_notes = [
        Note("Task set", [f"set {point.task_set}" if several_sets else "" for point in points]),
        Note("No result", [f"{point.no_result:,}" for point in points], "{} with no result"),
    ]
    steps = [one_line(point.previous_run or "", 24) for point in points]
    table = Table(
        [
            Column("Run", runs, [Note("Started", [moment(point.started_at) for point in points])], kind="prose"),
            Column("Tasks", [_tasks(point) for point in points], task_notes),
            _pass_rates(points),
            _costs(points),
            Column(
                "Change",
                [_step(point) for point in points],
                [Note("From", steps, "from {}")],
                hint="Opens the comparison",
            ),
            Column("What else changed", [_changes(point) for point in points], kind="prose"),
        ]
    )
    return table if len(trend.points) > 1 else table.without("Change", "What else changed")


def _tasks(point: TrendPoint) -> str:
    return f"{point.tasks:,}" + (f" of {point.own_tasks:,}" if point.own_tasks > point.tasks else "")


def _pass_rates(points: Sequence[TrendPoint]) -> Column:
    rates = [point.pass_rate for point in points]
    values = [Value(percent(rate.value), bar=Bar(rate.value, rate.ci_low, rate.ci_high)) for rate in rates]
    own = [percent(point.own_pass_rate) if point.own_tasks > point.tasks else "" for point in points]
    notes = [Note(INTERVAL, [interval(rate, percent) for rate in rates]), Note("On all", own, "{} on all its tasks")]
    return Column("Pass rate", values, notes)


def _costs(points: Sequence[TrendPoint]) -> Column:
    values = [at_least(dollars(each.cost.value), each.cost_partial) if each.cost else UNKNOWN for each in points]
    return Column("Cost of a task", values, [Note(INTERVAL, [interval(each.cost, dollars) for each in points])])


def _step(point: TrendPoint) -> Value:
    if point.previous_run is None:
        return Value("")
    text = "other tasks" if point.pass_rate_change is None else f"{signed_points(point.pass_rate_change)} pts"
    return RunValue(text, run=point.run, baseline=point.previous_run)


def _changes(point: TrendPoint) -> str:
    said = [one_line(str(each), LONGEST_CHANGE) for each in point.changes[:MOST_CHANGES]]
    more = len(point.changes) - len(said)
    return " ".join([*said, *([f"And {more:,} more."] if more else [])])


def about_tasks(trend: ArmTrend) -> str:
    """What the figures rest on."""
    points, tasks = trend.points, count(trend.points[-1].tasks, "task")
    if len(points) == 1:
        return f"One run, on {tasks}."
    if any(point.task_set > 1 for point in points):
        return f"{len(points)} runs, on {max(point.task_set for point in points)} sets of tasks."
    if all(point.tasks == point.own_tasks for point in points):
        return f"{len(points)} runs, on the same {tasks}."
    return f"{len(points)} runs, on the {tasks} that they have in common."


def trend_caveats(trend: ArmTrend) -> Iterator[str]:
    if any(point.task_set > 1 for point in trend.points):
        yield "Compare only runs on the same set of tasks. A gap between two sets is not a change in the arm."
    if any(point.tasks < point.own_tasks for point in trend.points):
        yield "A task is left out if it changed between the runs, or if one of them has no result for it."
    yield from (footnote(f"In {point.run}, the arm", point.mismatch) for point in trend.points if point.mismatch)
