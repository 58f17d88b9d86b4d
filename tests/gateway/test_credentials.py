"""The provider sees the real key and nothing else does. A token opens one door, for one attempt."""

import base64
import json
import pickle
import time

import pytest
from hypothesis import given, strategies as st

from harness_evaluator import wire
from harness_evaluator.config import ModelSpec
from harness_evaluator.errors import InputError
from harness_evaluator.gateway import Budget
from harness_evaluator.masking import Secrets
from harness_evaluator.providers.upstream import upstream_for
from tests.gateway.rig import KEY
from tests.wire.replies import CHAT, GEMINI, GPT, MESSAGES, RESPONSES, SONNET, message, plain

CLAUDE = {"auth_mode": "claude_oauth", "cost_mode": "subscription"}
CODEX = {"name": GPT, "provider": "openai", "auth_mode": "codex_chatgpt"}


def stored(rig):
    """All that the database holds, unpacked."""
    return repr([(call, rig.store.calls.capture(call.id)) for call in rig.calls])


def claude_login(path, token, seconds_left=3600):
    entry = {"accessToken": token, "refreshToken": "refresh-secret", "expiresAt": (time.time() + seconds_left) * 1000}
    path.write_text(json.dumps({"claudeAiOauth": entry}), encoding="utf-8-sig")
    return path


def codex_login(path, seconds_left=3600):
    token = f"head.{base64.urlsafe_b64encode(plain({'exp': time.time() + seconds_left})).decode().rstrip('=')}.mark"
    path.write_text(json.dumps({"tokens": {"access_token": token, "account_id": "account-7"}}))
    return token


@pytest.mark.parametrize(
    ("maker", "path", "offered", "expected"),
    [
        ("anthropic", MESSAGES, "Authorization", {"x-api-key": KEY}),
        ("openai", RESPONSES, "Authorization", {"Authorization": f"Bearer {KEY}"}),
        ("openai", CHAT, "x-api-key", {"Authorization": f"Bearer {KEY}"}),
        ("google", GEMINI, "x-goog-api-key", {"x-goog-api-key": KEY}),
        ("google", GEMINI, None, {"x-goog-api-key": KEY}),
    ],
)
async def test_the_token_is_swapped_for_the_key(rig, maker, path, offered, expected):
    async with rig.granted(provider=maker) as lease:
        value = f"Bearer {lease.token}" if offered == "Authorization" else lease.token
        headers = {offered: value, "OpenAI-Project": "another"} if offered else {}
        assert (await rig.ask(path if offered else f"{path}&key={lease.token}", headers=headers)).status == 200
    (seen,) = rig.provider.seen
    assert {name: value for name, value in seen.headers.items() if KEY in value} == expected
    assert (seen.target, "OpenAI-Project" in seen.headers) == (path, False)
    assert lease.token not in repr(seen) + stored(rig)


@pytest.mark.parametrize("status", [200, 401])
async def test_an_echoed_key_reaches_neither_the_agent_nor_the_database(rig, status):
    body = plain({"model": KEY, "usage": {"input_tokens": 1, "by": KEY}, "error": {"message": f"Bad key {KEY}."}})
    body = body.replace(b"/", b"\\/", 1)
    cut = body.rindex(KEY.encode()) + 5
    rig.provider.says(body[:cut], body[cut:], status=status, headers={"x-echo": KEY, "Content-Length": str(len(body))})
    async with rig.granted() as lease:
        answer = await rig.ask(system=f"My token is {lease.token}.")
    assert json.loads(answer.data)["error"]["message"] == f"Bad key {'*' * len(KEY)}."
    assert KEY[-20:] not in repr((answer.data, answer.headers, lease.stop, lease.health.fault())) + stored(rig)
    assert lease.token not in stored(rig)


async def test_alone_it_passes_the_clients_key_on_and_stores_none(rig):
    rig.provider.says(plain({"error": f"Bad key {KEY}"}), status=401, headers={"Set-Cookie": "session=abc"})
    async with rig.alone():
        await rig.ask(CHAT, headers={"Authorization": f"Bearer {KEY}", "x-portal-token": "tiny"}, user=KEY)
        await rig.ask(f"{GEMINI}&key={KEY}", headers={})
    bearer, query = rig.provider.seen
    assert (bearer.headers["Authorization"], query.target) == (f"Bearer {KEY}", f"{GEMINI}&key={KEY}")
    assert not [secret for secret in (KEY, "tiny", "session=abc") if secret in stored(rig)]


