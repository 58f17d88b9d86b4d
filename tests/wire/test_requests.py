import json

import pytest

from harness_evaluator import wire
from harness_evaluator.wire import Api, RequestFacts
from tests.wire.replies import CHAT, GEMINI, MESSAGES, RESPONSES, plain


@pytest.mark.parametrize(
    ("method", "path", "api", "billable"),
    [
        ("POST", "/v1/messages?beta=true", Api.MESSAGES, True),
        ("POST", "/v1/messages/count_tokens", Api.MESSAGES, False),
        ("POST", "/openai/v1/chat/completions/", Api.CHAT, True),
        ("POST", "/backend-api/codex/responses", Api.RESPONSES, True),
        ("POST", "/responses/input_tokens", Api.RESPONSES, False),
        ("POST", "/v1beta/models/gemini-2.5-pro:countTokens", Api.GEMINI, False),
        ("POST", "/v1/threads/thread_1/messages", None, None),
        ("POST", "/v1/messages/batches", None, None),
        ("POST", "/v1/files?then=/messages", None, None),
        ("GET", "/v1/messages", None, None),
    ],
)
def test_the_api_is_told_by_how_a_path_ends(method, path, api, billable):
    found = wire.endpoint(method, path)
    assert (found and found.api, found and found.billable) == (api, billable)


@pytest.mark.parametrize(
    ("path", "body", "facts"),
    [
        (
            MESSAGES,
            {"model": "m", "max_tokens": 9, "thinking": {"budget_tokens": 4}, "tools": [{"type": "web_search_1"}, {}]},
            RequestFacts("m", max_output_tokens=9, effort="4", hosted_tools=("web_search_1",), declares_tools=True),
        ),
        (CHAT, {"max_tokens": 9, "n": 3, "stream": True}, RequestFacts(None, True, 27, lacks_usage=True)),
        (
            RESPONSES,
            {"previous_response_id": "r", "input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
            RequestFacts(hosted_tools=("web_search",), declares_tools=True, refers_back=True),
        ),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 9}}, RequestFacts("gemini-2.5-flash", True, 9)),
        (MESSAGES, {"model": 5, "max_tokens": "many", "tools": "none"}, RequestFacts()),
    ],
)
def test_what_a_request_says_of_its_cost(path, body, facts):
    assert wire.read_request(wire.endpoint("POST", path), plain(body)) == facts


def test_a_request_nested_without_end_reads_as_empty():
    assert wire.read_request(wire.endpoint("POST", MESSAGES), b'{"messages":' + b"[" * 10**5) == RequestFacts()


def test_asking_for_usage_keeps_all_else():
    assert (
        wire.with_usage_requested(b'{ "stream": true }')
        == b'{ "stream": true ,"stream_options":{"include_usage":true}}'
    )
    amended = wire.with_usage_requested(plain({"stream": True, "stream_options": {"include_usage": False, "x": 1}}))
    assert json.loads(amended)["stream_options"] == {"include_usage": True, "x": 1}
    assert wire.with_usage_requested(amended) is None
    assert wire.with_usage_requested(b'{"stream": false}') is None


@pytest.mark.parametrize("options", [{}, {"stream_options": {}}])
def test_half_an_emoji_in_a_request_is_read_past_and_passed_on(options):
    request = {"model": "m", "stream": True, "user": "\ud83d", "messages": [{"content": "cut \ud83d"}], **options}
    body = json.dumps(request).encode()
    facts = wire.read_request(wire.endpoint("POST", "/v1/chat/completions"), body)
    assert (facts.model, facts.lacks_usage) == ("m", True)
    assert json.loads(wire.with_usage_requested(body)) == request | {"stream_options": {"include_usage": True}}
