import json
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, strategies as st

from harness_evaluator.records import Call, CallState, Capture, Trace
from harness_evaluator.store import Store
from harness_evaluator.store.calls import INSERT, CaptureReader, CaptureWriter
from harness_evaluator.store.schema import SCHEMA
from harness_evaluator.wire import Api, Usage


def call(name, run="run", cell="cell", **fields):
    return Call(str(name), Trace(run, cell, 1, "work"), cell, "anthropic", Api.MESSAGES, "POST", "/", 1.5, **fields)


def conversation(seed, turns):
    """Nothing in it compresses. Each request has a new opening, and its two cache markers move."""
    chance = random.Random(seed)
    system, history = chance.randbytes(10_000).hex(), []
    for turn in range(turns):
        history.append({"role": "user", "content": chance.randbytes(300).hex()})
        marked = [each | {"cache_control": {}} if n in (turn // 2, turn) else each for n, each in enumerate(history)]
        yield json.dumps({"nonce": chance.random(), "messages": marked, "system": system}).encode()


async def test_a_call_reads_back_as_it_was_last_recorded(tmp_path):
    first, alone = call("b", spend_usd=2.0), replace(call("a"), trace=None, api=None)
    with Store.open(tmp_path / "db", create=True) as store:
        for each in (first, alone, call("c", "other")):
            await store.calls.record(each)
        first = replace(first, state=CallState.COMPLETE, usage=Usage(0, 2), raw_usage={"usage": {}}, spend_usd=0.5)
        await store.calls.record(first)
        assert store.calls.select()[:2] == [first, alone]
        assert (store.calls.select("run", "cell"), store.calls.select("run", "none")) == ([first], [])
        assert (store.calls.spend("run"), store.calls.spend("none"), store.calls.capture("b")) == (0.5, 0, Capture())


async def test_abandoned_calls_keep_their_reservation(tmp_path):
    with Store.open(tmp_path / "db", create=True) as store:
        for each in (call(1, spend_usd=2.0), call(2, state=CallState.COMPLETE), call(3, "other")):
            await store.calls.record(each)
        store.calls.abandon("run")
        assert [each.state for each in store.calls.select()] == ["unknown", "complete", "pending"]
        assert store.calls.spend("run") == 2


@pytest.mark.parametrize("threads", [1, 3])
async def test_conversations_of_200_turns_take_under_a_twentieth_and_read_back_whole(tmp_path, threads):
    turns = zip(*(conversation(seed, 200) for seed in range(threads)), strict=True)
    captures = [Capture((("a", "é"),), body, (), b"reply") for bodies in turns for body in bodies]
    with Store.open(tmp_path / "db", create=True) as store:
        for number, capture in enumerate(captures):
            await store.calls.record(call(number))
            await store.calls.keep(call(number), capture)
    assert (tmp_path / "db").stat().st_size < sum(len(capture.request_body) for capture in captures) / 20
    with Store.open(tmp_path / "db") as store:
        assert store.calls.capture("199") == captures[199]
        assert [store.calls.capture(each.id) for each in store.calls.select()] == captures


BODIES = st.lists(st.sampled_from([b"a" * 2000, b"ab" * 700, b"c", b"\x37\xa4\x30\xec"]), max_size=8).map(b"".join)


@given(st.lists(st.tuples(BODIES, BODIES), max_size=12))
def test_any_bodies_read_back_in_any_order(pairs):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA)
        writer, reader = CaptureWriter(), CaptureReader()
        for number, (request, response) in enumerate(pairs):
            connection.execute(INSERT, writer.row(call(number), Capture((), request, (), response)))
        for number, (request, response) in reversed(list(enumerate(pairs))):
            assert reader.read(connection, str(number)) == Capture((), request, (), response)
