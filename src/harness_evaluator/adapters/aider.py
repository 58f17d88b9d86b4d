"""Aider. It declares no tools: the model writes its edits into its replies."""

import json
import re
import shlex
from typing import Annotated, Any

from pydantic import BeforeValidator

from harness_evaluator.adapters import AdapterInfo, AdapterResult, BaseAdapter, Session, Toolchain
from harness_evaluator.adapters.base import as_text, exit_error, result_of
from harness_evaluator.adapters.events import LISTING_SECONDS, counts, flag
from harness_evaluator.adapters.files import combine
from harness_evaluator.adapters.pypi import LITELLM_PROVIDERS, pypi_toolchain, venv_program
from harness_evaluator.config import HarnessSpec, ModelSpec, ObservabilityTier
from harness_evaluator.config.base import Spec
from harness_evaluator.config.files import read_yaml
from harness_evaluator.sandbox import File, Sandbox
from harness_evaluator.sandbox.base import HOME, Progress, quiet
from harness_evaluator.wire import Api, Usage
from harness_evaluator.wire.fields import Json, at, given, load, mapping, mappings

FILES = ("message-file", "analytics-log", "llm-history-file", "chat-history-file", "input-history-file")
"""The options that name a file. Each is kept in ~/.aider, and so out of the repository."""
PACKAGE, PYTHON = "aider-chat", ">=3.10,<3.13"
CATALOG = "~/.aider/caches/model_prices_and_context_window.json"
"""Its copy of LiteLLM's latest. While that is fresh and not empty, Aider downloads none."""
MODEL_SETTINGS = ("~/.aider.model.settings.yml", ".aider.model.settings.yml")
EVERY_MODEL = "aider/extra_params"
"""The entry that adds to a model's settings. One under the model's own name would replace them all."""
CLAUDE_EFFORTS = ("low", "medium", "high")
"""Its LiteLLM refuses the others."""
DESCRIBE = (
    "import sys; from aider.models import Model; model = Model(sys.argv[1], False, False); print(model.edit_format)"
)
# Its LiteLLM would download a catalog of its own. To a Gemini that it lacks, it sends the system prompt as the user's.
WITH_GEMINI_KNOWN = """
import json, sys
from aider.llm import litellm
from aider.main import main

litellm.register_model(json.loads(sys.argv.pop(1)))
sys.exit(main())
"""
MAX_LOG_BYTES = 64 * 2**20
Words = Annotated[tuple[str, ...], BeforeValidator(lambda line: shlex.split(line) if isinstance(line, str) else line)]


