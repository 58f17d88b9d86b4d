import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.orchestrator import execute, make_plan
from harness_evaluator.orchestrator.estimates import Range
from harness_evaluator.orchestrator.forecast import forecast
from harness_evaluator.orchestrator.pilot import pilot_cells
from harness_evaluator.scripted import Say
from tests.agents import ASK
from tests.support import FIX, IN_SHELL, Stored, command, run, run_file, tiny_task

ASKER = command("asker", ASK)
# The typical task has 12,800 tokens of output, so at this price it costs $1.28.
MODEL = {"name": "m", "provider": "anthropic", "api_key_env": "DUMMY", "price": {"input": 0, "output": 100}}
TYPICAL = 1.28


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("DUMMY", "dummy-key-for-a-test")


def tasks(folder, number):
    for index in range(number):
        tiny_task(folder, id=f"t{index}", **IN_SHELL)


def plan_of(folder, **keys):
    return make_plan(RunConfig.from_yaml(run_file(folder, **{"harnesses": [ASKER], "models": [MODEL], **keys})))


def ahead_of(folder, **keys):
    return forecast(plan_of(folder, **keys))[1]


def bundled(folder, task, **keys):
    return ahead_of(folder, task_library_path=None, tasks=[task], **keys)


def served(provider, **entry):
    return MODEL | {"base_url": provider.serve([Say("Hi")]), **entry}


def test_with_no_history_the_cost_follows_the_price_and_the_time_is_a_guess(tmp_path):
    tasks(tmp_path, 4)
    listed = {"name": "a label", "model_id": "claude-sonnet-4-5", "provider": "anthropic"}
    ahead = ahead_of(tmp_path, models=[MODEL, listed], repeats=2, parallel_runs=4, agent_timeout_seconds=600)
    costs = {each.arm.model: each.outlook.billed_usd.likely / 8 for each in ahead.arms}
    assert costs == pytest.approx({"m": TYPICAL, "a label": 0.84}, abs=0.01)
    total = ahead.total
    assert total.billed_usd.low < total.billed_usd.likely / 2 < total.billed_usd.high / 4
    assert (total.from_list_prices, total.from_results, total.guessed_cells) == (True, False, 16)
    assert (ahead.wall_seconds, ahead.cost_usd) == (Range(480, 1200, 2400), None)


def test_more_workers_than_cells_save_no_time(tmp_path):
    assert ahead_of(tmp_path, parallel_runs=64).wall_seconds == ahead_of(tmp_path, parallel_runs=1).wall_seconds


@pytest.mark.parametrize(
    ("keys", "billed", "subscription", "unpriced"),
    [
        ({"models": [MODEL | {"price": None}]}, None, 0, ("m",)),
        ({"models": [MODEL | {"price": {"input": 0, "output": 0}}]}, 0, 0, ()),
        ({"models": [MODEL | {"cost_mode": "subscription"}], "cell_budget_usd": 0.1}, 0, TYPICAL, ()),
        ({"models": [MODEL | {"cost_mode": "subscription", "price": None}]}, 0, None, ("m",)),
        ({"models": [MODEL | {"provider": "scripted"}]}, 0, 0, ()),
        ({"harnesses": [{"name": "oracle", "adapter": "oracle"}], "models": [MODEL | {"price": None}]}, 0, 0, ()),
        ({"cell_budget_usd": 0.5}, 0.5, 0, ()),
    ],
)
def test_who_pays(tmp_path, keys, billed, subscription, unpriced):
    total = ahead_of(tmp_path, **keys).total
    figures = [each and each.likely for each in (total.billed_usd, total.subscription_usd)]
    assert (figures, total.unpriced) == (pytest.approx([billed, subscription]), unpriced)
    assert "cell_budget_usd" not in keys or total.billed_usd.high <= keys["cell_budget_usd"] + 1e-9


def test_phases_rounds_and_the_judge_are_paid_for(tmp_path):
    reviewer = MODEL | {"name": "r", "role": "review", "cost_mode": "subscription"}
    phases = bundled(tmp_path, "multi-phase-bugfix-001", models=[MODEL, reviewer]).total
    assert (phases.billed_usd.likely, phases.subscription_usd.likely) == pytest.approx((2 * TYPICAL, TYPICAL))
    once, loop = (bundled(tmp_path, "loop-metering-001", judge_loop={"max_rounds": n}).total for n in (1, 4))
    assert (once.billed_usd.likely, loop.billed_usd) == (pytest.approx(TYPICAL), once.billed_usd * Range(1, 2, 4))
    judged = bundled(tmp_path, "open-design-001", models=[MODEL | {"provider": "scripted"}], judge=MODEL)
    assert judged.total.billed_usd.likely == pytest.approx(0.2)


def test_how_far_the_budget_goes(tmp_path):
    tasks(tmp_path, 10)
    free = {"name": "oracle", "adapter": "oracle"}
    short = ahead_of(tmp_path, budget_usd=4.5 * TYPICAL).budget
    assert (short.cells, short.tasks) == (4, 4)
    assert ahead_of(tmp_path, budget_usd=4.5 * TYPICAL, harnesses=[ASKER, free]).budget.tasks in (4, 5)
    assert ahead_of(tmp_path, budget_usd=0, models=[MODEL | {"cost_mode": "subscription"}]).budget.cells == 10


