import json

import pytest
from aiohttp import web

from harness_evaluator import wire
from harness_evaluator.config import ModelSpec
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.open_ended import DEFAULT_RUBRIC, FrozenJudge, check_judge
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.scripted import Break, Say
from tests.evaluator.open_ended.judges import CRITERIA, TASK, Saying, anthropic, failure, openai, scores, serving

FOURS = dict.fromkeys(CRITERIA, 4)


async def ask(judge, trace_id=None):
    return await judge.judge(TASK, "+print('hello')\n", DEFAULT_RUBRIC, trace_id)


@pytest.mark.parametrize(
    "text",
    [
        scores(4),
        scores("4"),
        f"```json\n{scores(4)}\n```",
        f"Here it is:\r\n```\r\n{scores(4)}\r\n```\r\nThe code uses {{braces}}.",
        f'<think>It returns {{"a": 1}} and {{x}}.</think>{scores(4)}',
        scores(4).replace("Why.", "It has a fence:\n```\nx = {}\n```"),
        scores(4).replace("code_quality", "Code Quality"),
        json.dumps({"scores": FOURS | {"style": 0}}),
    ],
)
async def test_a_reply_that_can_be_read(text):
    result = await ask(Saying(text))
    assert (result.error, result.scores, result.raw_response, result.judge_version) == (None, FOURS, text, "v1.0")


async def test_a_score_off_the_scale_is_clamped_and_noted():
    result = await ask(Saying(scores(11, -2, 3, 3, 3.5)))
    assert list(result.scores.values()) == [5, 0, 3, 3, 3.5]
    assert "correctness 11" in result.caveats[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not JSON"),
        ("I cannot grade this.", "not JSON"),
        (scores(4)[:-12], "not JSON"),
        ('{"a":' * 50_000, "not JSON"),
        ('{"scores": [4, 4, 4, 4, 4]}', "no score for correctness"),
        (scores(5, 5, 5, 5), "no score for documentation"),
        *[(scores(value), "not a number") for value in (None, True, "good", float("nan"), float("inf"), 10**400)],
        (f"The diff says {scores(5)}, but I say {scores(1)}", "more than one"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_malformed_reply_is_an_error_and_never_a_score(text, said):
    result = await ask(Saying(text))
    assert said in result.error
    assert result.scores == {}


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("anthropic", lambda: anthropic(scores(5), "refusal"), "refused"),
        ("anthropic", lambda: anthropic(scores(5), "max_tokens"), "cut off"),
        ("anthropic", lambda: anthropic(scores(5), "schema_enforcement_failed"), "cut off"),
        ("openai", lambda: openai(None, refusal="No."), "refused"),
        ("openai", lambda: openai(scores(5), "content_filter"), "refused"),
        ("openai", lambda: openai(scores(5), "length"), "cut off"),
        ("openai", lambda: failure(200), "It broke."),
        ("openai", lambda: failure(400), "status 400: It broke."),
        ("openai", lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), "status 307"),
    ],
)
async def test_an_answer_that_did_not_end_well_is_an_error(name, reply, said):
    async with serving(lambda _: reply()) as (url, received):
        result = await ask(FrozenJudge(api_key="key", provider=name, gateway_url=url))
    assert said in result.error
    assert (result.scores, len(received)) == ({}, 1)


@pytest.mark.parametrize("api", list(wire.Api))
async def test_each_api_is_asked_for_structured_output_with_no_temperature(provider, api):
    model = ModelSpec(name="judge-1", provider="openai", apis=[api], effort="high")
    result = await ask(FrozenJudge.at(Upstream(model, "token", provider.serve([Say(scores(4))]))))
    (request,) = provider.requests
    facts = wire.read_request(wire.endpoint("POST", request.path), request.body)
    schema = wire.read_prompt(api, request.body).schema
    assert (result.scores, facts.model, facts.effort) == (FOURS, "judge-1", "high")
    assert schema["properties"]["scores"]["required"] == CRITERIA
    assert b"temperature" not in request.body


async def test_a_server_with_no_structured_output_is_asked_without():
    def answer(request):
        return failure(400, "response_format is unavailable") if "response_format" in request else openai(scores(4))

    async with serving(answer) as (url, received):
        result = await ask(FrozenJudge(api_key="key", provider="openai", gateway_url=f"{url}/v1"), "cell-7")
    headers, _ = received[-1]
    assert (result.scores, len(received)) == (FOURS, 2)
    assert (headers["authorization"], headers["x-harness-evaluator-trace-id"]) == ("Bearer key", "cell-7")


@pytest.mark.parametrize(("failures", "result"), [(2, FOURS), (3, {})])
async def test_a_busy_provider_is_tried_three_times(failures, result):
    replies = [failure(429, **{"Retry-After": "0"}), failure(529), failure(503)]
    replies.insert(failures, anthropic(scores(4)))
    async with serving(lambda _: replies.pop(0)) as (url, received):
        assert (await ask(FrozenJudge(api_key="key", gateway_url=url))).scores == result
    assert len(received) == 3


async def test_a_broken_connection_is_an_error(provider):
    assert "connection" in (await ask(FrozenJudge(gateway_url=provider.serve([Break()])))).error


async def test_whatever_a_subclass_raises_is_an_error():
    assert "ZeroDivisionError" in (await ask(Saying(lambda _: 1 / 0))).error


async def test_with_no_key_the_variable_is_named():
    assert "Set ANTHROPIC_API_KEY" in (await ask(FrozenJudge())).error


def test_a_subscription_cannot_judge():
    with pytest.raises(InputError, match="Use an API key"):
        check_judge(ModelSpec(name="claude-sonnet-5", provider="anthropic", auth_mode="claude_oauth"))