@given(st.lists(st.sampled_from([b"abababab1", b"ab", b"a", b"1", b"\n"])), st.integers(1, 12))
def test_masking_a_stream_in_pieces_is_masking_it_whole(parts, size):
    data, secrets = b"".join(parts), Secrets(["abababab1", "ab"])
    pieces = [secrets.mask_piece(data[at : at + size], last=False) for at in range(0, len(data), size)]
    assert b"".join(pieces) + secrets.mask_piece(b"", last=True) == data.replace(b"abababab1", b"*" * 9)


async def test_a_token_is_good_only_for_its_providers_inference_and_only_while_granted(rig):
    async with rig.granted():
        async with rig.lease():
            expected = {
                ("POST", "/v1/files"): 403,
                ("POST", "/v1/messages/batches"): 403,
                ("GET", "/v1/organizations/api_keys"): 403,
                ("DELETE", MESSAGES): 403,
                ("POST", CHAT): 403,
                ("GET", "/v1/models"): 404,
                ("GET", "/backend-api/wham/accounts/check"): 404,
            }
            assert {case: (await rig.ask(case[1], method=case[0])).status for case in expected} == expected
            assert (await rig.ask(headers={})).status == 401
            assert (await rig.ask(headers={"x-api-key": KEY})).status == 401
            assert (await rig.ask("/api/hello", method="HEAD", headers={})).status == 200
            upgrade = {"x-api-key": rig.token, "Upgrade": "websocket", "Connection": "Upgrade"}
            assert (await rig.ask(RESPONSES, method="GET", headers=upgrade)).status == 426
        revoked = await rig.ask()
    assert (revoked.status, revoked.headers["x-should-retry"]) == (401, "false")
    assert (rig.provider.seen, rig.calls) == ([], [])


@pytest.mark.parametrize(
    ("suffix", "asked", "sent"),
    [
        ("", "/v1/organizations/users/messages", MESSAGES),
        ("", "/chat/completions", CHAT),
        ("/api", CHAT, "/api/v1/chat/completions"),
        ("/api/paas/v4", CHAT, "/api/paas/v4/chat/completions"),
        ("", "/v1alpha/models/m:countTokens", "/v1alpha/models/m:countTokens"),
        ("", "/v1beta/models/org/m:8b:countTokens", "/v1beta/models/org/m:8b:countTokens"),
        ("", "/v1beta/models/..%252Ffiles:countTokens", None),
    ],
)
async def test_the_upstream_path_is_built_anew(rig, suffix, asked, sent):
    async with rig.granted(), rig.lease(url=rig.provider.url + suffix, apis=list(wire.Api)):
        await rig.ask(asked)
    assert [seen.target for seen in rig.provider.seen] == ([sent] if sent else [])


async def test_a_redirect_is_not_followed(rig):
    rig.provider.says(b"", status=307, headers={"Location": f"{rig.provider.url}/elsewhere"})
    async with rig.granted():
        assert (await rig.ask()).status == 307
    assert len(rig.provider.seen) == 1


def test_a_key_is_read_from_its_variable_and_never_shown(monkeypatch):
    model = ModelSpec(name=SONNET, provider="anthropic", api_key_env="TEAM_KEY")
    for value, complaint in ((" ", "TEAM_KEY is not set"), (f"“{KEY}”", "characters that no key has")):
        monkeypatch.setenv("TEAM_KEY", value)
        with pytest.raises(InputError, match=complaint) as raised:
            upstream_for(model)
        assert KEY not in str(raised.value)
    monkeypatch.setenv("TEAM_KEY", f"{KEY}\r\n")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    upstream = pickle.loads(pickle.dumps(upstream_for(model)))
    assert (upstream.key, upstream.base_url, KEY in repr(upstream)) == (KEY, "https://api.anthropic.com", False)


