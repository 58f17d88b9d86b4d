"""A real CLI in a box, talking straight to the scripted provider."""

import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from harness_evaluator import wire
from harness_evaluator.adapters import BaseAdapter, Session, create_adapter
from harness_evaluator.config import HarnessSpec, ModelSpec
from harness_evaluator.sandbox import WORKSPACE, BoxSpec, Command, File
from harness_evaluator.scripted import ScriptedProvider
from tests.support import new_file, require_program

DOCS = Path(__file__).parents[2] / "docs"
FIVE = ["claude-code", "codex", "opencode", "pi", "omp"]
TOKEN = "token-of-one-attempt"
SOURCE = "def half():\n    return 1\n" + "\n\n# filler\n" * 4 + "\n\ndef factor():\n    return 1\n"
DIFF = (
    "diff --git a/sums.py b/sums.py\n--- a/sums.py\n+++ b/sums.py\n"
    "@@ -1,3 +1,4 @@\n def half():\n-    return 1\n+    # É\n+    return 21\n \n"
    "@@ -16,3 +17,3 @@\n \n def factor():\n-    return 1\n+    return 2\n"
) + new_file("check.py", "import sums\n\nprint('answer', sums.half() * sums.factor())")
CHECK = "python3 -B check.py"


@dataclass
class Seen:
    """One request to an inference endpoint."""

    api: wire.Api
    facts: wire.RequestFacts
    prompt: wire.Prompt
    body: dict

    @property
    def text(self):
        return "\n".join(message.text for message in self.prompt.messages)

    @property
    def tools(self):
        return [tool.name.lower() for tool in self.prompt.tools]

    @property
    def tools_called(self):
        return [call.name.lower() for message in self.prompt.messages for call in message.tool_calls]


def seen(requests):
    return [
        Seen(at.api, wire.read_request(at, each.body), wire.read_prompt(at.api, each.body), json.loads(each.body))
        for each in requests
        if (at := wire.endpoint(each.method, each.path))
    ]


@dataclass
class Rig:
    adapter: BaseAdapter
    provider: ScriptedProvider

    async def run(self, prompt="Fix it."):
        return await self.adapter.run(prompt, timeout=300)

    async def shell(self, line):
        return (await self.adapter.session.box.run(Command(["sh", "-c", line]))).stdout

    @property
    def calls(self):
        return seen(self.provider.requests)

    @property
    def last(self):
        """The last call of the main conversation."""
        return [call for call in self.calls if call.tools or "Fix it." in call.text][-1]

    @property
    def outside_reaches(self):
        """For each call, what the gateway would refuse it for without `network: open`."""
        calls = [(wire.endpoint(each.method, each.path), each.body) for each in self.provider.requests]
        return [wire.screen_request(endpoint, body)[1] for endpoint, body in calls if endpoint]

    @property
    def served(self):
        return sum((request.usage for request in self.provider.requests if request.usage), wire.Usage())


def make(adapter, harness=None, /, **model):
    model = {"name": "claude-sonnet-5", "provider": "scripted", **model}
    return create_adapter(HarnessSpec(name="mine", adapter=adapter, **harness or {}), ModelSpec(**model))


@asynccontextmanager
async def rig(sandbox, adapter, script, ports=(), repository=None, **session):
    require_program("npm")
    toolchain = await adapter.prepare(sandbox)
    async with ScriptedProvider(keep_requests=True) as provider:
        url = urlsplit(provider.serve(script))
        async with sandbox.open(BoxSpec(mounts=toolchain.mounts, ports=(url.port, *ports))) as box:
            files = {"sums.py": File(SOURCE.encode()), **(repository or {})}
            await box.write({f"{WORKSPACE}/{path}": file for path, file in files.items()})
            await adapter.attach(Session(box, toolchain, WORKSPACE, box.url(url.port) + url.path, TOKEN, **session))
            found = Rig(adapter, provider)
            await found.shell("git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm Start")
            yield found
            if not adapter.session.network_open:
                assert not any(found.outside_reaches), found.outside_reaches


def skill_text(name, description=None, extra=""):
    description = description or f"Use it for the chore called {name}."
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\nThe steps of {name}.\n"


def given_files(folder, texts):
    """An entry's `files`, with `mcp_server.py` in the home. A mapping is saved as JSON, and a script can be run."""
    files = {"~/server.py": str(Path(__file__).with_name("mcp_server.py"))}
    for number, (place, text) in enumerate(texts.items()):
        source = folder / f"given-{number}"
        source.write_text(text if isinstance(text, str) else json.dumps(text))
        source.chmod(0o755 if place.endswith(".sh") else 0o644)
        files[place] = str(source)
    return files


def tiny_server(tool="shout", **env):
    return {"command": "python3", "args": ["~/server.py", tool], "env": env}


def doc_block(name, language, holding):
    """The one code block of that page of the manual that holds this text."""
    page = (DOCS / name).read_text()
    (block,) = [block for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) if holding in block]
    return block
