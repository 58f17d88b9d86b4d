"""An arm's habits are unknown, and not zero, where its conversations were not kept."""

from pytest import approx

from harness_evaluator.stats.harness_anatomy import run_anatomy
from harness_evaluator.store import Store
from harness_evaluator.wire import Usage
from tests.stats.recording import Recording, start


async def test_a_result_without_its_conversation_is_left_out_of_the_habits(tmp_path):
    with Store.open(tmp_path / "results.db", create=True) as store:
        journal = start(store, harnesses=("all", "half", "none"))
        for harness, kept in {"all": "ab", "half": "a", "none": ""}.items():
            for task in "ab":
                cell = Recording(journal, harness, task)
                await cell.call(Usage(1000, 10))
                await cell.call(Usage(1100, 10))
                await cell.ask_for_a_title(Usage(50, 5))
                cell.end()
                if task not in kept:
                    with store.connection as db:
                        db.execute("DELETE FROM captures WHERE call_id LIKE ?", [f"run/{cell.cell.id}/%"])
        arms = {arm.harness: arm for arm in run_anatomy(store, "run").arms}

    whole, half, none = arms["all"], arms["half"], arms["none"]
    assert (half.turns, half.mean.tool_calls, half.mean.side_calls) == (2, whole.mean.tool_calls, whole.mean.side_calls)
    assert half.overhead_share == approx(whole.overhead_share, abs=0.01)
    assert (none.turns, none.cache_breaks, none.overhead_tokens, none.overhead_share) == (None,) * 4
    assert none.mean.cost_usd == approx(whole.mean.cost_usd)
