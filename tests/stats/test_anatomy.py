from dataclasses import replace

import pytest
from pytest import approx

from harness_evaluator.records import JUDGE_PHASE
from harness_evaluator.stats import harness_anatomy
from harness_evaluator.stats.anatomy import Source, read_cell
from harness_evaluator.stats.harness_anatomy import by_board, run_anatomy
from harness_evaluator.wire import Usage
from tests.stats.recording import FRESH, READ, Recording

FIRST = Usage(cache_write_tokens=2000, output_tokens=10)
OPENING = {"system prompt": 1000, "tool definitions": 500, "injected context": 300, "task": 200}


@pytest.fixture
def cell(journal):
    return Recording(journal)


def anatomy_of(cell):
    return read_cell(cell.journal.store, "run", cell.end().cell_id)[0]


def tokens(shares):
    return {share.source: share.tokens for share in shares}


async def test_a_prompt_is_split_by_size_and_scaled_to_the_providers_count(cell):
    await cell.call(FIRST)
    assert tokens(anatomy_of(cell).total.shares) == OPENING


async def test_the_cache_pays_for_the_front_of_the_prompt(cell):
    await cell.call(Usage(input_tokens=1300, cache_read_tokens=700))
    costs = {share.source: share.cost_usd for share in anatomy_of(cell).total.shares}
    assert costs[Source.TOOLS] == approx(500 * READ)
    assert costs[Source.SYSTEM] == approx(200 * READ + 800 * FRESH)


async def test_what_the_text_does_not_show_is_charged_where_it_came_in(cell):
    """The reply's 3,000 tokens of reasoning are nowhere in the next request, but are billed with it."""
    await cell.call(Usage(cache_write_tokens=2000, output_tokens=3000), result="R" * 2000)
    await cell.call(Usage(cache_read_tokens=2000, cache_write_tokens=3500, output_tokens=10))
    found = anatomy_of(cell)
    assert tokens(found.phases[0].growth[1].shares) == OPENING | {"earlier replies": 3000, "tool results": 500}
    assert sum(share.tokens for share in found.total.shares) == found.total.input_tokens == 7500
    assert sum(share.cost_usd for share in found.total.shares) + found.total.output_cost_usd == approx(
        cell.end().total_cost
    )
    assert (found.total.tool_calls, found.phases[0].cache_breaks) == ({"bash": 2}, ())


async def test_a_task_that_the_harness_reformats_is_still_the_task(cell):
    await cell.call(FIRST)
    phases = cell.journal.store.attempt("run", cell.end().cell_id).phases
    row = cell.end(phases=(replace(phases[0], prompt=f'{"T" * 400}\nSay "done" at the end.'),))
    assert tokens(read_cell(cell.journal.store, "run", row.cell_id)[0].total.shares) == OPENING


async def test_a_cache_break_names_what_changed(cell):
    await cell.call(FIRST)
    cell.system = "At 10:01. " + cell.system
    await cell.call(Usage(cache_read_tokens=500, cache_write_tokens=1600))
    (found,) = anatomy_of(cell).phases[0].cache_breaks
    assert (found.turn, found.source, found.lost_tokens) == (2, Source.SYSTEM, 1500)
    assert found.extra_cost_usd == approx(1500 * (FRESH - READ))
    assert "became 'At 10:01." in found.detail


async def test_a_cache_that_expired_is_a_break_with_no_change(cell):
    await cell.call(FIRST)
    await cell.call(Usage(cache_write_tokens=2100))
    (found,) = anatomy_of(cell).phases[0].cache_breaks
    assert (found.source, found.lost_tokens) == (None, 2000)


async def test_a_server_with_no_cache_has_no_breaks(cell):
    for size in (2000, 2100, 2200):
        await cell.call(Usage(input_tokens=size))
    assert anatomy_of(cell).phases[0].cache_breaks == ()


async def test_what_is_unknown_stays_unknown(cell):
    await cell.call(FIRST, priced=False, body=b"\xff not JSON")
    await cell.call(None)
    total = anatomy_of(cell).total
    assert [(share.source, share.tokens, share.cost_usd) for share in total.shares] == [(Source.UNREAD, 2000, None)]
    assert (total.cost_usd, total.partial) == (None, True)


async def test_earlier_attempts_and_the_judge_are_kept_apart(journal):
    await Recording(journal).call(Usage(input_tokens=99_000))
    cell = Recording(journal, attempt=2)
    await cell.call(FIRST)
    await cell.call(Usage(input_tokens=700), phase=JUDGE_PHASE)
    found = anatomy_of(cell)
    assert (found.total.input_tokens, found.judge.input_tokens) == (2000, 700)


async def test_a_run_is_sampled_on_the_same_tasks_and_within_a_limit(journal, monkeypatch):
    for harness in "ab":
        for task in range(12):
            cell = Recording(journal, harness, f"t{task}")
            await cell.call(Usage(input_tokens=2000 + 20 * task))
            cell.end()
    first, second = run_anatomy(journal.store, "run")
    assert (first.sampled, first.cells) == (10, 12)
    assert first.mean == second.mean
    assert first.overhead_tokens == approx(0.9 * first.mean.input_tokens, abs=2)
    for limit, sampled in ((14_000, 3), (1, 1)):
        monkeypatch.setattr(harness_anatomy, "MOST_TOKENS", limit)
        assert [entry.sampled for entry in run_anatomy(journal.store, "run")] == [sampled] * 2


async def test_each_reviewer_has_an_anatomy_of_its_own(journal):
    for reviewer, size in (("kind", 3000), (None, 2000), ("harsh", 4000)):
        cell = Recording(journal, reviewer=reviewer)
        await cell.call(Usage(input_tokens=size))
        cell.end()
    found = [(title, entry.mean.input_tokens) for title, (entry,) in by_board(run_anatomy(journal.store, "run"))]
    assert found == [("m · swe", 2000), ("m reviewed by harsh · swe", 4000), ("m reviewed by kind · swe", 3000)]
