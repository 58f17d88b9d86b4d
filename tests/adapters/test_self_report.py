"""A harness's own token count, against the gateway's."""

import pytest

from harness_evaluator.adapters.aider import Aider
from harness_evaluator.adapters.pi import Pi
from harness_evaluator.adapters.qwen import Qwen
from harness_evaluator.adapters.self_report import compare_self_report
from harness_evaluator.records import Call, CallState
from harness_evaluator.wire import Usage

METERED = {"edit": Usage(20, 100, 3000, 400), "commit": Usage(300, 10, 50, 0)}
CALLS = [
    Call(name, None, None, "scripted", None, "POST", "/", started, CallState.COMPLETE, usage=usage)
    for started, (name, usage) in enumerate(METERED.items())
]


@pytest.mark.parametrize(
    ("harness", "reported", "status", "left_out"),
    [
        (Aider, Usage(3770, 110), "reconciled", ()),
        (Aider, Usage(3420, 100), "discrepancy", ("commit",)),
        (Qwen, Usage(720, 110, 3050), "reconciled", ()),
        (Qwen, Usage(3770, 110), "discrepancy", ()),
        (Pi, Usage(720, 110, 3050), "discrepancy", ()),
    ],
)
def test_cached_tokens_are_compared_as_the_harness_counts_them(harness, reported, status, left_out):
    found = compare_self_report(CALLS, reported, harness.info.tolerance_pct, harness.info.counts_as_input)
    assert (found.status, found.unreported_calls) == (status, left_out)
    assert found.gateway == Usage(320, 110, 3050, 400)
