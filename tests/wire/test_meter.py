import re

import pytest
from hypothesis import given, strategies as st

from harness_evaluator import wire
from tests.wire.replies import REPLIES, close, message, plain, start, stream, text

each_reply = pytest.mark.parametrize("reply", REPLIES, ids=lambda reply: reply.name)


def read(api, *pieces):
    meter = wire.Meter(api)
    for piece in pieces:
        meter.feed(piece)
    return meter.finish()


def api_of(reply):
    return wire.endpoint("POST", reply.path).api


@each_reply
@pytest.mark.parametrize("odd", [rb'"cut \ud83d"', b'"cut \xf0\x9f"', b"-Infinity"])
def test_a_value_that_strict_json_refuses_hides_no_usage(reply, odd):
    body = re.sub(rb'(?m)^((?:data: ?|[\[,])?\{)(?=")', lambda at: at[1] + b'"odd":%s,' % odd, reply.body)
    reading = read(api_of(reply), body)
    assert (reading.usage, reading.complete) == (reply.usage, reply.complete)


@each_reply
def test_a_reply_gives_the_counts_of_its_rule(reply):
    reading = read(api_of(reply), reply.body)
    assert (reading.usage, reading.complete) == (reply.usage, reply.complete)
    assert {name: getattr(reading, name) for name in reply.facts} == reply.facts
    assert wire.reread(api_of(reply), reading.raw).parts == reading.parts


@each_reply
def test_one_byte_at_a_time_changes_nothing(reply):
    assert read(api_of(reply), *(bytes([byte]) for byte in reply.body)) == read(api_of(reply), reply.body)


@given(st.lists(st.floats(0, 1), max_size=12))
def test_cuts_at_arbitrary_bytes_change_nothing(shares):
    for reply in REPLIES:
        cuts = [0, *sorted(int(share * len(reply.body)) for share in shares), None]
        pieces = [reply.body[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1)]
        assert read(api_of(reply), *pieces) == read(api_of(reply), reply.body), reply.name


@each_reply
def test_a_reply_that_is_cut_off_never_passes_for_complete_with_other_counts(reply):
    for end in range(0, len(reply.body), 3):
        reading = read(api_of(reply), reply.body[:end])
        assert not reading.complete or reading.usage == reply.usage, end


@pytest.mark.parametrize("piece", [1, 5, 1000])
def test_the_end_is_known_as_soon_as_its_line_is_whole(piece):
    body = stream(start(input_tokens=5), *[text("word ")] * 50, *close(output_tokens=50)).removesuffix(b"\n")
    meter = wire.Meter(wire.Api.MESSAGES)
    for begin in range(0, len(body), piece):
        assert not meter.has_ended
        meter.feed(body[begin : begin + piece])
    assert meter.has_ended
    assert meter.so_far().usage == wire.Usage(5, 50)


def test_a_ping_is_no_first_token():
    meter = wire.Meter(wire.Api.MESSAGES)
    meter.feed(stream(start(), {"type": "ping"}))
    assert not meter.has_output
    meter.feed(stream(text("Hi")))
    assert meter.has_output


def test_an_endless_line_is_passed_over(monkeypatch):
    monkeypatch.setattr("harness_evaluator.wire.apis.MAX_EVENT_BYTES", 1000)
    assert read(wire.Api.MESSAGES, b"data: ", *[b"x" * 600] * 9, b"\n\n", message()).usage == wire.Usage(1000, 100)


NAMES = "type usage message response choices candidates usageMetadata error iterations input_tokens content output"
WORDS = st.sampled_from([*NAMES.split(), "message_start", "message_delta", "response.completed"])
NONSENSE = st.recursive(
    st.none() | st.integers(-5, 2**63) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@given(st.dictionaries(WORDS, NONSENSE, max_size=4), st.binary())
def test_no_bytes_make_it_raise(document, noise):
    for api in wire.Api:
        for body in (plain(document), stream(document), noise + stream(document)):
            usage = read(api, body).usage
            assert usage is None or min(usage.input_tokens, usage.output_tokens) >= 0
