"""One call through the gateway to a cloud: its address, its credentials, its price and what its errors mean."""

import gzip
import json
import sys

import pytest
from botocore.credentials import Credentials

from harness_evaluator.audit.canary import run_canary
from harness_evaluator.audit.key_check import check_keys
from harness_evaluator.config import ModelSpec, RunConfig
from harness_evaluator.errors import InputError
from harness_evaluator.providers.backend import ProviderRequest
from harness_evaluator.providers.upstream import upstream_for
from harness_evaluator.wire import Usage
from tests.clouds.entries import GEMINI, GPT, HAIKU, SONNET, entry, leased, stored_text
from tests.clouds.stand_ins import AWS, AWS_ENV, BEDROCK_KEY, EVENT_STREAM, PROJECT, REGION, frame, framed
from tests.gateway.rig import REQUEST
from tests.wire.replies import close, message, plain, start, stream, text

TOOLS = [{"name": "shell", "input_schema": {"type": "object"}}]
ARN = f"arn:aws:bedrock:{REGION}:123456789012:application-inference-profile/a1b2c3"
FRAMES = {"Content-Type": EVENT_STREAM}


@pytest.mark.parametrize(
    ("provider", "label", "model_id", "known_as"),
    [
        ("bedrock", "mine", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001"),
        ("bedrock", "mine", "global.anthropic.claude-sonnet-5[1m]", "claude-sonnet-5[1m]"),
        ("bedrock", "mine", "openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
        ("bedrock", "claude-sonnet-5 (team)", ARN, SONNET),
        ("bedrock", "mine", "qwen.qwen3-coder-480b-a35b-v1:0", "qwen.qwen3-coder-480b-a35b-v1:0"),
        ("vertex", "mine", "claude-haiku-4-5@20251001", "claude-haiku-4-5-20251001"),
        ("vertex", "claude-sonnet-5-low", SONNET, SONNET),
        ("azure", GPT, "gpt-5.5-prod", GPT),
        ("azure", "gpt-99", "prod", "gpt-99"),
        ("anthropic", SONNET, "us.anthropic.claude-sonnet-5", "us.anthropic.claude-sonnet-5"),
    ],
)
def test_a_harness_is_told_the_makers_name(provider, label, model_id, known_as):
    assert ModelSpec(name=label, model_id=model_id, provider=provider).id == known_as


@pytest.mark.parametrize(
    ("keys", "env", "url"),
    [
        ({"provider": "bedrock"}, {"AWS_REGION": "us-west-2"}, "https://bedrock-runtime.us-west-2.amazonaws.com"),
        ({"provider": "bedrock", "model_id": ARN}, {}, f"https://bedrock-runtime.{REGION}.amazonaws.com"),
        ({"provider": "bedrock", "name": GPT, "region": "US-East-2"}, {}, "https://bedrock-mantle.us-east-2.api.aws"),
        ({"provider": "vertex"}, {}, "https://aiplatform.googleapis.com"),
        ({"provider": "vertex", "region": "eu"}, {}, "https://aiplatform.eu.rep.googleapis.com"),
        ({"provider": "vertex"}, {"CLOUD_ML_REGION": "us-east5"}, "https://us-east5-aiplatform.googleapis.com"),
        (
            {"provider": "vertex_ai"},
            {"CLOUD_ML_REGION": "us-east5", "GOOGLE_CLOUD_LOCATION": "us-central1"},
            "https://us-east5-aiplatform.googleapis.com",
        ),
        ({"provider": "azure"}, {"ANTHROPIC_FOUNDRY_RESOURCE": "ours"}, "https://ours.services.ai.azure.com"),
    ],
)
def test_each_cloud_has_its_address(clouds, monkeypatch, keys, env, url):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert upstream_for(ModelSpec(**{"name": SONNET} | keys)).base_url == url


@pytest.mark.parametrize(
    ("keys", "without", "said"),
    [
        ({"provider": "bedrock"}, None, "region: Bedrock needs one"),
        ({"provider": "azure"}, None, "base_url: Azure needs your resource's address"),
        ({"provider": "bedrock", "region": REGION}, "botocore", r"pip install .*\[bedrock\]"),
        ({"provider": "vertex"}, "google.auth.transport.requests", r"pip install .*\[vertex\]"),
        ({"provider": "bedrock", "region": "evil.example/"}, None, "region: expected a value such as us-east-1"),
        ({"provider": "bedrock", "profile": "team"}, None, "Export its name as AWS_PROFILE"),
        ({"provider": "bedrock", "credentials_path": "keys"}, None, "Remove credentials_path"),
        ({"provider": "vertex", "credentials_path": "none.json"}, None, "none.json was not found"),
        ({"provider": "anthropic", "region": REGION}, None, "region is for `provider: bedrock or vertex`"),
    ],
)
def test_what_is_missing_is_named(clouds, monkeypatch, keys, without, said):
    if without:
        monkeypatch.setitem(sys.modules, without, None)
    with pytest.raises(InputError, match=said):
        upstream_for(ModelSpec.parse({"name": SONNET} | keys, "run.yaml"))


@pytest.mark.parametrize(
    ("kind", "side_call", "count"),
    [
        ("bedrock-claude", f"/model/eu.anthropic.{HAIKU}-20251001-v1:0/", f"/model/anthropic.{SONNET}/count-tokens"),
        ("vertex-claude", f"/{HAIKU}@20251001:streamRawPredict", "/count-tokens:rawPredict"),
        ("azure-claude", "/anthropic/v1/messages", "/anthropic/v1/messages/count_tokens"),
    ],
)
async def test_side_calls_and_token_counts_work(rig, clouds, kind, side_call, count):
    async with leased(rig, entry(kind, clouds)):
        replies = [await rig.ask(model=name) for name in (HAIKU, f"{HAIKU}-20251001")]
        counted = await rig.ask("/v1/messages/count_tokens", plain({"model": SONNET, "messages": REQUEST["messages"]}))
    assert all(reply.status == 200 and b"event: message_stop" in reply.data for reply in replies)
    assert json.loads(counted.data)["input_tokens"] > 0
    assert side_call in clouds.arrived[0].target and clouds.arrived[2].target.endswith(count)
    assert [HAIKU in (call.priced_as or "") for call in rig.calls] == [True, True, False]


async def test_a_request_is_cut_to_what_the_cloud_takes_and_signed_after_that(rig, clouds):
    marked = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "scope": "global"}}]
    body = REQUEST | {"system": marked, "tools": [TOOLS[0] | {"eager_input_streaming": True}], "service_tier": "auto"}
    betas = "prompt-caching-scope-2026-01-05,advanced-tool-use-2025-11-20,context-1m-2025-08-07"
    async with leased(rig, entry("bedrock-claude", clouds, headers={"anthropic-beta": "ours-1", "X-Team": "a"})):
        headers = {"x-api-key": rig.token, "anthropic-beta": betas, "Content-Encoding": "gzip"}
        headers["X-Amzn-Bedrock-Service-Tier"] = "priority"
        assert (await rig.ask("/v1/messages?beta=true", gzip.compress(plain(body)), headers)).status == 200
    (arrived,) = clouds.arrived
    assert arrived.body["anthropic_beta"] == ["tool-search-tool-2025-10-19", "context-1m-2025-08-07", "ours-1"]
    assert arrived.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "x-team" in arrived.headers["Authorization"] and "X-Amzn-Bedrock-Service-Tier" not in arrived.headers


