"""Takes the secrets of the harnesses' `env` out of records before they are stored."""

import base64
import re
import zlib
from dataclasses import fields, is_dataclass, replace
from typing import Any

from harness_evaluator.config import RunConfig
from harness_evaluator.config.secrets import is_secret, secrets_of
from harness_evaluator.errors import without_logins
from harness_evaluator.masking import Secrets
from harness_evaluator.records import Attempt

_WITH_AN_AGENTS_TEXT = ("message", "verdict", "phases", "stdout", "stderr", "left_out")
_BINARY_HUNK = re.compile(r"^(?:literal|delta) \d+\n((?:[A-Za-z]\S+\n)+)", re.MULTILINE)


def redacted_attempt(attempt: Attempt, secrets: Secrets) -> Attempt:
    if not secrets:
        return attempt
    texts = {name: masked(getattr(attempt, name), secrets) for name in _WITH_AN_AGENTS_TEXT}
    diff = _BINARY_HUNK.sub(lambda hunk: _binary(hunk, secrets), masked(attempt.diff, secrets))
    return replace(attempt, diff=diff, diff_masked=attempt.diff_masked or diff != attempt.diff, **texts)


def redacted_config(config: RunConfig) -> dict[str, Any]:
    """Reports show the run file, and are passed around."""
    stored, secrets = config.model_dump(mode="json"), Secrets(secrets_of(config))
    for harness in stored["harnesses"]:
        env = harness["env"].items()
        shown = {name: "(hidden)" if is_secret(name, text) else without_logins(text) for name, text in env}
        harness |= masked({"env": shown, "config": harness["config"]}, secrets)
    return stored


def masked(value: Any, secrets: Secrets) -> Any:
    """A copy, with every text in it masked."""
    if type(value) is str:
        return secrets.mask(value.encode(errors="surrogatepass")).decode(errors="surrogatepass")
    if isinstance(value, list | tuple):
        return type(value)(masked(item, secrets) for item in value)
    if isinstance(value, dict):
        return {key: masked(item, secrets) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: masked(getattr(value, each.name), secrets) for each in fields(value)})
    return value


def _binary(hunk: re.Match[str], secrets: Secrets) -> str:
    """Git compresses a binary file, which hides a secret from a search but not from `git apply`."""
    packed = b"".join(base64.b85decode(line[1:]) for line in hunk[1].splitlines())
    content = zlib.decompressobj().decompress(packed)
    return hunk[0] if secrets.mask(content) == content else "(left out, as it holds a secret)\n"
