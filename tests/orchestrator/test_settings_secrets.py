"""A secret in a given settings file or MCP server is masked like one in the entry's `env`."""

import json
import pickle
import subprocess

import pytest

from harness_evaluator.adapters.settings_secrets import settings_values
from harness_evaluator.config import HarnessSpec, RunConfig
from harness_evaluator.config.run import secrets_of
from harness_evaluator.sandbox import File
from tests.agents import ASK
from tests.gateway.rig import FakeProvider
from tests.support import FIX, IN_SHELL, command, run, tiny_task

PLAIN = "hunter2-hunter2"
RANDOM = "0123456789abcdefghij"
UUID = "550e8400-e29b-41d4-a716-446655440000"


def secrets(files, **keys):
    entry = HarnessSpec(name="a", adapter="codex", **keys)
    values = settings_values(entry, {place: File(text.encode()) for place, text in files.items()})
    models = [{"name": "m", "provider": "scripted"}]
    config = RunConfig(name="r", harnesses=[entry.with_settings_values(values)], models=models, tasks="*")
    return secrets_of(pickle.loads(pickle.dumps(config)))  # as a cluster's node gets it


def mcp_file(server):
    return {".mcp.json": json.dumps({"mcpServers": {"docs": server}})}


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"args": ["--api-key", PLAIN]}, PLAIN),
        ({"args": ["--password", "correct horse"]}, "correct horse"),
        ({"args": [f"--accessToken={PLAIN}"]}, PLAIN),
        ({"args": ["run", "-e", f"DB_PASSWORD={PLAIN}"]}, PLAIN),
        ({"args": ["--header", f"Authorization: Bearer {PLAIN}"]}, PLAIN),
        ({"args": [f"postgresql://me:{PLAIN}@db.test/app"]}, PLAIN),
        ({"args": [RANDOM]}, RANDOM),
        ({"args": ["--token", "${DOCS}"]}, "from-the-entry"),
        ({"args": ["--token", f"${{DOCS:-{PLAIN}}}"]}, PLAIN),
        ({"command": f"./server --token '{PLAIN}'"}, PLAIN),
        ({"command": f"./server {RANDOM}"}, RANDOM),
        ({"url": f"https://a.test/mcp?team=ours&api_key={PLAIN}&v=2"}, PLAIN),
        ({"url": "https://a.test/mcp?key=hunter2%2Bhunter2"}, "hunter2+hunter2"),
        ({"url": f"https://a.test/{RANDOM}/mcp"}, RANDOM),
        ({"url": f"https://a.test/{UUID}/mcp"}, UUID),
        ({"oauth": {"clientSecret": PLAIN}}, PLAIN),
        ({"docsAPIKey": PLAIN}, PLAIN),
    ],
)
def test_a_secret_is_found_anywhere_in_a_server(server, secret):
    assert secret in secrets(mcp_file(server), env={"DOCS": "from-the-entry"})


@pytest.mark.parametrize(
    "server",
    [
        {"command": "uvx", "args": ["--from", f"git+https://a.test/docs@{'0a' * 20}", "docs-server"]},
        {"command": "docker", "args": ["run", "-e", "DOCS_TOKEN", f"a.test/docs@sha256:{'0a' * 32}"]},
        {"args": ["--key", "~/keys/docs.pem", "--token-limit", "10000000", "--no-auth", "--read-only"]},
        {"url": "http://keycloak:8080/realms/mcp?team=platform", "bearer_token_env_var": "DOCS_TOKEN"},
        {"headers": {"X-Key": "{env:DOCS_TOKEN}", "Authorization": "${DOCS_TOKEN}"}},
    ],
)
def test_ordinary_settings_are_not_masked(server):
    assert secrets(mcp_file(server)) == ()


def test_a_server_in_a_harnesss_own_settings_counts_too():
    files = {
        "opencode.json": '{"mcp": {"a": {"command": ["x", "--token", "of-opencode"]}}, "key": "ctrl+shift+k"} // ours',
        "~/.codex/config.toml": '[mcp_servers.a]\nurl = "https://a.test/?token=of-codex-file"',
        "~/.gemini/settings.json": '{"mcpServers": {"a": {"env": {"DOCS_TOKEN": "of-gemini"}}}}',
        ".qwen/settings.json": "{",
    }
    config = {"config_overrides": {"mcp_servers.b.args": ["--token", "of-an-override"]}}
    assert secrets(files, config=config) == ("of-an-override", "of-codex-file", "of-gemini", "of-opencode")


def test_a_secret_outside_any_server_counts_too():
    files = {
        ".claude/settings.json": '{"env": {"SECRET_FOR_CI": "of-claude", "DISABLE_TELEMETRY": "everywhere"}}',
        "opencode.json": '{"provider": {"a": {"options": {"apiKey": "of-opencode"}}}, "keybinds": {"a": "ctrl+x,k"}}',
        ".gemini/.env": "# ours\r\nexport DB_PASSWORD='of a dot env'\r\nREGION=north-west\r\n",
    }
    assert secrets(files) == ("of a dot env", "of-claude", "of-opencode")


async def test_a_servers_secret_that_the_agent_prints_is_not_stored(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    servers = {"docs": {"command": "docs", "args": ["--token", PLAIN]}, "web": {"url": f"https://a.test/{RANDOM}"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    tells = ASK.replace('"Hello"', 'open(".mcp.json").read()')
    line = f"cat .mcp.json; cp .mcp.json notes.txt; {tells}; {FIX}"
    agent = command("a", line, files={".mcp.json": str(tmp_path / "mcp.json")})
    async with FakeProvider() as fake:
        stored = await run(tmp_path, harnesses=[agent], models=fake.models)
    assert PLAIN.encode() in fake.seen[0].body
    with stored.open() as store:
        attempt = store.attempt("test", stored.row().cell_id)
        kept = repr([attempt, *(store.calls.capture(call.id) for call in store.calls.select("test"))])
    assert (stored.row().exit_class, PLAIN in kept, RANDOM in kept) == ("pass", False, False)
    assert f'"--token", "{"*" * len(PLAIN)}"' in attempt.stdout
    holders = subprocess.run(["grep", "-rlE", f"{PLAIN}|{RANDOM}", "."], cwd=tmp_path, capture_output=True, text=True)
    assert holders.stdout == "./mcp.json\n"