@pytest.mark.parametrize("model", ["us.anthropic.claude-opus-5", ARN, "../../guardrails", "claude-opus-5?x=1"])
async def test_a_harness_chooses_no_geography_account_or_path(rig, clouds, model):
    async with leased(rig, entry("bedrock-claude", clouds)):
        await rig.ask(model=model)
    expected = ["/model/eu.anthropic.claude-opus-5/invoke-with-response-stream"] * model.startswith("us.")
    assert [each.target for each in clouds.arrived] == expected
    assert all(call.priced_as == "aws/regional.anthropic.claude-opus-5" for call in rig.calls if call.usage)


async def test_bedrock_takes_a_profile_or_an_api_key(rig, clouds, monkeypatch, tmp_path):
    for name in AWS_ENV:
        monkeypatch.delenv(name)
    keys = "".join(f"{name.lower()} = {value}\n" for name, value in AWS_ENV.items())
    (tmp_path / "config").write_text(f"[profile team]\nregion = {REGION}\n{keys}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "team")
    model = {"name": SONNET, "provider": "bedrock", "base_url": clouds.url}
    for key in ("", BEDROCK_KEY):
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", key)
        async with leased(rig, model):
            assert (await rig.ask()).status == 200
    assert [each.headers["Authorization"].split()[0] for each in clouds.arrived] == ["AWS4-HMAC-SHA256", "Bearer"]


async def test_a_wrong_signature_stops_the_attempt_and_the_quoted_token_is_masked(rig, clouds):
    clouds.aws = Credentials(AWS.access_key, "another-secret", AWS.token)
    async with leased(rig, entry("bedrock-claude", clouds)) as lease:
        reply = await rig.ask()
    assert (reply.status, lease.stop[0]) == (403, "key_rejected")
    assert "x-amz-security-token:****" in json.loads(reply.data)["error"]["message"]
    assert AWS.token not in repr((reply.data, lease.stop)) + stored_text(rig.store)


async def test_googles_token_is_renewed_until_the_key_is_revoked(rig, clouds):
    clouds.token_seconds = 1
    async with leased(rig, entry("vertex-claude", clouds)) as lease:
        assert [(await rig.ask()).status for _ in range(2)] == [200, 200]
        clouds.token_seconds = 0
        assert (await rig.ask()).status == 402
    assert len({each.headers["Authorization"] for each in clouds.arrived}) == 2
    assert (lease.stop[0], "gcloud auth" in lease.stop[1]) == ("login_expired", True)
    assert f"/projects/{PROJECT}/" in clouds.arrived[0].target


@pytest.mark.parametrize(
    "pasted",
    [
        "/openai/deployments/team-gpt/chat/completions?api-version=2024-10-21",
        "/openai/deployments/team-gpt?api-version=2024-10-21",
    ],
)
async def test_azure_takes_the_address_that_its_portal_shows(rig, clouds, pasted):
    async with leased(rig, {"name": GPT, "provider": "azure", "base_url": clouds.url + pasted}):
        assert (
            await rig.ask("/v1/chat/completions", plain({"model": GPT, "messages": REQUEST["messages"]}))
        ).status == 200
    assert clouds.arrived[0].target == "/openai/deployments/team-gpt/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("kind", "keys", "usd"),
    [
        ("bedrock-claude", {}, 0.0033),
        ("bedrock-claude", {"model_id": f"global.anthropic.{SONNET}"}, 0.003),
        ("bedrock-claude", {"model_id": ARN}, 0.0033),
        ("bedrock-claude", {"price": {"input": 1, "output": 1}}, 0.0011),
        ("vertex-claude", {}, 0.0033),
        ("vertex-claude", {"region": "global"}, 0.003),
        ("vertex-claude", {"price": {"input": 1, "output": 1}}, 0.0011),
        ("azure-claude", {}, 0.003),
    ],
)
async def test_the_price_is_that_of_the_place(rig, clouds, kind, keys, usd):
    """Sonnet 5 lists at $2 and $10. The reply names the model as its maker does, wherever it ran."""
    rig.provider.says(message(fresh=1000, output=100))
    async with leased(rig, entry(kind, rig.provider, **keys)):
        await rig.ask()
    assert rig.call.cost_usd == pytest.approx(usd)
    assert run_canary(rig.store.calls, 0.001).passed


