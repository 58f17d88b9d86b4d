"""Takes submissions. Each is copied out of the box first, so that what is validated is what the judge gets."""

import asyncio
from dataclasses import asdict, dataclass, field
from typing import Any

from harness_evaluator.concurrency import in_thread
from harness_evaluator.errors import SandboxError
from harness_evaluator.evaluator.bundles.contract import Contract
from harness_evaluator.evaluator.bundles.copies import copy_out
from harness_evaluator.evaluator.bundles.records import ContractCheck
from harness_evaluator.runner.loop import prompts
from harness_evaluator.runner.loop.folder import RunFolder
from harness_evaluator.runner.loop.trajectory import Trajectory
from harness_evaluator.runner.loop.transcript import Transcript
from harness_evaluator.sandbox import Box, files
from harness_evaluator.tasks.bundles.stage import OUTPUTS, RUN_FOLDER
from harness_evaluator.wire.fields import mapping

MAX_NAMED_FILES = 1000
MAX_ATTEMPTS = 1000
USAGE = f"Give `summary` as text that is not empty, and `files`, if any, as a list of up to {MAX_NAMED_FILES} paths."


@dataclass(slots=True)
class SubmissionHandler:
    box: Box
    contract: Contract
    folder: RunFolder
    trajectory: Trajectory
    attempts: list[dict[str, Any]]
    """Every validation, for the summary."""
    transcript: Transcript | None
    accepted: str | None = None
    """The summary of this round's submission. A later valid one in the same turn takes its place."""
    _fault: Exception | None = None
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def submit(self, arguments: Any) -> tuple[bool, str]:
        summary, named = mapping(arguments).get("summary"), mapping(arguments).get("files") or []
        listed = isinstance(named, list) and len(named) <= MAX_NAMED_FILES and all(type(n) is str for n in named)
        if not (isinstance(summary, str) and summary.strip() and listed):
            return False, USAGE
        async with self._lock:
            if len(self.attempts) >= MAX_ATTEMPTS:
                return False, f"A run may submit {MAX_ATTEMPTS} times, and this one has."
            try:
                validation = await self._validate(named)
                if self.transcript:
                    await self.transcript.catch_up()
                self._record(validation, summary)
            except (SandboxError, OSError) as error:
                self._fault = error
                return False, "The submission could not be read, through no fault of yours. End your turn."
        return validation.ok, prompts.ACCEPTED if validation.ok else prompts.refusal(validation)

    async def settle(self) -> None:
        """Wait for what came as the turn ended. A fault in reading a submission is not the agent's, and is raised."""
        async with self._lock:
            if self._fault:
                raise self._fault
        if self.transcript:
            await self.transcript.catch_up()
            self.transcript.flush()

    async def _validate(self, named: list[str]) -> ContractCheck:
        kept = self.folder.submission(self.trajectory.round)
        draft = self.folder.path / "logs/.submission"
        try:
            copied = await copy_out(self.box, OUTPUTS, draft)
            validation = await in_thread(self.contract.check, draft, copied, named, self.box.path(RUN_FOLDER))
            if validation.ok:
                await in_thread(files.remove, kept)
                kept.parent.mkdir(exist_ok=True)
                draft.rename(kept)
                if links := sorted(copied.links)[:20]:
                    self.trajectory.warn("links_left_out", "The judge is given no links.", paths=links)
            return validation
        finally:
            await in_thread(files.remove, draft)

    def _record(self, validation: ContractCheck, summary: str) -> None:
        issues = [{key: value for key, value in asdict(issue).items() if value} for issue in validation.issues]
        facts = {"ok": validation.ok, "normalized_files": validation.files, "issues": issues}
        self.attempts.append({"round": self.trajectory.round, **facts})
        self.trajectory.record(f"submission_validation_{'passed' if validation.ok else 'failed'}", **facts)
        self.trajectory.event("submission_validated", ok=validation.ok)
        if validation.ok:
            self.accepted = summary
            self.trajectory.record("finalize", summary=summary, files=validation.files)
