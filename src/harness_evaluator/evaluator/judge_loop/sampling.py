"""Temperature, thinking and the system prompt: what was asked for, and what of it took effect."""

import re
from dataclasses import dataclass, field
from typing import Any

from harness_evaluator.adapters import BaseAdapter, Sampling
from harness_evaluator.config import ModelSpec
from harness_evaluator.config.run import LoopSettings, Thinking
from harness_evaluator.wire import Api
from harness_evaluator.wire.fields import at, load

# Their providers refuse a temperature or pass over it: Claude after 4.6, OpenAI's reasoning models, Gemini from 3.6.
_NO_TEMPERATURE = re.compile(
    r"(^|[/.:])(claude-[a-z]+-(4[-.][7-9]|[5-9])(?!\d)"
    r"|o\d|gpt-(5(?!\.[1-4](-mini|-nano|-20[\d-]+)?$)|[6-9])"
    r"|gemini-(3\.5-flash-lite|3\.[6-9]|[4-9]))"
)


def takes_temperature(model: ModelSpec) -> bool:
    reasons = model.effort not in (None, "none") and "gpt-" in model.name
    return not (reasons or _NO_TEMPERATURE.search(model.name.lower()))


@dataclass(slots=True)
class Settings:
    asked: LoopSettings
    ignored: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    sent: dict[str, Any] | None = None
    """What the first request of the conversation held."""

    def sampling(self, adapter: BaseAdapter) -> Sampling:
        """What to ask of the harness."""
        asked, model = self.asked, adapter.model
        for name in ("temperature", "thinking", "system_prompt"):
            if getattr(asked, name) is not None and not adapter.applies(name):
                self.ignored[name] = f"{adapter.info.display_name} does not take it"
        if asked.temperature is not None and asked.thinking is Thinking.ADAPTIVE:
            self.ignored["temperature"] = "thinking is adaptive"
        elif asked.temperature is not None and not takes_temperature(model):
            self.ignored["temperature"] = f"{model.name} does not take it"
        temperature = None if "temperature" in self.ignored else asked.temperature
        return Sampling(temperature, asked.thinking.value if asked.thinking else None, asked.system_prompt)

    def see(self, api: Api, body: bytes) -> None:
        """A harness may drop a setting without a word, so the gateway's record decides."""
        if self.sent is not None:
            return
        request = load(body)
        temperature = (
            at(request, "generationConfig", "temperature") if api is Api.GEMINI else request.get("temperature")
        )
        self.sent = {"temperature": temperature}
        if self.asked.temperature not in (None, temperature):
            self.ignored.setdefault("temperature", "the harness did not send it")
        if api is Api.MESSAGES:
            self.sent["thinking"] = thinking = at(request, "thinking", "type") or Thinking.DISABLED
            if self.asked.thinking not in (None, thinking):
                self.ignored.setdefault("thinking", f"the harness sent {thinking!s:.20}")

    def describe(self) -> dict[str, Any]:
        return {
            "temperature": None if "temperature" in self.ignored else self.asked.temperature,
            "thinking": None if "thinking" in self.ignored else self.asked.thinking,
            "system_prompt_override": self.asked.system_prompt is not None and "system_prompt" not in self.ignored,
            "requested": {"temperature": self.asked.temperature, "thinking": self.asked.thinking},
            "ignored": dict(self.ignored),
            "sent": self.sent,
        }