@pytest.mark.parametrize(
    ("keys", "asked", "priced_as"),
    [
        ({"model_id": "global.openai.gpt-6-sol"}, "gpt-6-sol", "aws/global.openai.gpt-6-sol"),
        ({"model_id": "global.openai.gpt-6-sol"}, "gpt-6-luna", "aws/global.openai.gpt-6-luna"),
        ({"model_id": "openai.gpt-6-sol"}, "gpt-6-luna", "aws/regional.openai.gpt-6-luna"),
        ({"price": {"input": 1, "output": 1}}, GPT, "run file"),
    ],
)
async def test_a_reply_may_name_its_model_as_bedrock_does(rig, clouds, keys, asked, priced_as):
    usage = {"input_tokens": 10, "output_tokens": 1}
    rig.provider.says(plain({"object": "response", "status": "completed", "model": f"openai.{asked}", "usage": usage}))
    async with leased(rig, entry("bedrock-gpt", rig.provider, **keys)):
        await rig.ask("/v1/responses", plain({"model": asked, "input": "Hi"}))
    assert rig.call.priced_as == priced_as


@pytest.mark.parametrize(("answered", "served"), [("team-gpt", GPT), ("gpt-5.4", "gpt-5.4")])
async def test_a_reply_may_name_the_deployment_in_place_of_its_model(rig, clouds, answered, served):
    usage = {"input_tokens": 10, "output_tokens": 1}
    rig.provider.says(plain({"object": "response", "status": "completed", "model": answered, "usage": usage}))
    async with leased(rig, entry("azure-gpt", rig.provider)):
        await rig.ask("/v1/responses", plain({"model": GPT, "input": "Hi"}))
    assert (rig.call.model, rig.call.priced_as.rpartition("/")[2]) == (served, served)
    assert run_canary(rig.store.calls, 0.001).passed