async def test_history_counts_only_for_the_same_harness_and_model_under_any_label(tmp_path, provider):
    tasks(tmp_path, 1)
    model = served(provider)
    cost = (await run(tmp_path, harnesses=[ASKER], models=[model])).row().total_cost

    def likely(harness=ASKER, **entry):
        ahead = ahead_of(tmp_path, name="next", harnesses=[harness], models=[model | entry])
        assert ahead.total.from_results == (not ahead.total.guessed_cells)
        return ahead.total.billed_usd.likely

    assert likely() == likely(ASKER | {"name": "renamed"}, name="label", model_id="m") == pytest.approx(cost)
    assert likely(model_id="other") == likely(effort="high") == pytest.approx(TYPICAL)
    assert likely({"name": "asker", "adapter": "pi"}) == likely(command("asker", "true")) == pytest.approx(TYPICAL)
    assert likely(price={"input": 0, "output": 200}) == pytest.approx(2 * TYPICAL)
    assert likely(provider="scripted") == 0

    mixed = ahead_of(tmp_path, harnesses=[ASKER, command("new", "true")], models=[model], repeats=3, budget_usd=9)
    assert (mixed.finished, mixed.estimated, mixed.cost_usd) == (1, 2, pytest.approx(2 * cost))
    assert (mixed.total.billed_usd.likely, mixed.budget.left_usd) == pytest.approx((2 * cost + 3 * TYPICAL, 9 - cost))


def test_a_cap_below_the_likely_cost_is_noticed(tmp_path):
    assert [ahead_of(tmp_path, cell_budget_usd=cap).total.over_cell_budget for cap in (1, 2)] == [1, 0]


async def test_results_on_another_runs_tasks_are_a_rough_guide_until_this_one_has_its_own(tmp_path, provider):
    tasks(tmp_path, 8)
    tiny_task(tmp_path, id="other", task_prompt="Small.", **IN_SHELL)
    harness = command("asker", f'case "$(cat)" in Make*) {ASK}; {ASK};; esac; {ASK}')
    keys = {"harnesses": [harness], "models": [served(provider)]}
    small = (await run(tmp_path, tasks=["other"], **keys)).row().total_cost
    plan = plan_of(tmp_path, name="next", tasks=["t*"], **keys)
    assert forecast(plan)[1].total.from_other_tasks
    await execute(plan, pilot=True)
    total = forecast(plan)[1].total
    assert (total.from_other_tasks, total.billed_usd.likely) == (False, pytest.approx(3 * 3 * small))


async def test_results_that_a_lower_cap_cut_short_are_no_guide(tmp_path, provider):
    tasks(tmp_path, 1)
    keys = {"harnesses": [command("twice", f"{ASK}; {ASK}")], "models": [served(provider)]}
    assert (await run(tmp_path, cell_budget_usd=1e-9, **keys)).row().stop_reason == "cell_budget"
    assert ahead_of(tmp_path, name="next", cell_budget_usd=1e-9, **keys).total.from_results
    assert ahead_of(tmp_path, name="next", **keys).total.billed_usd.likely == pytest.approx(TYPICAL)


def test_a_pilot_has_every_arm_even_if_few_tasks_use_it(tmp_path):
    tasks(tmp_path, 30)
    steps = [
        {"name": "work", "task_prompt": "Do it."},
        {"name": "check", "task_prompt": "Look.", "model_role": "review"},
    ]
    for index in range(20):
        tiny_task(tmp_path, id=f"p{index}", track="multi_phase", phases=steps[: 1 if index else 2], **IN_SHELL)
    plan = plan_of(tmp_path, models=[MODEL, MODEL | {"name": "r", "role": "review"}], repeats=3)
    cells = pilot_cells(plan)
    assert {(cell.arm, cell.track) for cell in cells} == {(cell.arm, cell.track) for cell in plan.cells}
    assert (len(cells), len({cell.task_id for cell in cells})) == (21, 11)


async def test_a_pilot_projects_the_rest_and_counts_toward_it(tmp_path, provider):
    tasks(tmp_path, 7)
    harnesses = [ASKER, command("twice", f"{ASK}; {ASK}")]
    plan = plan_of(tmp_path, harnesses=harnesses, models=[served(provider)], stop="when_settled")
    for _ in range(2):
        piloted = await execute(plan, pilot=True)
        assert (piloted.results, piloted.complete, len(provider.requests)) == (10, True, 15)
    _, ahead = forecast(plan)
    assert (ahead.total.cells, ahead.total.from_list_prices, ahead.total.guessed_cells) == (4, False, 0)
    whole = await execute(plan)
    assert ahead.total.billed_usd.likely == pytest.approx(whole.spend_usd - piloted.spend_usd)
    assert ahead.whole_run_usd.likely == pytest.approx(whole.spend_usd)
    assert [row.attempts for row in Stored(tmp_path).rows] == [1] * 14


async def test_cells_that_a_settled_run_was_spared_are_priced_only_for_a_new_question(tmp_path):
    tasks(tmp_path, 20)
    harnesses = [command("fixer", FIX), {"name": "noop", "adapter": "noop"}]
    keys = {"harnesses": harnesses, "models": [MODEL | {"provider": "scripted"}], "stop": "when_settled"}
    spared = (await execute(plan_of(tmp_path, **keys))).not_needed
    ahead = ahead_of(tmp_path, budget_usd=9, **keys)
    assert spared and (ahead.not_needed, ahead.total.cells) == (spared, 0)
    assert ahead_of(tmp_path, **keys | {"stop": "never"}).total.cells == spared
    assert ahead_of(tmp_path, repeats=2, **keys).total.cells == spared + 40