class Aider(BaseAdapter):
    info = AdapterInfo(
        "aider",
        "Aider",
        "An open-source pair programmer that edits without tools.",
        apis=(Api.CHAT, Api.MESSAGES, Api.GEMINI),
        version="0.86.2",
        counts_as_input=("cache_read_tokens", "cache_write_tokens"),
        runs_commands=False,
        observability_tier=ObservabilityTier.FULL,
    )

    class Options(Spec):
        extra_args: Words = ()

    def __init__(self, harness: HarnessSpec, model: ModelSpec) -> None:
        super().__init__(harness, model)
        files = [self.given_files[place] for place in MODEL_SETTINGS if place in self.given_files]
        self._team_entries = {str(entry.get("name")): entry for file in files for entry in mappings(read_yaml(file))}

    async def prepare(self, sandbox: Sandbox, image: str | None = None, on_progress: Progress = quiet) -> Toolchain:
        assert self.version
        return await pypi_toolchain(sandbox, PACKAGE, self.version, PYTHON, image, on_progress)

    async def attach(self, session: Session) -> None:
        await super().attach(session)
        self.placed.append(".aider.tags.cache.v4")

    async def run(self, task_prompt: str, timeout: float | None = None) -> AdapterResult:
        box, prompt = self.session.box, File(as_text(task_prompt).encode(errors="replace"))
        await box.write({f"{HOME}/.aider/message-file": prompt, f"{HOME}/.aider/llm-history-file": None})
        # As shipped, Aider reads no instructions unless it is told to.
        instructions = "AGENTS.md" if await box.read(f"{self.session.cwd}/AGENTS.md", MAX_LOG_BYTES) else None
        done = await self.launch([*self.get_command(), *flag("--read", instructions)], "", timeout)
        events = [load(line) for line in (await self._read("analytics-log")).splitlines()]
        sent = [mapping(event.get("properties")) for event in events if event.get("event") == "message_send"]
        usages = [Usage(*counts(call, "prompt_tokens", "completion_tokens")) for call in sent]
        last_exchange = (await self._read("llm-history-file")).rpartition("\nLLM RESPONSE ")[2]
        reply = "\n".join(re.findall(r"^ASSISTANT (.*)", last_exchange, re.MULTILINE)).strip()
        error = None
        if done.exit_code:
            error = exit_error(done)
        elif [event.get("event") for event in events[-2:]] != ["message_send", "exit"] or not reply:
            error = done.stdout.strip()[-1000:] or exit_error(done)  # It exits with 0 when a call has failed.
        return result_of(done, error=error, final_message=reply, usage=sum(usages, Usage()) if usages else None)

    async def _read(self, name: str) -> str:
        return (await self.session.box.read(f"{HOME}/.aider/{name}", MAX_LOG_BYTES) or b"").decode(errors="replace")

    def get_command(self) -> list[str]:
        effort = self.model.effort if self.applies("effort") else None
        is_budget = str(effort).isdigit()
        return [
            *self._launcher(),
            *("--model", self._name, "--yes-always", "--restore-chat-history"),
            *("--no-check-update", "--no-show-release-notes", "--no-show-model-warnings", "--no-analytics"),
            *("--no-pretty", "--no-fancy-input", "--no-gitignore", "--no-check-model-accepts-settings"),
            *([] if self.session.network_open else ["--no-detect-urls"]),
            *(f"--{name}={self.path(f'~/.aider/{name}')}" for name in FILES),
            *flag("--thinking-tokens", effort if is_budget else None),
            *flag("--reasoning-effort", effort if self.api is Api.CHAT and not self._uses_responses else None),
            *self.options.extra_args,
        ]

    def _launcher(self) -> list[str]:
        if not (self.api is Api.GEMINI and self.facts):
            return [venv_program(self.session, "aider")]
        entry = self._catalog_entry() | {"litellm_provider": "gemini", "mode": "chat", "supports_system_messages": True}
        return [venv_program(self.session, "python"), "-I", "-c", WITH_GEMINI_KNOWN, json.dumps({self._name: entry})]

    @property
    def _uses_responses(self) -> bool:
        is_offered = self.api is Api.CHAT and Api.RESPONSES in self.endpoint_apis
        return bool(is_offered and self.facts and self.facts.responses_only)

    @property
    def _name(self) -> str:
        assert self.api
        return f"{LITELLM_PROVIDERS[self.api][0]}/{'responses/' if self._uses_responses else ''}{self.model.name}"

    async def unknown_model(self) -> str | None:
        python = venv_program(self.session, "python")
        described = await self.launch([python, "-I", "-c", DESCRIBE, self._name], "", LISTING_SECONDS)
        if described.stdout.split()[-1:] != ["whole"]:
            return None
        return self.not_known("it has the model write whole files, unless your settings give it an `edit_format`")

    def get_env(self) -> dict[str, str]:
        assert self.api
        provider, version = LITELLM_PROVIDERS[self.api]
        return {
            f"{provider.upper()}_API_BASE": self.session.base_url + version,
            f"{provider.upper()}_API_KEY": self.session.token,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            **given(AIDER_WEAK_MODEL=None if self._keeps_weak_model else self._name),
        }

    @property
    def _keeps_weak_model(self) -> bool:
        """It writes the commit messages. GPT-5's is retired, and any would be sent the effort in `extra_params`."""
        is_fit = not (self.model.name.startswith("gpt-5") or self._effort_parameters())
        is_chosen = self.team_sets(".yml", "weak-model", "weak_model_name")
        return (self.reaches_vendor and is_fit) or is_chosen

    def differences(self) -> list[str]:
        note = "Its commit messages are written by the entry's model. As shipped, it may choose a smaller one."
        return [note] if self.facts and not self._keeps_weak_model else []

    def get_settings(self) -> dict[str, dict[str, Any] | str]:
        catalog = {self._name: entry} if (entry := self._catalog_entry()) else {"none": {}}
        return {CATALOG: catalog, MODEL_SETTINGS[0]: json.dumps(self._model_settings(), default=str)}

    def _catalog_entry(self) -> Json:
        if not ((facts := self.facts) and facts.context_tokens):
            return {}
        return given(
            max_input_tokens=facts.context_tokens,
            max_output_tokens=facts.output_tokens,
            supports_assistant_prefill=facts.vendor == "anthropic" and facts.takes_prefill,
        )

    def _model_settings(self) -> list[Json]:
        """The team's entries, and our parameters wherever those leave one unset. The model entry's effort holds."""
        own = self._team_entries.get(self._name, {})
        taken = {*mapping(own.get("extra_params")), *(["temperature"] if "use_temperature" in own else [])}
        ours = {key: value for key, value in self._parameters().items() if key not in taken}
        theirs = mapping(at(self._team_entries.get(EVERY_MODEL), "extra_params"))
        parameters = combine(ours | theirs, self._effort_parameters())
        return list((self._team_entries | {EVERY_MODEL: {"name": EVERY_MODEL, "extra_params": parameters}}).values())

    def _parameters(self) -> Json:
        """What a request needs besides Aider's own, which are a temperature of 0 and, for Claude, 4,096 tokens."""
        if not (facts := self.facts):
            return {}
        effort = self.model.effort if self.applies("effort") else None
        thinks = effort != "none" if effort else bool(facts.thinks_by_default)
        parameters: Json = {} if facts.takes_temperature(0, thinks=thinks) else {"temperature": None}
        if self.api is Api.MESSAGES:
            parameters |= given(max_tokens=facts.output_tokens)
        return parameters

    def _effort_parameters(self) -> Json:
        """For the APIs in which Aider has no option for a level. LiteLLM drops what it doubts that a model takes."""
        if not ((effort := self.model.effort) and self.applies("effort")):
            return {}
        if self.api is Api.MESSAGES:
            adaptive = self.facts and "adaptive" in (self.facts.thinking or ())
            level = given(output_config={"effort": effort}, thinking={"type": "adaptive"} if adaptive else None)
            return {"allowed_openai_params": ["thinking"], **({} if effort.isdigit() else level)}
        if self.api is Api.GEMINI and not effort.isdigit():
            return {"thinkingConfig": {"thinkingLevel": effort}}
        return {"extra_body": {"reasoning": {"effort": effort}}} if self._uses_responses else {}

    def applies(self, setting: str) -> bool:
        """Chat takes only a level. The others take a budget in tokens, or a level if the model has them."""
        effort = str(self.model.effort)
        if setting != "effort" or self.api is Api.CHAT:
            return setting == "effort" and not effort.isdigit()
        has_levels = bool(self.facts and self.facts.efforts)
        return effort.isdigit() or (has_levels and (self.api is Api.GEMINI or effort in CLAUDE_EFFORTS))