@pytest.mark.parametrize(
    ("model", "has_premium"), [(GEMINI, True), ("gemini-2.5-pro", False), ("claude-opus-4-1@20250805", False)]
)
async def test_vertex_asks_a_regional_premium_for_newer_models(clouds, model, has_premium):
    backend = upstream_for(ModelSpec(name=model, provider="vertex", region="us-east5")).backend()
    assert backend.premium(model) == (1.1 if has_premium else 1)


async def test_frames_become_events_wherever_they_are_cut(rig, clouds):
    metrics = {"amazon-bedrock-invocationMetrics": {"cacheReadInputTokenCount": 700}}
    delta, stop = close(output_tokens=9)
    body = framed(stream(start(input_tokens=5), text("Grüße 🙂"), delta, stop | metrics))
    rig.provider.says(*(body[at : at + 7] for at in range(0, len(body), 7)), headers=FRAMES)
    async with leased(rig, entry("bedrock-claude", rig.provider)):
        reply = await rig.ask()
    assert (reply.content_type, "Grüße 🙂" in reply.data.decode()) == ("text/event-stream", True)
    assert (rig.call.state, rig.call.usage) == ("complete", Usage(5, 9, cache_read_tokens=700))


def exception(kind, said):
    return frame({"message": said}, message_type="exception", exception_type=kind)


BEGUN = framed(stream(start(input_tokens=5), text("So")))


@pytest.mark.parametrize(
    ("body", "state", "fault"),
    [
        (exception("throttlingException", "Too many tokens, please wait before trying again."), "free", "passing"),
        (exception("validationException", "Input is too long for requested model."), "free", "context_overflow"),
        (BEGUN + exception("modelStreamErrorException", "Try again."), "partial", "passing"),
        (BEGUN + exception("serviceUnavailableException", "Try again.") + BEGUN, "partial", "passing"),
        (BEGUN + BEGUN[:40] + b"damage" * 200, "partial", "passing"),
        (BEGUN + BEGUN[:40], "partial", "passing"),
    ],
    ids=["throttled", "too long", "model error", "unavailable", "damaged", "cut"],
)
async def test_a_fault_inside_bedrocks_stream(rig, clouds, body, state, fault):
    rig.provider.says(body, headers=FRAMES)
    async with leased(rig, entry("bedrock-claude", rig.provider)):
        reply = await rig.ask()
    assert (rig.call.state, rig.call.fault, rig.call.spend_usd > 0) == (state, fault, state == "partial")
    assert (b"event: error" in reply.data) != body.endswith(BEGUN[:40])


