"""The gateway outside a run."""

import asyncio
import json
import re
import signal
import stat
from contextlib import asynccontextmanager, suppress

import pytest

from harness_evaluator.config import Provider
from harness_evaluator.errors import InputError
from harness_evaluator.gateway import Gateway
from harness_evaluator.gateway.standalone import PassthroughAuth
from harness_evaluator.providers.upstream import parse_upstreams
from harness_evaluator.store import Store
from tests.gateway.rig import KEY, REQUEST, invoke, until
from tests.support import PROGRAM
from tests.wire.replies import CHAT, GEMINI, MESSAGES, RESPONSES, SONNET

BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("suffix", "asked", "sent"),
    [
        ("", CHAT, CHAT),
        ("", "/chat/completions", CHAT),
        ("", "/responses?a=1", f"{RESPONSES}?a=1"),
        ("", "/api/v1/chat/completions", "/api/v1/chat/completions"),
        ("", "/codex/responses", "/backend-api/codex/responses"),
        ("", "/models/m:countTokens", "/v1beta/models/m:countTokens"),
        ("", "/embeddings", "/v1/embeddings"),
        ("/api", CHAT, "/api/v1/chat/completions"),
        ("/api/v1", CHAT, "/api/v1/chat/completions"),
        ("/api/v1", "/chat/completions", "/api/v1/chat/completions"),
        ("/backend-api/codex", "/backend-api/codex/responses", "/backend-api/codex/responses"),
    ],
)
async def test_a_base_url_works_with_or_without_its_version(rig, suffix, asked, sent):
    async with rig.alone(suffix):
        await rig.ask(asked, headers=BEARER)
    assert rig.provider.seen[0].target == sent


async def test_the_trace_id_comes_from_a_header_the_path_or_the_query(rig):
    async with rig.alone():
        await rig.ask(f"/__trace__/no{MESSAGES}", headers={"x-harness-evaluator-trace-id": "one", "x-trace-id": "no"})
        await rig.ask(headers={"x-trace-id": "two"})
        await rig.ask(f"/__trace__/th%20ree{MESSAGES}?trace_id=no")
        await rig.ask(f"{MESSAGES}?trace_id=four")
        await rig.ask()
        assert (await rig.ask("/__trace__/five")).status == 404
    assert [call.trace_id for call in rig.calls] == ["one", "two", "th ree", "four", None]
    assert {seen.target for seen in rig.provider.seen} == {MESSAGES}
    assert "x-harness-evaluator-trace-id" not in rig.provider.seen[0].headers


async def test_each_request_goes_to_the_provider_whose_key_it_holds(rig):
    passthrough = PassthroughAuth(rig.store.calls, {name: f"{rig.provider.url}/{name}" for name in Provider})
    async with Gateway(rig.store.calls, passthrough=passthrough) as rig.gateway:
        for path in (MESSAGES, RESPONSES, GEMINI):
            await rig.ask(path, headers={})
        for headers in ({"Authorization": "Bearer sk-ant-oat"}, BEARER, {"x-goog-api-key": KEY}):
            await rig.ask("/v1/models", method="GET", headers=headers)
        await rig.ask("/v1/embeddings", headers=BEARER)
        assert (await rig.ask("/favicon.ico", method="GET", headers={})).status == 404
    expected = [*["anthropic", "openai", "google"] * 2, "openai"]
    assert (
        [seen.target.split("/")[1] for seen in rig.provider.seen] == [call.provider for call in rig.calls] == expected
    )
    assert [call.state for call in rig.calls[3:]] == ["free", "free", "free", "unknown"]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("opnai=http://127.0.0.1:1", "Did you mean 'openai'"),
        ("http://127.0.0.1:1", "expected PROVIDER=URL"),
        ("openai=127.0.0.1:1", "expected PROVIDER=URL"),
        ("openai=http://me:secret@127.0.0.1", "no query or password"),
    ],
)
def test_a_bad_upstream_is_refused(setting, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_upstreams([setting])


async def test_a_port_in_use_is_named(rig):
    async with rig.alone():
        with pytest.raises(InputError, match=f"port {rig.gateway.port}"):
            await Gateway(rig.store.calls, port=rig.gateway.port).__aenter__()


@asynccontextmanager
async def command_running(folder, provider):
    upstreams = [f"--upstream={name}={provider.url}" for name in ("Anthropic", "openai", "google")]
    process = await asyncio.create_subprocess_exec(
        *PROGRAM, "gateway", "--port", "0", "-v", *upstreams, cwd=folder, stdout=asyncio.subprocess.PIPE
    )
    try:
        yield process, re.search(r"http://127.0.0.1:\d+", (await process.stdout.readline()).decode())[0]
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def test_the_command_loses_no_call_when_it_is_killed(rig, tmp_path, monkeypatch):
    db = tmp_path / "harness_evaluator_gateway.db"
    async with command_running(tmp_path, rig.provider) as (process, url):
        await (await rig.session.post(f"{url}/__trace__/mine{MESSAGES}", json=REQUEST, headers=BEARER)).read()
        rig.provider.says(asyncio.Event())
        waiting = asyncio.ensure_future(rig.session.post(url + MESSAGES, json=REQUEST))
        await until(lambda: len(rig.provider.seen) == 2)
        process.send_signal(signal.SIGKILL)
        await asyncio.gather(waiting, return_exceptions=True)
        assert b"1,100 tokens, $0.003000" in await process.stdout.read()
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob(f"{db.name}*")} == {0o600}

    monkeypatch.chdir(tmp_path)
    done, pending = json.loads((await invoke("calls", "--json")).stdout)
    figures = {"trace_id": "mine", "model": SONNET, "status": 200, "input_tokens": 1000, "output_tokens": 100}
    assert done.items() >= (figures | {"cache_read_tokens": 0, "cost_usd": pytest.approx(0.003)}).items()
    assert (pending["state"], pending["input_tokens"], pending["cost_usd"]) == ("pending", None, None)
    assert "2 calls, at least $0.003000" in (await invoke("calls")).stdout
    assert "1 call, $0.003000" in (await invoke("calls", "--trace", "mine")).stdout
    shown = (await invoke("calls", "--id", done["id"][-10:])).stdout
    assert "Authorization: [removed]" in shown and "Grüße" in shown

    canary = await invoke("canary", "--tolerance-pct", "0.5")
    assert (canary.exit_code, "Canary PASSED" in canary.stdout, pending["id"][-10:] in canary.stdout) == (0, True, True)
    with Store.open(db) as store, store.connection:
        store.connection.execute("UPDATE calls SET output_tokens = 98 WHERE output_tokens")
    canary = await invoke("canary")
    assert (canary.exit_code, "Canary FAILED" in canary.stdout, "output tokens" in canary.stdout) == (1, True, True)
    assert (await invoke("canary", "--tolerance", "3")).exit_code == 0
