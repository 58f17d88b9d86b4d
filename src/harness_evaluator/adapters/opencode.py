"""OpenCode."""

import json
from dataclasses import replace
from typing import Any

from harness_evaluator.adapters.base import SIDE_CALLS_REDIRECTED, AdapterInfo, Session, Toolchain
from harness_evaluator.adapters.events import (
    CUSTOM,
    LISTING_SECONDS,
    OPENROUTER,
    VENDORS,
    AnyProviderAdapter,
    TurnEvents,
    counts,
    flag,
)
from harness_evaluator.adapters.files import MAX_BYTES
from harness_evaluator.adapters.mcp_servers import McpServer
from harness_evaluator.config import ObservabilityTier
from harness_evaluator.sandbox import Box, BoxSpec, Command, Mount, Recipe, Sandbox
from harness_evaluator.sandbox.base import TOOLS, Progress, quiet
from harness_evaluator.sandbox.install import run_step
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, at, given, label, mapping, string
from harness_evaluator.wire.models import ModelFacts

CATALOG = f"{TOOLS}/opencode-catalog"
"""Its file `models` has a line `provider/name` for each model that the installed release knows."""
LOWEST_SETTINGS = tuple(f"~/.config/opencode/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc"))
"""It reads these in turn, and then all others."""
OFFLINE = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


