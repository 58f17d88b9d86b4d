"""The decision's chart, as Chromium lays it out."""

import math
from itertools import combinations

import pytest

from harness_evaluator.reporting.charts import decision_chart
from harness_evaluator.reporting.rendering import html_environment
from harness_evaluator.stats import decide
from tests.stats.simulation import row

LONG = "a-very-long-name-that-goes-on-and-on-"
CASES = {
    "two": [("claude-code", "claude-sonnet-5", 30, 1.15), ("codex", "gpt-5.5", 28, 0.71)],
    "equal and free": [(f"harness-{n}", "model", 40, 0.0) for n in range(5)],
    "long names": [(f"{LONG}{n}", f"{LONG}{n}", 20 + n, 1.0 + n / 9) for n in range(4)],
    "unknown": [("codex", "gpt-5.5", 30, None), ("gemini-cli", "gemini-3-flash", 30, None), ("pi", "gpt-5.5", 9, 0.3)],
    "sixteen": [(f"harness-{n % 4}", f"model-{n // 4}", 26 + n % 5, None if n < 4 else 0.4 + n / 9) for n in range(16)],
    "the demo": [
        ("pi", "m", 40, 0.019),
        ("codex", "m", 40, 0.032),
        ("opencode", "m", 40, 0.042),
        ("claude", "m", 40, 0.1),
    ],
    "close": [("claude-code", "m", 36, 1.0), ("mini-swe-agent", "m", 37, 1.1), ("gemini-cli", "m", 34, 0.9)],
    "sixteen equal": [(f"harness-{n}", "model", 40, 0.5) for n in range(16)],
}
BOXES = "texts => texts.map(text => [text.textContent, text.getBoundingClientRect().toJSON()])"


def chart_of(arms):
    rows = [
        row(harness, f"t{task}", 0, task < passes, model=model, total_cost=cost)
        for task in range(40)
        for harness, model, passes, cost in arms
    ]
    return decision_chart(decide(rows), tuple(sorted({harness for harness, *_ in arms})))


@pytest.mark.parametrize("case", CASES)
def test_every_arm_is_labelled_and_no_text_covers_another(page, case):
    chart = chart_of(CASES[case])
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 700})
        page.set_content(f"<style>{html_environment().globals['style']}</style>{chart.svg}")
        boxes = page.locator("svg text").evaluate_all(BOXES)
        for (one, a), (other, b) in combinations(boxes, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            up = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert across < 1 or up < a["height"] / 4, (one, other)  # a line's box is taller than its letters
        assert all(box["left"] >= 0 and box["right"] <= width for _, box in boxes)
    texts = [text for text, _ in boxes]
    if chart.numbered:
        assert {str(number + 1) for number in range(len(CASES[case]))} <= set(texts)
    else:
        assert all(any(text.startswith(harness[:9]) for text in texts) for harness, *_ in CASES[case])
    assert ("unknown" in texts) == any(cost is None for *_, cost in CASES[case])
    assert not (case in ("two", "the demo") and chart.numbered)


@pytest.mark.parametrize("case", ["the demo", "close", "two"])
def test_a_label_is_nearer_to_its_own_point_than_to_any_other(page, case):
    page.set_content(f"<style>{html_environment().globals['style']}</style>{chart_of(CASES[case]).svg}")
    painted = "nodes => nodes.map(node => [getComputedStyle(node).fill, node.getBoundingClientRect().toJSON()])"
    dots = dict(page.locator("svg use[style*='fill: var(--c']").evaluate_all(painted))
    labels = page.locator("svg text[style*='fill: var(--c']").evaluate_all(painted)
    assert len(dots) == len(CASES[case]) <= len(labels)
    for paint, label in labels:
        assert min(dots, key=lambda dot: distance(label, dots[dot])) == paint


def distance(label, dot):
    x, y = (dot["left"] + dot["right"]) / 2, (dot["top"] + dot["bottom"]) / 2
    return math.hypot(max(label["left"] - x, 0, x - label["right"]), max(label["top"] - y, 0, y - label["bottom"]))
