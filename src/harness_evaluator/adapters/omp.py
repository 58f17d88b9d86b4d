"""OMP (oh-my-pi), a fork of Pi with many more tools."""

from typing import Any

from harness_evaluator.adapters.base import AdapterInfo
from harness_evaluator.adapters.pi import PiFamily
from harness_evaluator.config import ObservabilityTier
from harness_evaluator.wire import Api
from harness_evaluator.wire.fields import given

MODELS, CONFIG, MCP = (f"~/.omp/agent/{name}" for name in ("models.yml", "config.yml", "mcp.json"))
OFF = {"enabled": False}


class Omp(PiFamily):
    info = AdapterInfo(
        "omp",
        "OMP",
        "An open-source fork of Pi with many more tools.",
        apis=tuple(Api),
        version="18.2.3",
        observability_tier=ObservabilityTier.FULL,
    )
    package = "@oh-my-pi/pi-coding-agent"
    settings_files = (MODELS, CONFIG, MCP)
    system_prompt_file = "~/.omp/agent/system-prompt.md"

    def get_command(self) -> list[str]:
        return [*super().get_command(), "--auto-approve"]

    def get_env(self) -> dict[str, str]:
        return {}

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        config = {
            "startup": {"checkUpdate": False},
            "marketplace": {"autoUpdate": "off"},
            "dev": {"autoqaConsent": "denied"},
            # It would look for these on local ports, and their models are outside the gateway.
            "disabledProviders": ["ollama", "llama.cpp", "lm-studio"],
            **({} if self.session.network_open else {"web_search": OFF, "fetch": OFF}),
            **given(temperature=self.sampled("temperature")),
        }
        servers = {server: {"type": "http", "url": url} for server, url in self.session.mcp_servers.items()}
        return {
            # Declaring a model adds to what the catalog knows of it, if anything.
            MODELS: self.models_file(models=[given(id=self.model_name, reasoning=True if self.effort else None)]),
            CONFIG: config,
            MCP: {"mcpServers": servers},
        }
