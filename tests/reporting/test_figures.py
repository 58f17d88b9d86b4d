"""Figures at the ends of their range, and fields that are too long for a spreadsheet."""

import csv
import io
import json
from typing import get_args

import pytest

from harness_evaluator import wording
from harness_evaluator.dashboard.selection import ErrorName
from harness_evaluator.evaluator.judge_loop.state import NO_SUBMISSION
from harness_evaluator.records import Row, StopReason
from harness_evaluator.reporting.cells import error_name
from harness_evaluator.reporting.exports import csv_lines
from harness_evaluator.store.totals import KILL_CLASSES
from harness_evaluator.tasks.changes import TOO_LARGE
from harness_evaluator.testing.scoring import ErrorClass


@pytest.mark.parametrize(
    ("write", "texts"),
    [
        (wording.times, {0.00004: "0.00004×", 0.000096: "0.0001×", 0.05: "0.050×", 99.97: "100×", 4e4: "40,000×"}),
        (wording.duration, {0: "0.0s", 0.02: "<0.1s", 3599: "59m59s", 3599.6: "1h00m", 94564: "26h16m"}),
        (wording.milliseconds, {0.3: "0.3ms", 12.2: "12ms"}),
        (wording.points, {0.0002: "0.02 points", 1e-16: "0.0 points", 0.01: "1 point"}),
        (wording.tokens, {2.5e6: "2.50M", 3.2e9: "3.20B"}),
        (wording.dollars_in_full, {0.00003: "$0.00003", 0.5: "$0.500"}),
        (lambda mean: wording.number(mean, 1), {0.02: "0.02", 0: "0.0", -1e-17: "0.0", 1234.56: "1,234.6"}),
        (lambda usd: wording.at_least(wording.dollars(usd), True), {0.00003: "≥$0.00", 2: "≥$2.00"}),
    ],
)
def test_nothing_is_rounded_to_zero_or_shown_in_too_small_a_unit(write, texts):
    assert {value: write(value) for value in texts} == texts


def test_a_bound_in_percent_takes_in_exactly_the_shares_that_are_shown_as_that_or_more():
    for share in (passed / tests for tests in (3, 8, 200, 999) for passed in range(tests + 1)):
        text = wording.percent(share)
        shown = 0 if text == "<1%" else int(text.strip(">%"))
        assert wording.least_shown_as(shown) <= share
        assert shown == 100 or share < wording.least_shown_as(shown + 1), share


def test_the_filter_knows_every_class_of_failure():
    assert set(get_args(ErrorName)) == {*ErrorClass, *KILL_CLASSES.values(), NO_SUBMISSION, StopReason.JUDGE_ERROR}


@pytest.mark.parametrize(
    ("track", "message", "name"),
    [
        ("open_ended", "structural_failure, which caps success at 0.5: test_command.", "structural_failure"),
        ("open_ended", TOO_LARGE, "structural_failure"),
        ("swe", "ImportError: structural_failure, which caps", "crash"),
    ],
)
def test_a_failed_structural_check_is_not_known_by_its_message(track, message, name):
    row = Row("cell", "run", "harness", "model", None, "task", track, 0, error_class="crash", error_message=message)
    assert error_name(row) == name


def through_csv(column, text):
    (row,) = csv.DictReader(io.StringIO(b"".join(csv_lines([{column: text}], [column])).decode(), newline=""))
    assert len(row[column].encode("utf-16-le")) / 2 <= 32_767
    return row[column]


@pytest.mark.parametrize("character", ["x", "=", '"', "😀", "\u202e", "\ud83d"])
def test_no_character_takes_a_field_past_excel_s_limit(character):
    for length in (5461, 5462, 16_384, 32_766, 32_767):
        through_csv("diff", character * length)
    assert through_csv("diff", character * 300_000).startswith("[Cut: the middle of these 300,000 characters")


def test_a_field_that_fits_is_whole_and_one_of_json_stays_json():
    assert through_csv("diff", "x" * 32_766) == "x" * 32_766
    metadata = json.loads(through_csv("harness_metadata", json.dumps({"phases": [{"n": 1}] * 9000, "model": "m"})))
    assert metadata["model"] == "m" and metadata["cut"].startswith("1 of 2 entries")
    first, *_, last = json.loads(through_csv("finding_details", json.dumps([{"kind": "k"}] * 9000)))
    assert first == {"kind": "k"} and "JSON report" in last["cut"]