@pytest.mark.parametrize(
    ("cloud", "status", "kind", "said", "fault", "stop"),
    [
        ("bedrock", 429, "ThrottlingException", "Too many tokens, please wait.", "passing", None),
        ("bedrock", 429, "ThrottlingException", "Too many tokens per day.", "account_stopped", "account_stopped"),
        ("bedrock", 424, "ModelErrorException", "The model failed.", "passing", None),
        ("bedrock", 403, "ExpiredTokenException", "The security token is expired", "key_rejected", "login_expired"),
        ("bedrock", 403, "AccessDeniedException", "You don't have access.", "key_rejected", "key_rejected"),
        ("bedrock", 400, "ValidationException", "Input is too long for requested model.", "context_overflow", None),
        (
            "bedrock",
            400,
            "ValidationException",
            "The provided model identifier is invalid.",
            "unknown",
            "model_rejected",
        ),
        ("vertex", 429, "RESOURCE_EXHAUSTED", "Quota exceeded for aiplatform.googleapis.com/tokens", "passing", None),
        ("vertex", 401, "UNAUTHENTICATED", "Invalid authentication credentials.", "key_rejected", "login_expired"),
        (
            "vertex",
            403,
            "PERMISSION_DENIED",
            "Permission 'aiplatform.endpoints.predict' denied",
            "key_rejected",
            "key_rejected",
        ),
        (
            "vertex",
            403,
            "PERMISSION_DENIED",
            "This requires billing to be enabled.",
            "account_stopped",
            "account_stopped",
        ),
        ("azure", 429, "429", "Requests have exceeded token rate limit of your tier.", "passing", None),
        ("azure", 401, "401", "Access denied due to invalid subscription key.", "key_rejected", "key_rejected"),
        ("azure", 404, "DeploymentNotFound", "The deployment does not exist.", "unknown", "model_rejected"),
        ("azure", 400, "content_filter", "It triggered the content management policy.", "unknown", None),
    ],
)
async def test_what_a_clouds_error_means(rig, clouds, cloud, status, kind, said, fault, stop):
    bodies = {
        "bedrock": {"message": said},
        "vertex": [{"error": {"code": status, "message": said, "status": kind}}],
        "azure": {"error": {"code": kind, "message": said}},
    }
    headers = {"x-amzn-ErrorType": f"{kind}:http://internal.amazon.com/"} if cloud == "bedrock" else {"X": "y"}
    rig.provider.says(plain(bodies[cloud]), status=status, headers=headers)
    async with leased(rig, entry(f"{cloud}-claude", rig.provider)) as lease:
        reply = await rig.ask()
    assert (reply.status, said in json.loads(reply.data)["error"]["message"]) == (status, True)
    assert (rig.call.fault, rig.call.spend_usd, lease.stop and lease.stop[0]) == (fault, 0, stop)


async def test_a_model_that_is_not_deployed_stops_a_sub_agent_but_not_a_title(rig, clouds):
    async with leased(rig, entry("azure-claude", clouds)) as lease:
        await rig.ask(tools=TOOLS)
        assert ((await rig.ask(model="claude-opus-5")).status, lease.stop) == (404, None)
        await rig.ask(model="claude-opus-5", tools=TOOLS)
    assert lease.stop[0] == "model_rejected"
    assert lease.stop[1].startswith("claude-opus-5") and "a deployment of its own name" in lease.stop[1]


