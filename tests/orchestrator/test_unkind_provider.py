from tests.orchestrator.unkind import FAULTS, run_under, shuffled_deck
from tests.support import require_program


async def test_two_real_harnesses_pass_through_every_kind_of_fault(tmp_path):
    require_program("npm")
    stored, provider = await run_under(tmp_path, shuffled_deck(seed=14, rounds=1), repeats=4)
    assert sorted(provider.played) == sorted(FAULTS)
    assert [row.exit_class for row in stored.rows] == ["pass"] * 8
    drawn, held = (sum(getattr(row, column) for row in stored.rows) for column in ("spend_usd", "held_usd"))
    assert 0 < drawn - held <= provider.served_usd * 1.0001
    assert provider.served_usd <= drawn <= provider.served_usd * 1.05
    with stored.open() as store:
        attempts = [attempt for row in stored.rows for attempt in store.attempts("test", row.cell_id)]
    assert {stretch.cause for attempt in attempts for stretch in attempt.lost} >= {
        "provider_error",
        "stall",
        "suspended",
    }
