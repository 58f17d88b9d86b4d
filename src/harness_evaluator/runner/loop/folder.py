"""The run folder on the host. No box is given it: it is the record of what went on in one."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

from harness_evaluator.config.files import make_folder, make_private, write_json
from harness_evaluator.config.secrets import secrets_of
from harness_evaluator.masking import Secrets
from harness_evaluator.runner.job import Job
from harness_evaluator.sandbox import files
from harness_evaluator.tasks.bundles.contents import copy_files
from harness_evaluator.tasks.bundles.stage import WRITABLE, BundleEnvironment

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

    def add_public(self, stage: BundleEnvironment) -> None:
        public = self.path / "public"
        if not self.alone:
            public.symlink_to(stage.public)
            return
        copy_files({name: stage.public / name for name in stage.contents.files}, public, read_only=True)
        for name, environment in stage.contents.environments.items():
            (public / name).parent.mkdir(parents=True, exist_ok=True)
            (public / name).symlink_to(environment)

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
