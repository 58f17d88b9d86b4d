"""Google's Gemini CLI."""

from typing import Any

from harness_evaluator.adapters.base import AdapterInfo
from harness_evaluator.adapters.events import EventAdapter, TurnEvents, counts, flag
from harness_evaluator.config import ObservabilityTier
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, at, given, label, mapping, string

SETTINGS = "~/.gemini/settings.json"


class Gemini(EventAdapter):
    info = AdapterInfo(
        "gemini",
        "Gemini CLI",
        "Google's open-source coding CLI.",
        apis=(Api.GEMINI,),
        version="0.72.0",
        observability_tier=ObservabilityTier.FULL,
    )
    package = "@google/gemini-cli"
    system_prompt_file = "~/.gemini/system-prompt.md"
    settings_files = (SETTINGS,)

    def get_command(self) -> list[str]:
        return [
            *(self.program("gemini"), "--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"),
            *("--model", self.model.name),
            *flag("--resume", self.conversation),
        ]

    def get_env(self) -> dict[str, str]:
        return super().get_env() | given(GEMINI_SYSTEM_MD=self.system_prompt_path())

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        generation = given(temperature=self.sampled("temperature"), thinkingConfig=self._thinking())
        override = {"match": {"model": self.model.name}, "modelConfig": {"generateContentConfig": generation}}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "context": {"fileName": ["GEMINI.md", "AGENTS.md"]},  # As shipped, it reads only the first.
            "tools": {"exclude": [] if self.session.network_open else ["google_web_search", "web_fetch"]},
            "mcpServers": {server: {"httpUrl": url} for server, url in self.session.mcp_servers.items()},
            "modelConfigs": {"customOverrides": [override] if generation else []},
        }
        return {SETTINGS: settings}

    def _thinking(self) -> Json | None:
        if not ((effort := self.model.effort) and self.applies("effort")):
            return None
        return {"thinkingBudget": int(effort)} if effort.isdigit() else {"thinkingLevel": effort.upper()}

    def applies(self, setting: str) -> bool:
        if setting == "effort":  # Gemini 2 takes a budget in tokens, and refuses a level.
            return str(self.model.effort).isdigit() or not self.model.name.startswith("gemini-2")
        return setting != "thinking"

    def see(self, event: Json, turn: TurnEvents) -> None:
        match event.get("type"):
            case "init":
                self.conversation = self.conversation or label(event.get("session_id"))
            case "tool_use":
                turn.final_message = ""
            case "message" if event.get("role") == "assistant":
                turn.final_message += string(event.get("content"))
            case "result":
                stats = mapping(event.get("stats"))
                fresh, read, output, total = counts(stats, "input", "cached", "output_tokens", "total_tokens")
                thoughts = max(0, total - fresh - read - output)  # They have no count of their own.
                self.add_usage(Usage(fresh, output + thoughts, read, 0, thoughts))
                turn.finished = event.get("status") == "success"
                turn.error = label(at(event, "error", "message"))
                turn.turn_limit = at(event, "error", "type") == "FatalTurnLimitedError"
