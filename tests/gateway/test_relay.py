"""Bytes go through as they come, and so do breaks."""

import asyncio
import gzip
import io
import socket

import aiohttp
import pytest
import zstandard

from harness_evaluator import wire
from harness_evaluator.errors import StoreError
from harness_evaluator.gateway import Budget
from harness_evaluator.providers.client import proxy_for
from harness_evaluator.wire import Usage
from tests.gateway.rig import BREAK, REQUEST, until
from tests.wire.replies import CHAT, SONNET, close, message, plain, start, stream, text

OPENING = stream(start(input_tokens=1000), {"type": "ping"})
REST = stream(text("Hi"), *close(output_tokens=100))
PACKERS = {"gzip": gzip.compress, "zstd": zstandard.compress}


async def test_a_request_and_its_headers_arrive_unchanged(rig):
    body = b'{ "model":"claude-sonnet-5",\n "x": 1.50, "y": "\\u00e9" }'
    sent = {"anthropic-beta": "unheard-of,other", "User-Agent": "cli/1", "X-App": "cli", "Content-Type": "x/y"}
    rig.provider.says(message(), headers={"request-id": "req_1", "retry-after": "7", "Connection": "close"})
    async with rig.granted() as lease:
        answer = await rig.ask("/v1/messages?beta=true&a=%2F", body, sent | {"x-api-key": lease.token, "TE": "x"})
    (seen,) = rig.provider.seen
    assert (seen.target, seen.body) == ("/v1/messages?beta=true&a=/", body)
    assert {name: seen.headers[name] for name in sent} == sent
    assert ("TE" in seen.headers, seen.headers["Accept-Encoding"]) == (False, "identity")
    assert [answer.headers.get(name) for name in ("request-id", "retry-after", "Connection")] == ["req_1", "7", None]


async def test_a_call_is_stored_before_it_is_forwarded_and_its_usage_before_its_end_arrives(rig):
    begin, go_on, never = asyncio.Event(), asyncio.Event(), asyncio.Event()
    rig.provider.says(begin, OPENING, go_on, REST[:-20], REST[-20:], never)
    async with rig.granted(drain_seconds=0):
        opening = asyncio.ensure_future(rig.open())
        await until(lambda: rig.provider.seen)
        assert (rig.call.state, rig.call.spend_usd > 0.01) == ("pending", True)
        begin.set()
        answer = await opening
        assert await answer.content.readexactly(len(OPENING)) == OPENING  # The ping is not held back.
        await asyncio.sleep(0.05)
        go_on.set()
        await answer.content.readexactly(len(REST))
        assert (rig.call.state, rig.call.usage) == ("complete", Usage(1000, 100))
        answer.close()
    assert (rig.call.state, rig.call.error, rig.call.spend_usd) == ("complete", None, pytest.approx(0.003))
    assert 50 <= rig.call.first_token_ms <= rig.call.latency_ms


async def test_a_stream_that_breaks_upstream_breaks_for_the_client(rig):
    arrived, budget = asyncio.Event(), Budget(5)
    rig.provider.says(OPENING, arrived, BREAK)
    async with rig.granted(budget) as lease, rig.open() as answer:
        await answer.content.readexactly(len(OPENING))
        reserved = rig.call.spend_usd
        arrived.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await answer.read()
    assert (rig.call.state, rig.call.usage, lease.health.fault()[0]) == ("partial", Usage(1000, 1), "provider_outage")
    assert budget.spent_usd == rig.call.spend_usd > rig.call.cost_usd
    assert rig.call.spend_usd <= reserved


async def test_only_a_request_that_never_left_is_free(rig):
    rig.provider.says(BREAK)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with rig.granted():
            assert (await rig.ask()).status == 502
            async with rig.lease(url=f"http://127.0.0.1:{deaf.getsockname()[1]}") as lease:
                assert (await rig.ask()).status == 502
    assert [(call.state, call.spend_usd > 0) for call in rig.calls] == [("unknown", True), ("free", False)]
    assert lease.health.fault()[0] == "provider_outage"


@pytest.mark.parametrize("begun", [True, False], ids=["in mid-stream", "before the reply"])
async def test_the_reply_is_read_on_when_its_client_has_gone(rig, begun):
    go_on = asyncio.Event()
    rig.provider.says(*([OPENING, go_on] if begun else [go_on, OPENING]), REST)
    async with rig.granted() as lease:
        asking = asyncio.create_task(rig.ask())
        await until(lambda: rig.provider.seen)
        await asyncio.sleep(0.02)
        asking.cancel()
        asyncio.get_running_loop().call_later(0.05, go_on.set)
    assert (rig.call.state, rig.call.spend_usd, lease.health.fault()) == ("complete", pytest.approx(0.003), None)


