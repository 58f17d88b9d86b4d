import numpy as np
import pytest
from pytest import approx

from harness_evaluator.stats import analyze_results
from tests.stats.simulation import grid, row, simulate

# Milliken and Johnson's unbalanced ratings of three machines by six workers, as printed in the SAS/STAT User's Guide.
MACHINES = {
    "A": [[52.0], [51.8, 52.8], [60.0], [51.1, 52.3], [50.9, 51.8, 51.4], [46.4, 44.8, 49.2]],
    "B": [[64.0], [59.7, 60.0, 59.0], [68.6, 65.8], [63.2, 62.8, 62.2], [64.8, 65.0], [43.7, 44.2, 43.0]],
    "C": [
        [67.5, 67.2, 66.9],
        [61.5, 61.7, 62.3],
        [70.8, 70.6, 71.0],
        [64.1, 66.2, 64.0],
        [72.1, 72.0, 71.1],
        [62.0, 61.4, 60.5],
    ],
}


def analysis(rows, **options):
    (only,) = analyze_results(rows, **options)
    return only


def variances(model):
    return {part.source: part.variance for part in model.variance}


def test_the_mixed_model_reproduces_the_machines_example():
    """Against nlme's `lme(score ~ Machine, MachinesUnbal, random = ~1 | Worker/Machine)`, after Pinheiro and Bates."""
    rows = [
        row(machine, f"worker{worker}", repeat, success=score / 100)
        for machine, workers in MACHINES.items()
        for worker, scores in enumerate(workers)
        for repeat, score in enumerate(scores)
    ]
    model = analysis(rows).mixed_model
    assert model.converged
    assert model.formula == "success ~ C(harness) + (1|task) + (1|harness:task)"
    assert [term.estimate * 100 for term in model.coefficients] == approx([52.354000, 7.962446, 13.918222], abs=1e-5)
    intervals = [bound * 100 for term in model.coefficients[1:] for bound in (term.ci_low, term.ci_high)]
    assert intervals == approx([3.027774, 12.89712, 8.995455, 18.84099], abs=1e-4)
    deviations = [variances(model)[source] ** 0.5 * 100 for source in ("task", "harness × task", "residual")]
    assert deviations == approx([4.738731, 3.772811, 0.9332027], abs=1e-4)


def two_models(seed=3):
    random = np.random.default_rng(seed)
    task, by_harness, by_model, by_both = (random.normal(size=(12, *shape)) for shape in ((), (3,), (2,), (3, 2)))
    means = 0.5 + 0.04 * (task[:, None, None] + by_harness[:, :, None] + by_model[:, None, :] + by_both)
    return [
        row(f"h{h}", f"t{t}", repeat, model=f"m{m}", success=mean + 0.03 * h + 0.05 * m + random.normal(0, 0.03))
        for (t, h, m), mean in np.ndenumerate(means)
        for repeat in range(random.integers(4))
    ]


def test_two_models_with_missing_cells_agree_with_statsmodels(recwarn):
    import pandas
    from statsmodels.formula.api import mixedlm

    rows = two_models()
    frame = pandas.DataFrame([(r.success, r.harness, r.model, r.task_id) for r in rows], columns=["y", "h", "m", "t"])
    effects = {"1": "0 + C(h)", "2": "0 + C(m)", "3": "0 + C(h):C(m)"}
    theirs = mixedlm("y ~ C(h) + C(m)", frame, groups="t", re_formula="1", vc_formula=effects).fit(gtol=1e-6)
    ours = analysis(rows).mixed_model
    assert [term.estimate for term in ours.coefficients] == approx(list(theirs.fe_params), abs=1e-4)
    assert [term.std_error for term in ours.coefficients] == approx(list(theirs.bse_fe), rel=0.02)
    assert list(variances(ours).values())[2:] == approx(
        [theirs.cov_re.iloc[0, 0], *theirs.vcomp, theirs.scale], rel=0.01
    )


