"""A report's run file has stand-ins where its secrets were. A run refuses them, as they are not the values."""

import json
from collections.abc import Iterator

from harness_evaluator.config.entries import HarnessSpec, ModelSpec
from harness_evaluator.config.headers import HIDDEN
from harness_evaluator.config.run import RunConfig
from harness_evaluator.errors import InputError

HIDDEN_IN_TEXT = "(hidden secret)"
"""For a harness's `config`, where a prompt might hold the words of `HIDDEN` for a reason of its own."""
_REMEDY = "A report hides secrets, and marks each place as hidden. Write the real values there."


def refuse_hidden(config: RunConfig) -> None:
    """Raises `InputError`."""
    places = [f"harness {harness.name}: {key}" for harness in config.harnesses for key in _in_harness(harness)]
    places += [f"model {model.name}: {key}" for model in config.models for key in _in_model(model)]
    places += [f"judge: {key}" for key in _in_model(config.judge)] if config.judge else []
    if places:
        listed = "".join(f"\n  {place}" for place in places)
        raise InputError(f"these values are missing:{listed}\n{_REMEDY}")


def refuse_hidden_in(model: ModelSpec) -> None:
    """Raises `InputError`."""
    if keys := list(_in_model(model)):
        raise InputError(f"model {model.name}: {', '.join(keys)}: the value is missing. {_REMEDY}")


def _in_harness(harness: HarnessSpec) -> Iterator[str]:
    yield from (f"env.{name}" for name, value in harness.env.items() if HIDDEN in value or HIDDEN_IN_TEXT in value)
    yield from (f"files.{place}" for place, source in harness.files.items() if str(source) == HIDDEN)
    options = harness.config.items()
    yield from (f"config.{key}" for key, value in options if HIDDEN_IN_TEXT in json.dumps(value, default=str))


def _in_model(model: ModelSpec) -> Iterator[str]:
    yield from (f"headers.{name}" for name, value in model.headers.items() if HIDDEN in value)
    if HIDDEN in (model.base_url or ""):
        yield "base_url"