async def test_a_subscription_follows_its_login_file_and_spends_nothing(rig, tmp_path):
    path, budget = claude_login(tmp_path / "login.json", "first-token"), Budget(0)
    rig.provider.says(message(words="second-token refresh-secret"))
    async with rig.granted(budget, credentials_path=path, **CLAUDE) as lease:
        await rig.ask(headers={"Authorization": f"Bearer {lease.token}", "anthropic-beta": "own"})
        claude_login(path, "second-token")
        answer = await rig.ask()
        path.write_text('{"claudeAi')
        await rig.ask()
    assert [(seen.headers["Authorization"], seen.headers["anthropic-beta"]) for seen in rig.provider.seen] == [
        ("Bearer first-token", "own,oauth-2025-04-20"),
        *[("Bearer second-token", "oauth-2025-04-20")] * 2,
    ]
    assert answer.data == message(words="************ **************")
    assert "first-token" not in stored(rig) and "refresh-secret" not in stored(rig)
    assert [(call.cost_usd, call.spend_usd) for call in rig.calls] == [(pytest.approx(0.003), 0)] * 3
    assert (budget.spent_usd, lease.stop) == (0, None)


async def test_a_chatgpt_login_goes_to_its_own_backend_with_its_own_account(rig, tmp_path):
    token = codex_login(tmp_path / "auth.json")
    async with rig.granted(credentials_path=tmp_path / "auth.json", **CODEX) as lease:
        await rig.ask(
            RESPONSES, headers={"Authorization": f"Bearer {lease.token}", "chatgpt-account-id": "placeholder"}
        )
    (seen,) = rig.provider.seen
    assert (seen.target, seen.headers["Authorization"]) == ("/backend-api/codex/responses", f"Bearer {token}")
    assert seen.headers.getall("chatgpt-account-id") == ["account-7"]


async def test_an_expired_login_stops_the_attempt_and_says_how_to_renew_it(rig, tmp_path):
    path = tmp_path / "login.json"
    codex_login(path, seconds_left=-1)
    async with rig.granted(credentials_path=path, **CODEX) as lease:
        assert (await rig.ask(RESPONSES)).status == 402
    assert (lease.stop[0], "`codex login`" in lease.stop[1], rig.provider.seen) == ("login_expired", True, [])

    rig.provider.says(b"{}", status=401)
    async with rig.granted(credentials_path=claude_login(path, "revoked-token"), **CLAUDE) as lease:
        await rig.ask()
    assert (lease.stop[0], "/login" in lease.stop[1]) == ("login_expired", True)


async def test_a_login_that_was_renewed_during_the_call_stops_nothing(rig, tmp_path):
    path = claude_login(tmp_path / "login.json", "first-token")
    rig.provider.says(b"{}", status=401)
    refuse = rig.provider.answer
    rig.provider.answer = lambda request: claude_login(path, "second-token") and refuse(request)
    async with rig.granted(credentials_path=path, **CLAUDE) as lease:
        await rig.ask()
    assert lease.stop is None


def test_a_missing_or_foreign_login_file_is_refused_before_the_run(tmp_path):
    model = ModelSpec(credentials_path=tmp_path / "login.json", **CODEX)
    with pytest.raises(InputError, match=r"credentials_path: .*login\.json: No such file.*codex login"):
        upstream_for(model)
    claude_login(tmp_path / "login.json", "first-token")
    with pytest.raises(InputError, match="holds no codex_chatgpt login"):
        upstream_for(model)


def test_a_login_file_with_an_absurd_expiry_is_refused_before_the_run(tmp_path):
    path = tmp_path / "login.json"
    path.write_text(json.dumps({"claudeAiOauth": {"accessToken": "first-token", "expiresAt": 10**400}}))
    with pytest.raises(InputError, match="holds no claude_oauth login"):
        upstream_for(ModelSpec(name=SONNET, provider="anthropic", credentials_path=path, **CLAUDE))


async def test_a_secret_that_is_not_ascii_is_kept_out_of_the_stored_usage(rig):
    secret = "pässwörd-0123"
    rig.provider.says(json.dumps({"model": secret, "usage": {"input_tokens": 1}}, ensure_ascii=False).encode())
    async with rig.alone():
        await rig.ask(headers={"x-api-key": secret})
    assert rig.call.raw_usage["model"] == "*" * len(secret.encode())
