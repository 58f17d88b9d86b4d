"""GitHub Copilot CLI, with a provider of one's own and no login."""

import json
import re
import uuid
from dataclasses import replace

from harness_evaluator.adapters.base import AdapterInfo, AdapterResult
from harness_evaluator.adapters.events import LISTING_SECONDS, EventAdapter, TurnEvents, counts, flag
from harness_evaluator.sandbox import Command
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, at, given, label, load, mapping, string
from harness_evaluator.wire.models import base_name, facts_of

# For each API: the type of provider, its wire format, and what Copilot expects the base URL to end in.
PROVIDERS = {
    Api.CHAT: ("openai", "completions", "/v1"),
    Api.RESPONSES: ("openai", "responses", "/v1"),
    Api.MESSAGES: ("anthropic", None, ""),
}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
TOKENS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")
USAGE, START_LOGS = "~/.copilot/usage.json", "~/.copilot/start-logs"
MAX_USAGE_BYTES = 2**24


class Copilot(EventAdapter):
    info = AdapterInfo(
        "copilot",
        "Copilot CLI",
        "GitHub's coding CLI.",
        apis=tuple(PROVIDERS),
        version="1.0.102",
        skill_folders=("~/.copilot/skills", "~/.agents/skills", ".github/skills", ".agents/skills", ".claude/skills"),
        has_mcp_servers=True,
        mcp_tool_separator="-",
    )
    package = "@github/copilot"
    exits_without_flushing = True
    drops_long_skills = True
    mcp_files = ("~/.copilot/mcp-config.json", ".github/mcp.json")
    # Its first start unpacks 235 MB, which would otherwise come out of each cell's time and disk.
    after_install = 'COPILOT_PKG_CACHE_HOME="$PWD" COPILOT_OFFLINE=true node_modules/.bin/copilot --help'

    def incompatibility(self) -> str | None:
        if self.model.effort and not self.applies("effort"):
            return f"Copilot CLI takes the efforts {', '.join(EFFORTS)}, and not {self.model.effort}"
        if self.model.effort == "none" and self.api is Api.MESSAGES and self.facts and self.facts.sampling == "never":
            return f"at the effort none, Copilot CLI sends a temperature, which {self.model.name} rejects"
        return super().incompatibility()

    def differences(self) -> list[str]:
        return [
            "It runs with --bash-env. As shipped, it runs `python folder/script.py` outside a virtual environment.",
            "It runs offline with the entry's provider, so its sub-agents cannot use GitHub's other models.",
        ]

    def differences_on_the_web(self) -> list[str]:
        return ["In its offline mode it has no web tools, and no GitHub MCP server."]

    async def unknown_model(self) -> str | None:
        """As a server with no client, it looks the model up, logs a warning, and ends without a call."""
        logs = self.path(START_LOGS)
        await self.launch([self.program("copilot"), "--acp", "--log-dir", logs], "", LISTING_SECONDS)
        if (await self.session.box.run(Command(["grep", "-rq", "not in the built-in catalog", logs]))).exit_code:
            return None
        return self.not_known("it uses its default token limits")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        self.conversation = self.conversation or str(uuid.uuid4())  # It names its own only if it ends by itself.
        result = await super().run(task_prompt, timeout)
        report = load(await self.session.box.read(self._locate(USAGE), MAX_USAGE_BYTES) or b"")
        usages = [_usage(mapping(at(model, "usage"))) for model in mapping(report.get("modelMetrics")).values()]
        return replace(result, usage=sum(usages, Usage()) if usages else None)

    def get_command(self) -> list[str]:
        servers = self.server_settings(tools=["*"]) | {
            name: {"type": "http", "url": url, "tools": ["*"]} for name, url in self.session.mcp_servers.items()
        }
        return [
            *(self.program("copilot"), "--output-format", "json", "--allow-all", "--no-ask-user", "--bash-env=on"),
            *flag("--reasoning-effort", self.model.effort),
            *flag("--additional-mcp-config", json.dumps({"mcpServers": servers}) if servers else None),
            *flag("--session-id", self.conversation),
            *flag("--usage-output-file", self.path(USAGE)),
        ]

    def get_env(self) -> dict[str, str]:
        assert self.api
        kind, wire_format, version = PROVIDERS[self.api]
        return given(
            COPILOT_PROVIDER_TYPE=kind,
            COPILOT_PROVIDER_WIRE_API=wire_format,
            COPILOT_PROVIDER_BASE_URL=self.session.base_url + version,
            COPILOT_PROVIDER_API_KEY=self.session.token,
            COPILOT_PROVIDER_MODEL_ID=catalog_name(self.model.name),
            COPILOT_PROVIDER_WIRE_MODEL=self.model.name,
            COPILOT_PKG_CACHE_HOME=self.session.box.path(self.session.toolchain.root),
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
            COPILOT_ALLOW_ALL="true",  # Unlike the option, this also trusts the repository.
            # With no start-up file for its shell, it resolves the link to a script's interpreter, and leaves its venv.
            BASH_ENV=self.session.env.get("BASH_ENV", "/dev/null"),
        )

    def applies(self, setting: str) -> bool:
        return setting == "effort" and self.model.effort in EFFORTS

    def see(self, event: Json, turn: TurnEvents) -> None:
        if event.get("agentId"):  # A sub-agent's.
            return
        match event.get("type"):
            case "assistant.message":
                turn.final_message, turn.error = string(at(event, "data", "content")), None
            case "session.error":
                turn.error = label(at(event, "data", "message"))
            case "result":
                turn.finished = event.get("exitCode") == 0


def catalog_name(model_id: str) -> str:
    """Copilot picks a model's prompt, tools and limits by this: `claude-sonnet-4.6` for `claude-sonnet-4-6`."""
    if not facts_of(model_id):
        return model_id
    return re.sub(r"^(claude-\D+\d+)-(\d+)$", r"\1.\2", base_name(model_id))


def _usage(tokens: Json) -> Usage:
    prompt, output, read, written, reasoning = counts(tokens, *TOKENS)
    return Usage(max(0, prompt - read - written), output, read, written, reasoning)
