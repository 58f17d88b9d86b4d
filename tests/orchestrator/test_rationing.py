"""A budget that cannot cover the whole run buys whole tasks."""

from collections import Counter

from tests.gateway.rig import FakeProvider
from tests.gateway.test_budget import LOOP
from tests.support import FIX, IN_SHELL, command, run, tiny_task
from tests.wire.replies import message

TEN_CALLS = LOOP.replace("while exec", "for _ in {1..10}; do exec").replace('}"; do\n', '}"\n') + FIX


async def run_short(folder, fake, **keys):
    """Two harnesses on eight tasks. Each cell costs ten cents, in ten calls."""
    fake.says(message(fresh=0, output=1000))
    for name in "abcdefgh":
        tiny_task(folder, id=name, **IN_SHELL)
    harnesses = [command(name, 'exec bash -c "$SCRIPT"', env={"SCRIPT": TEN_CALLS}) for name in ("one", "other")]
    stored = await run(folder, harnesses=harnesses, models=fake.models, parallel_runs=8, **keys)
    passes = Counter((row.task_id, row.repeat) for row in stored.rows if row.exit_class == "pass")
    return stored, [block for block, cells in passes.items() if cells == 2]


async def test_the_first_tasks_are_finished_where_eight_cells_would_each_be_half_done(tmp_path):
    async with FakeProvider() as fake:
        stored, whole = await run_short(tmp_path, fake, budget_usd=0.55)
        assert sorted(whole) == [("a", 0), ("b", 0)]
        assert sum(row.spend_usd for row in stored.rows) <= 0.56 + 1e-9
        stored, whole = await run_short(tmp_path, fake, budget_usd=1.2)
    assert len(whole) == 5
    assert sum(bool(row.spend_usd) and row.status == "pending" for row in stored.rows) <= 2
