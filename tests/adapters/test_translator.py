"""The recipe of docs/endpoints.md, with a real LiteLLM between the gateway and the scripted provider."""

import asyncio
import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import uv
import yaml

from harness_evaluator.scripted import ScriptedProvider, solve
from tests.adapters.rig import doc_block, make, seen
from tests.support import Stored, run, tiny_task

LITELLM = "litellm[proxy]==1.108.22"
ONLY_LOOPBACK = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")
MASTER_KEY = "sk-translator-0123456789abcdef"


@pytest.mark.translator
async def test_each_vendors_cli_works_on_the_others_model(sandbox, tmp_path):
    for arguments in (["venv", "--python", sys.executable, "venv"], ["pip", "install", "--python", "venv", LITELLM]):
        subprocess.run([uv.find_uv_bin(), "--quiet", *arguments], cwd=tmp_path, check=True)
    for name in ("claude-code", "codex"):
        await make(name).prepare(sandbox)
    await run(tmp_path, results_db=str(tmp_path / "warm-up.db"))  # The task's snapshot is made with a network.

    inside = [*ONLY_LOOPBACK, "--die-with-parent", sys.executable, "-m", "tests.adapters.test_translator", tmp_path]
    subprocess.run(
        inside, cwd=Path(__file__).parents[2], env=os.environ | {"LITELLM_MASTER_KEY": MASTER_KEY}, check=True
    )

    stored, served = Stored(tmp_path), json.loads((tmp_path / "served.json").read_text())
    for harness, model, spoken in (("claude-code", "gpt-5.5", "messages"), ("codex", "claude-sonnet-5", "responses")):
        row, attempt = stored.row(harness, model=model), stored.attempt(harness, model=model)
        assert (row.exit_class, row.stop_reason) == ("pass", "finished"), attempt.message
        assert attempt.conditions.translated
        calls = [call for call in stored.calls(harness, model=model) if call.usage]
        assert {call.api for call in calls} == {spoken}
        assert spoken not in served[model]["apis"]
        assert sum(call.usage.total_tokens for call in calls) == served[model]["tokens"]


async def follow_the_recipe(folder):
    (folder / "litellm.yaml").write_text(doc_block("endpoints.md", "yaml", "model_list"))
    script = solve(tiny_task(folder)["solution_patch"], "true")
    async with ScriptedProvider(keep_requests=True) as provider:
        urls = {"gpt-5.5": provider.serve(script), "claude-sonnet-5": provider.serve(script)}
        env = {
            "HOME": str(folder),
            "PATH": f"{folder}/venv/bin:/usr/bin:/bin",
            "LITELLM_MASTER_KEY": MASTER_KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_API_KEY": "dummy",
            "OPENAI_API_BASE": urls["gpt-5.5"] + "/v1",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_API_BASE": urls["claude-sonnet-5"],
        }
        proxy = subprocess.Popen(shlex.split(doc_block("endpoints.md", "sh", "litellm")), cwd=folder, env=env)
        try:
            while proxy.poll() is None and not listens(4000):
                await asyncio.sleep(0.5)
            await run(folder, **yaml.safe_load(doc_block("endpoints.md", "yaml", "apis: [messages]")))
        finally:
            proxy.kill()
    served = {}
    for model, url in urls.items():
        requests = [request for request in provider.requests if request.url == url and request.usage]
        tokens = sum(request.usage.total_tokens for request in requests)
        served[model] = {"apis": [call.api for call in seen(requests)], "tokens": tokens}
    (folder / "served.json").write_text(json.dumps(served))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    asyncio.run(follow_the_recipe(Path(sys.argv[1])))