@pytest.mark.parametrize("cloud", ["bedrock", "vertex", "azure"])
async def test_a_part_of_the_api_that_a_cloud_lacks_is_not_the_agents_fault(rig, clouds, cloud):
    said = "messages.27.content.0.text.citations: Extra inputs are not permitted"
    body = {"message": said} if cloud == "bedrock" else {"error": {"type": "invalid_request_error", "message": said}}
    async with leased(rig, entry(f"{cloud}-claude", rig.provider)) as lease:
        rig.provider.says(message())
        await rig.ask(tools=TOOLS)
        rig.provider.says(plain(body), status=400, headers={"x-amzn-ErrorType": "ValidationException"})
        await rig.ask(tools=TOOLS)
    reason, advice = lease.health.fault()
    assert (reason, "anthropic-beta" in advice) == ("model_rejected", True)


async def test_vertex_takes_the_entrys_own_file_before_the_machines(rig, clouds, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "another.json"))
    async with leased(rig, entry("vertex-claude", clouds, credentials_path=clouds.service_account(tmp_path))):
        assert (await rig.ask()).status == 200


@pytest.mark.parametrize(
    ("provider", "name", "region", "pasted", "asked", "sent"),
    [
        (
            "azure",
            "Kimi-K2",
            None,
            "/models/chat/completions?api-version=2024-05-01-preview",
            "/v1/chat/completions",
            "/openai/v1/chat/completions",
        ),
        (
            "azure-openai",
            GPT,
            None,
            "/openai/deployments/d/chat/completions?api-version=2025-01-01-preview",
            "/v1/responses",
            "/openai/v1/responses",
        ),
        (
            "azure",
            GPT,
            None,
            "/openai/responses?api-version=2025-04-01-preview",
            "/v1/responses",
            "/openai/responses?api-version=2025-04-01-preview",
        ),
        ("azure", SONNET, None, "/api/projects/ours", "/v1/messages", "/anthropic/v1/messages"),
        ("bedrock", GPT, REGION, "/openai/v1/responses", "/v1/responses", "/openai/v1/responses"),
        (
            "bedrock",
            f"bedrock/us.anthropic.{SONNET}",
            REGION,
            "",
            "/v1/messages",
            f"/model/us.anthropic.{SONNET}/invoke",
        ),
        ("bedrock", SONNET, "ap-northeast-1", "", "/v1/messages", f"/model/jp.anthropic.{SONNET}/invoke"),
    ],
)
async def test_an_address_or_id_is_taken_as_others_show_it(clouds, provider, name, region, pasted, asked, sent):
    model = ModelSpec(name=name, provider=provider, region=region, base_url=clouds.url + pasted)
    signer = upstream_for(model).signer()
    signed = await signer.sign(ProviderRequest(None, "POST", signer.base_url, asked, [], plain({"model": model.id})))
    assert signed.base_url + signed.target == clouds.url + sent


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, b"<html>Sign in</html>", "no model's answer"),
        (200, plain({"Output": {"__type": "UnknownOperationException"}}), "no model's answer"),
        (404, plain({"error": {"code": "DeploymentNotFound", "message": "None."}}), "deployment's name as model_id"),
    ],
)
async def test_check_keys_fails_with_advice_at_a_wrong_address(rig, clouds, status, body, said):
    rig.provider.says(body, status=status)
    harnesses, models = [{"name": "pi", "adapter": "pi"}], [entry("azure-claude", rig.provider)]
    (check,) = await check_keys(RunConfig(name="r", harnesses=harnesses, models=models, tasks=["*"]), {})
    assert (check.ok, said in check.detail) == (False, True)


def test_credentials_in_the_wrong_form_get_a_message(clouds, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SESSION_TOKEN", f"{AWS.token}\r")
    with pytest.raises(InputError, match="such as a line break"):
        upstream_for(ModelSpec(**entry("bedrock-claude", clouds)))
    (tmp_path / "account.json").write_text('"quoted twice"')
    with pytest.raises(InputError, match="no JSON object"):
        upstream_for(ModelSpec(**entry("vertex-claude", clouds)))
