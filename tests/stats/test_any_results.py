"""However sparse or odd a run is, its figures are finite and lie in their intervals."""

import json
from dataclasses import asdict

import pytest
from hypothesis import given, strategies as st

from harness_evaluator.stats import analyze_results, boards
from tests.stats.simulation import row

AMOUNTS = st.sampled_from([None, 0.0, 1e-6, 0.5, 2.0, 4e4])
CELLS = st.builds(
    row,
    st.sampled_from("abc"),
    st.sampled_from("tuvw"),
    model=st.sampled_from("mn"),
    exit_class=st.sampled_from(["pass", "pass", "fail", "fail", "retryable_kill", None]),
    success=st.sampled_from([0.0, 0.5, 1.0]),
    total_cost=AMOUNTS,
    latency_ms=AMOUNTS,
)


@pytest.mark.filterwarnings("error")
@given(st.lists(CELLS, min_size=1, max_size=6) | st.lists(CELLS, min_size=7, max_size=40))
def test_any_results(rows):
    found, (analysis,) = boards(rows), analyze_results(rows)
    json.dumps([*map(asdict, found), asdict(analysis)], allow_nan=False)
    excuses = [text for text in analysis.warnings if text.startswith(("No mixed model: ", "There are no results"))]
    assert len(excuses) == (0 if analysis.mixed_model else 1)
    if model := analysis.mixed_model:
        assert all(term.ci_low < term.estimate < term.ci_high for term in model.coefficients)
        assert all(part.variance >= 0 for part in model.variance)
        assert sum(part.share for part in model.variance) == pytest.approx(1)
    for board in found:
        assert board.verdict
        assert all(entry.ci_low <= entry.pass_rate <= entry.ci_high for entry in board.entries if entry.results)
        assert all(pair.ci_low <= pair.difference <= pair.ci_high for pair in board.comparisons)
