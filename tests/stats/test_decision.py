import json
from dataclasses import asdict, replace
from itertools import groupby
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from harness_evaluator.errors import InputError
from harness_evaluator.records import Row
from harness_evaluator.stats import Arm, decide
from harness_evaluator.stats.decision import decisions
from harness_evaluator.stats.decision.bounds import SHAPE, _last_bound
from tests.stats.replay import PUBLISHED, drawn_trials, play, read_published, settles_wrongly, simulated_trials


def rows_of(tasks, **arms):
    """Each arm is (fails, cost), with further fields if any. It fails `fails` of every 100 tasks, evenly spread."""
    return [
        Row(
            "",
            "",
            name,
            "m",
            None,
            f"t{task}",
            "swe",
            0,
            "completed",
            exit_class=outcome,
            total_cost=cost,
            **dict(*more),
        )
        for task in range(tasks)
        for name, (fails, cost, *more) in arms.items()
        for outcome in ["fail" if (task + 1) * fails // 100 > task * fails // 100 else "pass"]
    ]


def said(decision):
    return " ".join((decision.headline, *decision.reasons, *decision.caveats))


def test_the_cheaper_of_two_equal_arms_is_settled_on():
    decision = decide(rows_of(40, dear=(20, 1.15), cheap=(20, 0.71)))
    assert (decision.choice, decision.settled, decision.contenders) == (Arm("cheap", "m"), True, (Arm("cheap", "m"),))
    assert said(decision) == (
        "Use cheap with m. It costs 38% less than dear with m ($0.71 against $1.15 a task), and passes at most 8 "
        "points less often. On the 40 tasks that both ran, it passed 80% of the time, against 80% for dear with m. "
        "Even if dear with m is 8 points better, a solved task must be worth over $5.50 to pay its extra cost. "
        "This is settled."
    )


def test_a_far_better_arm_is_chosen_at_any_price_and_told_what_a_solved_task_must_be_worth():
    decision = decide(rows_of(40, dear=(0, 3.0), cheap=(50, 1.0)))
    assert (decision.choice.harness, decision.settled, decision.shortfall) == ("dear", True, 0)
    assert decision.arms[1].against_choice.break_even_usd == pytest.approx(2 / 0.5)
    assert "costs 3.0× as much as cheap with m" in said(decision) and "worth under $4.00" in said(decision)


def test_an_open_question_names_a_choice_its_risk_and_the_price_of_an_answer():
    arms = {"dear": (0, 2.0), "cheap": (4, 1.0)}
    decision = decide(rows_of(25, **arms))
    assert (decision.choice.harness, decision.settled, len(decision.contenders)) == ("cheap", False, 2)
    assert decision.shortfall > 0.1
    assert decision.arms[1].against_choice.break_even_usd == pytest.approx(1 / 0.04)
    assert decision.more_cost_usd == pytest.approx(3 * decision.more_tasks)
    assert decide(rows_of(25 + decision.more_tasks, **arms)).settled
    assert not decide(rows_of(25 + decision.more_tasks // 3, **arms)).settled


def test_the_margin_is_what_a_team_would_give_up():
    rows = rows_of(100, dear=(0, 2.0), cheap=(8, 1.0))
    assert [decide(rows, margin=margin).choice.harness for margin in (0, 0.05, 0.2)] == ["dear", "dear", "cheap"]


def test_a_trifling_saving_does_not_outweigh_a_better_pass_rate():
    assert decide(rows_of(200, better=(0, 1.02), cheaper=(2, 1.0))).choice.harness == "better"


def test_costs_are_compared_by_their_means():
    rows = rows_of(200, spiky=(0, 0.2), steady=(0, 1.0))
    rows = [replace(row, total_cost=20.0) if row.harness == "spiky" and row.task_id[-1] == "0" else row for row in rows]
    assert decide(rows).choice.harness == "steady"


@pytest.mark.parametrize("rival_fails", [97, 100])
def test_an_arm_that_passes_nothing_is_never_praised(rival_fails):
    decision = decide(rows_of(200, idle=(100, 0.01), worker=(rival_fails, 1.0)))
    assert not any(word in said(decision) for word in ("cheap", "less than", "as much as", "Use idle"))
    assert not decision.arms[[each.arm.harness for each in decision.arms].index("idle")].on_frontier
    assert decision.choice.harness == "worker" if rival_fails < 100 else not decision.settled


def test_an_unknown_cost_is_said_to_be_so_and_is_neither_cheap_nor_expensive():
    decision = decide(rows_of(200, unpriced=(20, None), priced=(20, 1.0)))
    assert (decision.choice.harness, decision.settled, decision.more_tasks) == ("priced", False, None)
    assert "The cost of unpriced with m is unknown" in said(decision)
    lower_bounds = decide(rows_of(200, broken=(20, 0.1, {"usage_partial": True}), priced=(20, 1.0)))
    assert (lower_bounds.choice.harness, lower_bounds.settled) == ("priced", False)
    assert decide(rows_of(200, a=(22, None), b=(20, None))).contenders == (Arm("b", "m"),)


def test_an_arm_that_a_limit_held_back_is_said_to_be():
    decision = decide(rows_of(30, slow=(60, 1.0, {"stop_reason": "time_limit"}), quick=(0, 1.0)))
    assert "The limit on time stopped slow with m in 30 of 30" in said(decision)


def test_a_subscription_is_weighed_at_list_price_and_said_to_be():
    decision = decide(rows_of(60, plan=(0, 2.0, {"cost_mode": "subscription"}), key=(0, 1.0)))
    assert decision.choice.harness == "key"
    assert "The cost of plan with m is at list price" in said(decision)


@pytest.mark.parametrize("tasks", [1, 2, 3])
def test_a_handful_of_tasks_settles_nothing(tasks):
    assert not decide(rows_of(tasks, good=(0, 1.0), bad=(100, 2.0))).settled


def test_three_tasks_that_agree_give_the_exact_bound():
    assert decide(rows_of(3, cheap=(0, 1.0), dear=(0, 2.0))).shortfall == 0.64  # 1 - 0.05 ** (1 / 3), rounded up


def test_repeats_of_a_few_tasks_are_not_many_tasks():
    rows = [replace(row, repeat=repeat) for row in rows_of(4, dear=(0, 2.0), cheap=(0, 1.0)) for repeat in range(50)]
    assert not decide(rows).settled


def test_an_arm_with_a_lucky_result_or_two_is_not_the_choice():
    rows = rows_of(60, steady=(20, 1.0)) + rows_of(2, lucky=(0, 0.1))
    assert (decide(rows).choice.harness, decide(rows).settled) == ("steady", False)


@pytest.mark.parametrize("fails", [100, 67])
def test_a_weak_arm_is_not_the_choice_for_having_run_ahead(fails):
    decision = decide(rows_of(15, ahead=(fails, 0.0)) + rows_of(4, held_up=(0, 1.0)), planned_tasks=30)
    assert decision.choice.harness == "held_up"


def test_scattered_gaps_do_not_shrink_the_tasks_that_the_choice_rests_on():
    rows = rows_of(40, strong=(0, 1.0), **{f"weak{n}": (30, 0.5) for n in range(10)})
    missing = [row for row in rows if row.exit_class == "fail"][::11]
    gaps = {(f"weak{n % 10}", row.task_id) for n, row in enumerate(missing)} | {("weak0", "t39")}
    rows = [row for row in rows if (row.harness, row.task_id) not in gaps]
    assert decide(rows, planned_tasks=1000).choice.harness == "strong"


def test_a_few_costs_that_are_only_lower_bounds_cannot_make_an_arm_the_cheaper():
    rows = rows_of(300, broken=(0, 1.2), whole=(0, 1.0))
    for row in rows[::10]:
        row.total_cost, row.usage_partial = 0.01, True
    assert Arm("whole", "m") in decide(rows).contenders


def test_the_price_of_more_tasks_includes_the_judge():
    decision = decide(rows_of(10, a=(0, 1.0, {"judge_cost": 5.0}), b=(0, 2.0, {"judge_cost": 5.0})))
    assert decision.more_cost_usd == pytest.approx(13 * decision.more_tasks)


def test_an_arm_that_surely_passes_less_often_is_not_said_to_be_possibly_better():
    decision = decide(rows_of(10, good=(0, 1.0), bad=(70, 1.0), worse=(70, 1.0)), planned_tasks=60)
    assert (decision.settled, decision.shortfall) == (True, 0)


def test_cells_spared_for_an_arm_that_is_back_in_are_left_to_do_and_no_saving():
    rows = rows_of(20, a=(0, 1.0), b=(10, 1.0))
    rows[20:] = [replace(row, status="not_needed", exit_class=None) for row in rows[20:]]
    decision = decide(rows, planned_tasks=20)
    assert (decision.cells_saved, decision.cells_left) == (0, 20)
    assert "20 attempts still to do, which would cost about $20." in said(decision)


def test_an_arm_that_stopped_early_is_compared_on_shared_tasks():
    easy_then_hard = rows_of(10, on=(0, 1.0)) + rows_of(40, on=(100, 9.0))[10:]
    gap = decide(easy_then_hard + rows_of(10, off=(50, 2.0))).arms[1].against_choice
    assert (gap.tasks, gap.choice_pass_rate, gap.lead, gap.choice_cost_usd) == (10, 1, -0.5, 1)


def test_a_look_waits_for_its_tasks_and_an_arm_that_is_beaten_stays_out():
    rows = rows_of(10, early=(0, 1.0), late=(100, 1.0))
    assert [decide(rows[:cut], planned_tasks=60).settled for cut in (18, 20)] == [False, True]
    pending = [replace(rows[0], exit_class=None, status="pending"), *rows[1:]]
    assert (decide(pending, planned_tasks=60).settled, decide(pending, planned_tasks=60).next_look) == (False, 10)
    reversal = rows + rows_of(60, early=(100, 1.0), late=(0, 1.0))[20:]
    assert [decide(reversal, planned_tasks=size).choice.harness for size in (60, None)] == ["early", "late"]


def test_an_unfinished_run_needs_more_evidence_than_a_finished_one():
    done = rows_of(26, dear=(0, 2.0), cheap=(0, 1.0))
    to_come = [replace(row, repeat=1, exit_class=None, status="pending") for row in done]
    assert (decide(done).settled, decide(done + to_come).settled) == (True, False)


def test_small_losses_do_not_add_up_along_a_chain_of_cheaper_arms():
    rows = rows_of(1000, a=(0, 4.0), b=(4, 2.0), c=(0, 1.0))
    behind = {row.task_id for row in rows if row.exit_class == "fail"} | {f"t{task}" for task in range(500, 1000, 7)}
    rows = [replace(row, exit_class="fail") if row.harness == "c" and row.task_id in behind else row for row in rows]
    assert decide(rows).choice.harness != "c"


def test_a_pair_that_cannot_run_is_no_arm_and_one_with_no_result_keeps_the_question_open():
    rows = rows_of(40, good=(0, 1.0), bad=(100, 1.0), other=(0, None))

    def with_other(**fields):
        return decide(replace(row, **fields) if row.harness == "other" else row for row in rows)

    assert with_other(status="skipped", exit_class=None).settled
    killed = with_other(status="failed", exit_class="non_retryable_kill")
    assert (killed.settled, "other with m has no results" in said(killed)) == (False, True)


@pytest.mark.parametrize(("provider", "choice"), [("anthropic", "agent"), ("scripted", "reference")])
def test_the_reference_solution_is_no_option_beside_a_real_model(provider, choice):
    harnesses = [{"name": "reference", "adapter": "oracle"}, {"name": "agent", "adapter": "pi"}]
    run_file = {"harnesses": harnesses, "models": [{"name": "m", "provider": provider}]}
    (decision,) = decisions(rows_of(30, reference=(0, 0.0), agent=(20, 1.0)), run_file)
    assert decision.choice.harness == choice
    unable = [replace(row, status="skipped", exit_class=None) for row in rows_of(30, agent=(0, None))]
    assert decisions(rows_of(30, reference=(0, 0.0)) + unable, run_file)[0].choice.harness == "reference"
    (without,) = decisions(rows_of(30, reference=(0, 0.0), agent=(20, 1.0)), run_file | {"harnesses": harnesses[1:]})
    assert without.contenders == (Arm("agent", "m"),)


def test_rows_may_be_mappings_and_bad_input_is_named():
    rows = rows_of(30, a=(0, 1.0), b=(50, 1.0))
    assert decide(map(asdict, rows)) == decide(rows)
    for message, bad_rows, options in [
        ("For 10 points, write 0.1", rows, {"margin": 10}),
        ("planned_tasks", rows, {"planned_tasks": 0}),
        ("tracks open_ended and swe", [*rows, replace(rows[0], track="open_ended")], {}),
        ("no rows", [], {}),
    ]:
        with pytest.raises(InputError, match=message):
            decide(bad_rows, **options)


CELLS = st.tuples(
    st.sampled_from("abc"),
    st.integers(0, 11),
    st.sampled_from(["pass", "pass", "fail", "retryable_kill", None]),
    st.sampled_from([None, 0.0, 0.01, 5.0]),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(CELLS, min_size=1, max_size=60), st.sampled_from([None, 1, 12, 40]), st.sampled_from([0, 0.1, 0.9]))
def test_any_rows_give_a_decision_that_can_be_written(cells, planned_tasks, margin):
    rows = [Row("", "", arm, "m", None, str(n), "swe", 0, exit_class=end, total_cost=usd) for arm, n, end, usd in cells]
    decision = decide(rows, margin=margin, planned_tasks=planned_tasks)
    json.dumps(asdict(decision), allow_nan=False)
    assert (decision.choice == decision.contenders[0]) == any(end in ("pass", "fail") for _, _, end, _ in cells)
    assert "–" not in said(decision) and "nan" not in said(decision)


@pytest.mark.parametrize("looks", [1, 6, 20])
def test_the_bounds_hold_their_level_over_all_looks(looks):
    share = np.arange(1, looks + 1) / looks
    walks = np.random.default_rng(0).normal(size=(100_000, looks)).cumsum(axis=1) / looks**0.5
    assert (walks > _last_bound(looks, 0.05) * share**SHAPE).any(axis=1).mean() == pytest.approx(0.05, abs=0.002)


def test_the_replay_ends_as_a_run_that_asks_after_every_task():
    for trial in simulated_trials([0.8, 0.8, 0.7, 0.4], [1, 0.5, 0.2, 0.1], 60, 4):
        rows, done, contenders = [], [0] * 4, "0123"
        for task, its_rows in groupby(trial.rows(), lambda row: int(row.task_id)):
            rows += [row for row in its_rows if row.harness in contenders]
            done = [task + 1 if str(arm) in contenders else tasks for arm, tasks in enumerate(done)]
            decision = decide(rows, planned_tasks=60)
            contenders = [arm.harness for arm in decision.contenders]
            if decision.settled:
                break
        ending = play(trial)
        assert (ending.settled, str(ending.choice), ending.spend) == (
            decision.settled,
            contenders[0],
            trial.spend(done),
        )


@pytest.mark.parametrize("likeness", [0.84, 1])
def test_a_far_cheaper_arm_just_outside_the_margin_is_seldom_settled_on(likeness):
    trials = simulated_trials([0.75, 0.64], [1, 0.2], 100, 400, likeness=likeness)
    assert 0 < fmean(map(settles_wrongly, trials)) <= 0.05


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published results are kept outside the project")
def test_published_runs_mostly_settle_for_about_half_the_money():
    """A quick sample. The benchmark holds the targets."""
    endings = [play(trial) for trial in drawn_trials(read_published("costs.csv.gz", "swt-bench"), 200, 100)]
    assert fmean(each.settled for each in endings) > 0.65
    assert fmean(each.spend for each in endings) < 0.5
    assert fmean((each.settled and each.wrong) or each.understated for each in endings) <= 0.05
