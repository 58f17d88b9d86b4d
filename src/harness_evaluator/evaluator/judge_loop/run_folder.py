"""The run folder on the host, with its trajectories. No box can reach it."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

from harness_evaluator.agent.job import Job
from harness_evaluator.config.files import appending, make_folder, make_private, write_json
from harness_evaluator.config.secrets import secrets_of
from harness_evaluator.evaluator.judge_loop.contents import copy_files
from harness_evaluator.evaluator.judge_loop.environment import WRITABLE, BundleEnvironment
from harness_evaluator.masking import Secrets
from harness_evaluator.sandbox import files

PRIVATE = ".judge_private"
SUMMARY = "logs/run_summary.json"
CLEAN = "logs/trajectory.clean.jsonl"
RAW = "logs/trajectory.raw.jsonl"
EVENTS = "logs/run_events.jsonl"


@dataclass(frozen=True, slots=True)
class RunFolder:
    path: Path
    alone: bool
    """It is no cell of a matrix, and so can afford copies of the task's files."""
    secrets: Secrets = field(default_factory=Secrets)

    @classmethod
    def of(cls, job: Job) -> Self:
        secrets = Secrets(secrets_of(job.config))
        if job.run_folder:
            return cls(job.run_folder.absolute(), alone=True, secrets=secrets)
        database = job.config.results_db
        runs = job.config.judge_loop.runs_dir or database.with_name(f"{database.stem}_runs")
        return cls(runs.absolute() / job.cell.run_name / job.cell.id, alone=False, secrets=secrets)

    @property
    def private(self) -> Path:
        return self.path.parent / PRIVATE / self.path.name

    def submission(self, number: int) -> Path:
        return self.path / f"logs/submissions/round_{number:02}"

    def create(self) -> None:
        """An earlier attempt's folder is moved aside, so that the final attempt always has the plain name."""
        if (self.path / "logs").exists():
            self._mask()  # That attempt may have been killed before it could.
            suffix = next(f".{n}" for n in count(1) if not Path(f"{self.path}.{n}").exists())
            for folder in filter(Path.exists, (self.path, self.private)):
                folder.rename(f"{folder}{suffix}")
        for folder in (self.private, *(self.path / name for name in WRITABLE)):
            make_folder(folder)

    def add_public(self, environment: BundleEnvironment) -> None:
        public = self.path / "public"
        if not self.alone:
            public.symlink_to(environment.public)
            return
        copy_files({name: environment.public / name for name in environment.contents.files}, public, read_only=True)
        for name, target in environment.contents.environments.items():
            (public / name).parent.mkdir(parents=True, exist_ok=True)
            (public / name).symlink_to(target)

    def tidy(self) -> None:
        """Of a cell's private folder, only the judge's results stay."""
        for entry in self.private.iterdir() if self.private.exists() and not self.alone else ():
            if not entry.match("judge_result_round_*.json"):
                files.remove(entry)
        self._mask()
        self.seal()

    def seal(self) -> None:
        """Until now, copies had the ordinary modes that a judge's box needs, and the two folders kept others out."""
        make_private(self.path)
        make_private(self.private)
        with suppress(OSError):
            self.private.rmdir()  # It is empty if no judge ran.

    def write(self, name: str, document: dict[str, Any]) -> None:
        write_json(self.path / name, document)

    def _mask(self) -> None:
        for folder in (self.private, *(self.path / name for name in ("outputs", "workspace", "logs"))):
            self.secrets.mask_files(folder)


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