class OpenCode(AnyProviderAdapter):
    info = AdapterInfo(
        "opencode",
        "OpenCode",
        "An open-source coding CLI for any provider.",
        apis=tuple(Api),
        version="1.19.5",
        observability_tier=ObservabilityTier.FULL,
        skill_folders=(
            *(f"{folder}/{name}" for folder in ("~/.config/opencode", ".opencode") for name in ("skills", "skill")),
            *("~/.claude/skills", ".claude/skills", "~/.agents/skills", ".agents/skills"),
        ),
        has_mcp_servers=True,
        mcp_tool_separator="_",
        fetches_at_start=("@opencode-ai/plugin",),
    )
    package = "opencode-ai"
    ripgrep_file = "~/.cache/opencode/bin/rg"
    system_prompt_file = "~/.config/opencode/system-prompt.md"
    exits_without_flushing = True

    _is_known = True

    async def prepare(self, sandbox: Sandbox, image: str | None = None, on_progress: Progress = quiet) -> Toolchain:
        """It takes seconds to list its models, so that is done once, with the install."""
        harness = await super().prepare(sandbox, image, on_progress)

        async def fill(box: Box) -> None:
            providers: Json = {name: {} for name in (*VENDORS.values(), OPENROUTER)}
            env = OFFLINE | {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": providers})}
            line = ["sh", "-c", '"$0" models > models', box.path(f"{harness.root}/node_modules/.bin/opencode")]
            await run_step(box, "`opencode models`", Command(line, CATALOG, env, timeout=LISTING_SECONDS))

        key, spec = f"npm {self.package}@{harness.version} models", BoxSpec(image, harness.mounts)
        (volume,) = await sandbox.build(Recipe(key, (CATALOG,), fill, spec, in_runner=True))
        return replace(harness, mounts=(*harness.mounts, Mount(volume, CATALOG)))

    async def attach(self, session: Session) -> None:
        listed = await session.box.read(f"{CATALOG}/models", MAX_BYTES) or b""
        self._is_known = f"{self.provider}/{self.model_name}".encode() in listed.split()
        await super().attach(session)

    async def unknown_model(self) -> str | None:
        if self._is_known:
            return None
        if self.facts:
            return self.not_known(self.given_facts("limits and efforts"))
        return self.not_known(
            "it compacts only after an overflow, unless your `opencode.json` gives the model a `limit`"
        )

    def differences(self) -> list[str]:
        return [] if self.reaches_vendor or self.provider == CUSTOM else [SIDE_CALLS_REDIRECTED]

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        """What the team's own settings may replace. The rest is in `get_env`."""
        defaults: Json = {} if self.reaches_vendor else {"small_model": f"{self.provider}/{self.model_name}"}
        if self.facts and not self._is_known:
            defaults["provider"] = {self.provider: {"models": {self.model_name: _catalog_entry(self.facts)}}}
        free = [place for place in LOWEST_SETTINGS if place not in self.given_files]
        return dict.fromkeys(free[:1], defaults) if defaults else {}

    def get_command(self) -> list[str]:
        return [
            *(self.program("opencode"), "run", "--format", "json", "--auto"),
            *("--model", f"{self.provider}/{self.model_name}"),
            *flag("--variant", self.model.effort),
            *flag("--session", self.conversation),
        ]

    def get_env(self) -> dict[str, str]:
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(self._config()),  # OpenCode applies it over the team's own files.
            **OFFLINE,
            **({} if self.session.network_open else {"OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}),
        }

    def _config(self) -> Json:
        effort, temperature, servers = self.model.effort, self.sampled("temperature"), self.session.mcp_servers
        # Declaring a model adds to what the catalog knows of it, if anything.
        model = given(temperature=None if temperature is None else True, reasoning=True if effort else None)
        if effort and self.api in (Api.RESPONSES, Api.CHAT):  # OpenCode ignores a variant that it does not know.
            forced = given(forceReasoning=True if self.api is Api.RESPONSES else None)
            model["variants"] = {effort: {"reasoningEffort": effort, **forced}}
        endpoint = {"baseURL": self.versioned_url, "apiKey": self.session.token}
        library = "@ai-sdk/openai-compatible" if self.provider == CUSTOM else None
        prompt = f"{{file:{path}}}" if (path := self.system_prompt_path()) else None
        return {
            "autoupdate": False,
            "share": "disabled",
            "provider": {self.provider: given(npm=library, options=endpoint, models={self.model_name: model})},
            "permission": {} if self.session.network_open else {"webfetch": "deny", "websearch": "deny"},
            "mcp": {server.name: _server_settings(server) for server in self.carried_servers}
            | {server: {"type": "remote", "url": url, "oauth": False} for server, url in servers.items()},
            "agent": {"build": given(temperature=temperature, prompt=prompt)},
        }

    def applies(self, setting: str) -> bool:
        return setting != "thinking"

    def see(self, event: Json, turn: TurnEvents) -> None:
        self.conversation = self.conversation or label(event.get("sessionID"))
        part = mapping(event.get("part"))
        match event.get("type"):
            case "text":
                turn.final_message = string(part.get("text"))
            case "step_finish":
                tokens = mapping(part.get("tokens"))
                fresh, output, reasoning = counts(tokens, "input", "output", "reasoning")
                read, written = counts(mapping(tokens.get("cache")), "read", "write")
                self.add_usage(Usage(fresh, output + reasoning, read, written, reasoning))
                turn.finished, turn.error = part.get("reason") != "tool-calls", None
            case "error":
                turn.finished = False
                turn.error = label(at(event, "error", "data", "message")) or label(at(event, "error", "name"))


def _server_settings(server: McpServer) -> Json:
    if server.url:
        return {"type": "remote", "url": server.url, "headers": dict(server.headers), "oauth": False}
    return {"type": "local", "command": [server.command]}


def _catalog_entry(facts: ModelFacts) -> Json:
    """In the form of models.dev, where OpenCode would have looked. There, 0 means unknown."""
    limit = {"context": facts.context_tokens or 0, "output": facts.output_tokens or 0}
    if facts.vendor == "openai" and facts.efforts and limit["context"]:  # These keep room for the longest reply.
        limit["input"] = limit["context"] - limit["output"]
    levels = [level for level in facts.levels if (facts.vendor, level) != ("google", "xhigh")]  # Its SDK refuses that.
    return given(
        limit=limit,
        reasoning=facts.thinking != ("off",),
        reasoning_options=[{"type": "effort", "values": levels}] if levels else None,
        temperature=facts.sampling == "always",
        attachment=True,
        modalities={"input": ["text", "image", "pdf"], "output": ["text"]},
    )
