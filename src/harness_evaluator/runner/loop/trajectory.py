"""The two trajectories and the log of events. Each record is on disk as soon as it is made."""

import json
import re
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness_evaluator.config.files import appending
from harness_evaluator.masking import Secrets
from harness_evaluator.runner.loop.folder import CLEAN, EVENTS, RAW

MAX_TEXT = 4000
MAX_INPUT_TEXT = 2000
_NOTHING_SAID = re.compile(r"\s*[.,;:!?…。，；：！？、·-]{0,3}\s*")  # noqa: RUF001
_WITHOUT_ROUND = ("run_context", "initial_prompt_audit", "run_finished")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Trajectory:
    def __init__(self, folder: Path, secrets: Secrets | None = None) -> None:
        self.folder, self._secrets = folder, secrets or Secrets()
        self.round = 1
        self.warnings: list[dict[str, Any]] = []

    def record(self, kind: str, /, **fields: Any) -> None:
        """Whole in the raw trajectory, and shortened in the clean one."""
        self.raw(kind, **fields)
        if kind == "assistant_text" and _NOTHING_SAID.fullmatch(fields["text"]):
            return
        if kind not in _WITHOUT_ROUND:
            fields = {"round": self.round, **fields}
        self._append(CLEAN, {"kind": kind, **shorten(fields, MAX_INPUT_TEXT if kind == "tool_call" else MAX_TEXT)})

    def raw(self, kind: str, /, **fields: Any) -> None:
        self._append(RAW, {"type": kind, "at": now(), "round": self.round, **fields})

    def event(self, kind: str, /, **fields: Any) -> None:
        """A step of the loop itself."""
        self._append(EVENTS, {"type": kind, "at": now(), "round": self.round, **fields})

    def warn(self, code: str, message: str, **details: Any) -> None:
        self.warnings.append({"round": self.round, "code": code, "message": message, "details": details})
        self.record("trajectory_warning", code=code, message=message, details=details)

    def _append(self, name: str, record: dict[str, Any]) -> None:
        with appending(self.folder / name) as stream:
            stream.write(self._secrets.mask(json.dumps(record, default=asdict).encode()) + b"\n")


def shorten(value: Any, limit: int) -> Any:
    """Each long string keeps its start and its end."""
    if isinstance(value, dict):
        return {key: shorten(item, limit) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shorten(item, limit) for item in value]
    if isinstance(value, str) and len(value) > limit:
        half = limit // 2 - 25
        return f"{value[:half]}\n[{len(value) - 2 * half} characters left out]\n{value[-half:]}"
    return value