async def test_reading_on_is_bounded_and_then_the_whole_reservation_is_drawn(rig):
    budget = Budget(5)
    rig.provider.says(asyncio.Event())
    async with rig.granted(budget, drain_seconds=0.05):
        asking = asyncio.create_task(rig.ask())
        await until(lambda: rig.provider.seen)
        reserved = rig.call.spend_usd
    with pytest.raises(aiohttp.ClientError):
        await asking
    assert (rig.call.state, rig.call.usage, rig.call.cost_usd) == ("unknown", None, None)
    assert budget.spent_usd == rig.call.spend_usd == reserved


async def test_a_client_that_stops_reading_does_not_hide_the_usage(rig):
    rig.provider.says(OPENING, stream(text("x" * 10**4)) * 3000, REST)
    async with rig.granted():
        answer = await rig.open()
    answer.close()
    assert rig.call.state == "complete"


async def test_a_fault_in_the_meter_leaves_the_reply_whole(rig, monkeypatch):
    monkeypatch.setattr(wire.Meter, "feed", lambda *_: 1 / 0)
    rig.provider.says(OPENING, REST)
    async with rig.granted():
        assert (await rig.ask()).data == OPENING + REST
    assert rig.call.state == "unknown"


@pytest.mark.parametrize("coding", PACKERS)
async def test_compressed_bodies_are_metered_and_agree_with_their_headers(rig, coding):
    request, reply = PACKERS[coding](plain(REQUEST)), PACKERS[coding](message())
    rig.provider.says(reply[:30], reply[30:], headers={"Content-Encoding": coding, "Content-Length": str(len(reply))})
    async with rig.alone():
        untouched = await rig.ask(body=request, headers={"Content-Encoding": coding})
    async with rig.granted():
        searched = await rig.ask()
    assert (untouched.data, untouched.headers["Content-Encoding"], rig.provider.seen[0].body) == (
        reply,
        coding,
        request,
    )
    assert (searched.data, searched.headers.get("Content-Encoding")) == (message(), None)
    for call in rig.calls:
        capture = rig.store.calls.capture(call.id)
        assert (call.request_model, call.usage) == (SONNET, Usage(1000, 100))
        assert (capture.request_body, capture.response_body) == (plain(REQUEST), message())


async def test_bodies_that_cannot_be_decoded_still_go_through(rig):
    rig.provider.says(b"not gzip", headers={"Content-Encoding": "gzip"})
    async with rig.alone():
        assert (await rig.ask(body=b"not zstd", headers={"Content-Encoding": "zstd"})).data == b"not gzip"
    assert (rig.provider.seen[0].body, rig.call.state) == (b"not zstd", "unknown")


async def test_a_compressed_chat_stream_is_asked_for_usage_too(rig):
    async with rig.alone():
        await rig.ask(CHAT, gzip.compress(plain(REQUEST)), {"Content-Encoding": "gzip"})
    (seen,) = rig.provider.seen
    assert seen.body == plain(REQUEST)[:-1] + b',"stream_options":{"include_usage":true}}'
    assert "Content-Encoding" not in seen.headers


async def test_a_request_of_64_mb_goes_through_and_one_past_the_limit_is_refused(rig, monkeypatch):
    body = plain(REQUEST)[:-1] + b',"system":"' + b"x" * 2**26 + b'"}'
    async with rig.granted() as lease:
        assert (await rig.ask(body=io.BytesIO(body))).status == 200
        monkeypatch.setattr("harness_evaluator.gateway.server.MAX_REQUEST_BYTES", 2**20)
        bomb = await rig.ask(
            body=zstandard.compress(body), headers={"x-api-key": lease.token, "Content-Encoding": "zstd"}
        )
        large = await rig.ask(body=io.BytesIO(body[: 2**21]))
    assert (bomb.status, large.status, b"up to 1 MiB" in large.data) == (413, 413, True)
    assert [seen.body for seen in rig.provider.seen] == [body] == [rig.store.calls.capture(rig.call.id).request_body]


async def test_a_full_disk_stops_the_attempt_and_nothing_unrecorded_is_forwarded(rig):
    budget = Budget(5)
    with pytest.raises(StoreError, match="disk is full"):
        async with rig.granted(budget) as lease:
            await rig.ask()
            rig.store.calls._writer.execute("PRAGMA max_page_count = 1")
            while (answer := await rig.ask()).status == 200:
                assert answer.data == message()
            assert lease.stop[0] == "interrupted"
    assert len(rig.provider.seen) == sum(call.state != "refused" for call in rig.calls)
    assert budget.spent_usd == pytest.approx(0.003 * len(rig.provider.seen))


async def test_a_proxy_is_used_but_never_for_loopback(rig, monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, rig.provider.url)
    monkeypatch.setenv("no_proxy", "inside.invalid")
    proxy_for.cache_clear()
    assert proxy_for("https://provider.invalid") == rig.provider.url
    assert not any(
        map(proxy_for, ("https://inside.invalid", "https://localhost:1", "http://[::1]", "http://127.0.0.2"))
    )
    async with rig.granted():
        await rig.ask()
        async with rig.lease(url="http://provider.invalid"):
            await rig.ask()
    proxy_for.cache_clear()
    assert [seen.target for seen in rig.provider.seen] == ["/v1/messages", "http://provider.invalid/v1/messages"]
