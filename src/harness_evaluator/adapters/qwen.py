"""Alibaba's Qwen Code."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from harness_evaluator.adapters.base import AdapterInfo, AdapterResult, as_text
from harness_evaluator.adapters.events import LISTING_SECONDS, EventAdapter, TurnEvents, counts, flag
from harness_evaluator.config import ObservabilityTier, Provider
from harness_evaluator.config.base import Count, Spec
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, at, given, label, mapping, string

AUTH_TYPES = {Api.CHAT: "openai", Api.RESPONSES: "openai-responses", Api.MESSAGES: "anthropic", Api.GEMINI: "gemini"}
SETTINGS = "~/.qwen/settings.json"
COMMAND = "harness-evaluator-prompt"
COMMAND_FILE = "---\ndisable-model-invocation: true\n---\n{{args}}"
CLAUDE_BUDGETS = {"low": 16_000, "medium": 32_000, "high": 63_999}
"""Its own budgets for these levels, but below its output limit."""
CONTEXT_WINDOW = re.compile(r"Context window: ([\d.]+)k tokens")
DEFAULT_CONTEXT = 200_000
TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "total_tokens")
TURN_LIMIT_EXIT_CODE = 53
ALIBABA = "aliyuncs.com"
ADAPTED_HOSTS = (
    *("openrouter.ai", "deepseek.com", "z.ai", "bigmodel.cn", "mistral.ai", "cerebras.ai", "fireworks.ai"),
    *("minimax.io", "minimaxi.com", "modelscope.cn", "xiaomimimo.com"),
)
"""It knows these by their address, which the gateway hides, and would adapt its requests to them."""


class Qwen(EventAdapter):
    info = AdapterInfo(
        "qwen",
        "Qwen Code",
        "Alibaba's open-source coding CLI for any provider.",
        apis=tuple(AUTH_TYPES),
        version="0.24.4",
        observability_tier=ObservabilityTier.FULL,
        counts_as_input=("cache_write_tokens",),
        skill_folders=("~/.qwen/skills", ".qwen/skills", "~/.agents/skills", ".agents/skills"),
        has_mcp_servers=True,
    )
    package = "@qwen-code/qwen-code"
    exits_without_flushing = True
    # npm leaves its ripgrep without the right to run, and it would search by slower means.
    after_install = "find node_modules/@qwen-code -name rg -type f -exec chmod +x {} +"
    system_prompt_file = "~/.qwen/system-prompt.md"
    settings_files = (SETTINGS,)

    class Options(Spec):
        max_turns: Count | None = None

    def incompatibility(self) -> str | None:
        if self.api and self.model.effort and not self.applies("effort"):
            return f"Qwen Code cannot send the effort {self.model.effort} to {self.model.name} over the {self.api} API"
        return super().incompatibility()

    def differences(self) -> list[str]:
        return [
            f"As shipped, it adapts its requests to {host}. Behind the gateway it does not."
            for host in ADAPTED_HOSTS
            if self._is_at(host)
        ]

    async def unknown_model(self) -> str | None:
        """It sizes a context by the model's family, and `/context` shows the result without a call."""
        shown = CONTEXT_WINDOW.search((await self.launch(self.get_command(), "/context", LISTING_SECONDS)).stdout)
        if not shown:
            return None
        assumed, real = round(float(shown[1]) * 1000), self.facts.context_tokens if self.facts else None
        # It keeps GPT-5 to a quarter of its context on purpose, as Codex does.
        if not (assumed < real / 4 if real else assumed == DEFAULT_CONTEXT):
            return None
        return self.not_known(f"it assumes a context of {assumed:,} tokens")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        result = await super().run(task_prompt, timeout)
        return replace(result, turn_limit=result.exit_code == TURN_LIMIT_EXIT_CODE)

    def as_input(self, prompt: str) -> str:
        """It reads `@word` as a file, and changes the spaces around it, except in the arguments of a command."""
        return f"/{COMMAND} " + as_text(prompt).replace("$", "$$")  # They replace `{{args}}` by JavaScript's rules.

    def get_command(self) -> list[str]:
        assert self.api
        return [
            *(self.program("qwen"), "--output-format", "stream-json", "--approval-mode", "yolo"),
            *("--auth-type", AUTH_TYPES[self.api], "--model", self.model.name),
            *flag("--max-session-turns", self.options.max_turns),
            *flag("--resume", self.conversation),
        ]

    def get_env(self) -> dict[str, str]:
        env = super().get_env()
        return env | given(
            QWEN_SYSTEM_MD=self.system_prompt_path(),
            QWEN_CODE_SUPPRESS_YOLO_WARNING="1",
            # Alibaba's endpoints cache a prompt only if it is marked, and this has it marked behind a proxy too.
            DASHSCOPE_PROXY_BASE_URL=env.get("OPENAI_BASE_URL") if self._is_at(ALIBABA) else None,
        )

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        servers = self.session.mcp_servers
        settings = {
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "permissions": {"deny": [] if self.session.network_open else ["web_fetch", "web_search"]},
            "model": {"generationConfig": self._generation()},
            "mcpServers": self.server_settings("httpUrl")
            | {name: {"httpUrl": url, "alwaysLoadTools": True} for name, url in servers.items()},
        }
        return {SETTINGS: settings, f"~/.qwen/commands/{COMMAND}.md": COMMAND_FILE}

    def _generation(self) -> Json:
        thinking = {"reasoning": False} if self.sampled("thinking") == "disabled" else self._effort() or {}
        sampling = given(temperature=self.sampled("temperature"))
        generation = thinking | given(samplingParams=sampling or None)
        if self.model.provider is Provider.ANTHROPIC and not self.model.base_url:
            # At any other address it would cache less widely, and call itself Claude Code.
            generation |= {"forceGlobalCacheScope": True, "customHeaders": {"User-Agent": f"QwenCode/{self.version}"}}
        return generation

    def _effort(self) -> Json | None:
        """The settings that put the entry's effort on the wire. None if there are none."""
        effort, facts = self.model.effort, self.facts
        if not effort:
            return None
        takes_levels = not facts or facts.efforts != ()
        takes_budget = not facts or "budget" in (facts.thinking or ())
        match self.api:
            case Api.CHAT if not effort.isdigit():  # Its own setting would go out in a form that few servers read.
                return {"extra_body": {"reasoning_effort": effort}}
            case Api.RESPONSES if not effort.isdigit():
                return {"reasoning": {"effort": effort}}
            case Api.GEMINI if takes_levels and effort in ("low", "medium", "high"):
                return {"reasoning": {"effort": effort}}
            case Api.MESSAGES if takes_levels and effort in ("low", "medium", "high", "xhigh", "max"):
                return {"reasoning": {"effort": effort}}
            case Api.MESSAGES if takes_budget and (effort.isdigit() or effort in CLAUDE_BUDGETS):
                return {"reasoning": {"budget_tokens": CLAUDE_BUDGETS.get(effort) or int(effort)}}
            case Api.MESSAGES if effort == "none" and not (facts and facts.thinks_by_default):
                return {"reasoning": False}
        return None

    @property
    def thinks_unasked(self) -> bool:
        return self.api is Api.MESSAGES

    def _is_at(self, domain: str) -> bool:
        return f".{urlsplit(self.model.base_url or '').hostname}".endswith(f".{domain}")

    def applies(self, setting: str) -> bool:
        return setting != "effort" or self._effort() is not None

    def see(self, event: Json, turn: TurnEvents) -> None:
        self.conversation = self.conversation or label(event.get("session_id"))
        if event.get("type") != "result" or event.get("parent_tool_use_id"):
            return
        prompt, output, read, total = counts(mapping(event.get("usage")), *TOKENS)  # Earlier prompts are included.
        thoughts = max(0, total - prompt - output)  # Gemini's are in the total alone.
        self.usage = Usage(max(0, prompt - read), output + thoughts, read, 0, thoughts)
        turn.finished, turn.error = not event.get("is_error"), label(at(event, "error", "message"))
        turn.final_message = string(event.get("result"))