def test_the_decomposition_recovers_known_variances():
    random = np.random.default_rng(0)
    rows = [
        row(harness, f"t{task}", repeat, success=level + shift + affinity + random.normal(0, 0.05))
        for task, level in enumerate(random.normal(0.5, 0.08, 600))
        for harness, shift in (("a", -0.06), ("b", 0.06))
        for affinity in [random.normal(0, 0.04)]
        for repeat in range(3)
    ]
    model = analysis(rows).mixed_model
    expected = {"harness": 0.06**2, "task": 0.08**2, "harness × task": 0.04**2, "residual": 0.05**2}
    assert variances(model) == approx(expected, rel=0.15)
    assert sum(part.share for part in model.variance) == approx(1)


def test_the_bootstrap_is_seeded_and_resamples_tasks():
    rows = simulate(np.random.default_rng(0), {"a": 0}, 25, 4)
    first = analysis(rows).bootstrap["a"]
    assert first == analysis(rows[::-1]).bootstrap["a"] != analysis(rows, seed=1).bootstrap["a"]
    assert first.ci_low < first.value < first.ci_high
    assert analysis(rows * 10).bootstrap["a"] == first, "more repeats of the same tasks are no more tasks"


def test_consistency():
    (entry,) = analysis(grid({"a": [2, 1, 0, 2]}, repeats=2)).consistency
    assert (entry.results, entry.mean.value, entry.min, entry.max, entry.unsteady) == (8, 0.625, 0, 1, 0.25)
    assert (entry.std, entry.cv) == approx((0.517549, 0.828079), abs=1e-6)


def test_tracks_are_analysed_apart():
    rows = grid({"a": [5, 4, 5]}) + grid({"a": [0, 1, 0]}, track="open_ended")
    means = {each.track: each.bootstrap["a"].value for each in analyze_results(rows)}
    assert means == approx({"swe": 14 / 15, "open_ended": 1 / 15})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (grid({"a": [3], "b": [1]}), "at least two tasks"),
        (grid({"a": [5, 5], "b": [5, 5]}), "every result has a success of 1"),
        (grid({"a": [0, 0], "b": [0, 0]}), "every result has a success of 0"),
        (grid({"oracle": [5, 5], "noop": [0, 0]}), "leaves no error to estimate"),
        (grid({"a": [5, 0], "b": [5, 0]}), "leaves no error to estimate"),
        ([row("a", "t0"), row("b", "t1", passed=False)], "too few tasks were run by more than one harness"),
        ([row("a", "t0", exit_class="retryable_kill")], "There are no results"),
    ],
)
def test_results_that_support_no_model_say_why(rows, message):
    found = analysis(rows)
    assert found.mixed_model is None
    assert message in found.warnings[0]


@pytest.mark.parametrize(
    ("rows", "sources"),
    [
        (grid({"a": [5, 2, 0, 4]}), ["task", "residual"]),
        (grid({"a": [1, 0, 1]}, 1), ["task and residual"]),
        (grid({"a": [1, 0, 1, 1], "b": [1, 0, 0, 1]}, 1), ["harness", "task", "harness × task and residual"]),
        (grid({"a": [5, 0, 5, 5], "b": [5, 0, 0, 5]}), ["harness", "task", "harness × task", "residual"]),
    ],
)
def test_thin_designs_keep_the_terms_that_they_can_tell_apart(rows, sources):
    model = analysis(rows).mixed_model
    assert model.converged
    assert list(variances(model)) == sources


def test_a_harness_that_is_confounded_with_its_model_is_flagged():
    found = analysis(grid({"a": [5, 2, 0, 4]}, model="x") + grid({"b": [3, 3, 1, 0]}, model="y"))
    assert [term.factor for term in found.mixed_model.coefficients] == ["intercept", "harness"]
    assert "include the effect of the model" in found.warnings[-1]


def test_fewer_than_thirty_results_get_a_warning():
    rows = simulate(np.random.default_rng(0), {"a": 0}, 30, 1)
    assert analysis(rows).warnings == ()
    assert analysis(rows[1:]).warnings[0].startswith("Only 29 results")


def test_a_fit_with_no_maximum_gets_a_warning():
    """Only the model's interaction with the task varies, so the likelihood grows as the residual shrinks."""
    rows = grid({"a": [1, 0, 1], "b": [1, 0, 1]}, 1, model="x") + grid({"a": [0, 0, 1], "b": [0, 0, 1]}, 1, model="y")
    found = analysis(rows)
    assert not found.mixed_model.converged
    assert any("did not converge" in warning for warning in found.warnings)
