from dataclasses import replace
from xml.etree import ElementTree

import pytest

from harness_evaluator.reporting.charts import cost_chart, frontier, growth_chart
from harness_evaluator.stats import Entry, Estimate
from tests.reporting.runs import SCRIPT

BLANK = Entry("swe", "model", None, "", 8, 40, 20, 0, 0, 0, False, ci_low=0.0, ci_high=1.0)


def entries(**points):
    return tuple(
        replace(BLANK, harness=name, cost=None if cost is None else Estimate(cost), pass_rate=rate)
        for name, (cost, rate) in points.items()
    )


def texts(chart):
    svg = ElementTree.fromstring(chart.replace("xlink:href", "href"))
    return [text.text for text in svg.iter("text")]


def test_the_frontier_holds_those_that_nothing_beats_on_both_counts():
    board = entries(
        best=(3, 0.9),
        expensive=(4, 0.9),
        cheap=(1, 0.5),
        twin=(1, 0.5),
        idle=(0, 0),
        weak=(2, 0.4),
        unpriced=(None, 1.0),
    )
    assert [entry.harness for entry in frontier(board)] == ["cheap", "twin", "best"]


@pytest.mark.parametrize(("costs", "tick"), [((0, 0), "$0.00"), ((0.002, 40), "$1.00"), ((0.0004, 0.0009), "$0.0005")])
def test_the_cost_axis_fits_free_tiny_and_far_apart_costs(costs, tick):
    chart = cost_chart(entries(a=(costs[0], 0.5), b=(costs[1], 0.5), unpriced=(None, 1.0)), ("a", "b", "unpriced"))
    assert {"a", "b", "unpriced", "unknown", tick} <= set(texts(chart.svg))


def test_nothing_known_is_no_chart():
    assert cost_chart(entries(a=(None, 0.5)), ("a",)) is None
    assert growth_chart((("a", (None, None)), ("b", ())), ("a", "b")) is None


def test_a_name_stays_text_and_every_colour_is_the_theme_s():
    chart = growth_chart((("<b>$x$</b>", (100, None, 300)), (SCRIPT, (50,))), ("<b>$x$</b>", SCRIPT))
    assert "<b>$x$</b>" in texts(chart) and "<script" not in chart
    assert "var(--c0)" in chart and ": #" not in chart
