"""Runs a bundle's judge in a box of its own, and reduces its result to what the agent may hear."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.evaluator.judge_loop.contract import Contract, ContractCheck, copy_out
from harness_evaluator.evaluator.judge_loop.environment import (
    EVALUATION_DATA,
    OUTPUTS,
    PUBLIC,
    RUN_FOLDER,
    BundleEnvironment,
    copy_files,
    private_contents,
)
from harness_evaluator.sandbox import WORKSPACE, BoxSpec, Command, Mount, Sandbox
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.testing.control import Breakdown, limit_reached, unpaused
from harness_evaluator.wire.fields import Json, at, mappings

PRIVATE = f"{WORKSPACE}/.judge_private"
MAX_RESULT_BYTES = 8 * 2**20
MAX_MESSAGE = 2000
MAX_NAME = 200
MAX_NAMES = 30
STATUSES: dict[str, Literal["pass", "fail"]] = {"pass": "pass", "passed": "pass", "fail": "fail", "failed": "fail"}
NO_RESULT = "The judge gave no result for this submission."


@dataclass(frozen=True, slots=True)
class Feedback:
    """All that the agent may hear of a judgement, beside its status."""

    format: str | None = None
    reasons: tuple[str, ...] = ()
    failed_metrics: tuple[str, ...] = ()
    passed_metrics: tuple[str, ...] = ()
    message: str = ""


@dataclass(frozen=True, slots=True)
class Judgement:
    status: Literal["pass", "fail", "error"]
    feedback: Feedback
    raw: Any = None
    """The result file, as the judge wrote it."""
    output: str = ""
    """What the judge printed."""
    exit_code: int = 0
    timed_out: bool = False
    limit: Breakdown | None = None
    """The limit that the judge ran into, if any."""
    seconds_allowed: float = 0.0
    seconds: float = 0.0
    """What it took, with its box."""

    @property
    def reward(self) -> int:
        return int(self.status == "pass")


@dataclass(frozen=True, slots=True)
class Control:
    """The judgement on the reference, or on an empty submission."""

    is_reference: bool
    validation: ContractCheck
    judgement: Judgement
    output: str
    """What the work and the judge printed."""

    @property
    def passed(self) -> bool:
        return self.validation.ok and self.judgement.status == "pass"


@dataclass(frozen=True, slots=True)
class Judge:
    sandbox: Sandbox
    environment: BundleEnvironment
    limits: Limits

    async def run(self, submission: Path, private: Path, number: int, seconds: float) -> Judgement:
        """Judge round `number`. `private` is the host's folder for the judge's files, and gets its result too."""
        once = partial(self._run_once, submission, private, f"judge_result_round_{number}.json", seconds)
        return await unpaused(once, lambda judgement: judgement.status == "pass")

    async def control(self, seconds: float, *, solved: bool) -> Control:
        """Judge the reference, if `solved` and the bundle has one. Otherwise judge an empty submission."""
        commands = self.environment.reference_commands() if solved else []
        return await unpaused(partial(self._control_once, commands, seconds), lambda control: control.passed)

    async def _run_once(self, submission: Path, private: Path, result_name: str, seconds: float) -> Judgement:
        stopwatch, environment = Stopwatch(), self.environment
        manifest = environment.bundle.manifest
        points, result = manifest.entrypoints, f"{PRIVATE}/{result_name}"
        level = manifest.feedback_level.value
        await in_thread(lambda: copy_files(private_contents(environment.bundle).files, private))
        mounts = (*environment.mounts, Mount(private, PRIVATE, copy=True), Mount(submission, OUTPUTS, copy=True))
        options = {
            "--submission": OUTPUTS,
            "--cases": f"{PUBLIC}/{points.cases}",
            "--schema": f"{PUBLIC}/{points.output_schema}",
            "--metrics": f"{PRIVATE}/{points.metrics}",
            "--eval-data": f"{PRIVATE}/{EVALUATION_DATA}",
            "--result": result,
        }
        async with self.sandbox.open(BoxSpec(environment.image, mounts, limits=self.limits)) as box:
            await box.write({result: None})  # one that came with the bundle must not decide
            arguments = [word for option, path in options.items() for word in (option, box.path(path))]
            arguments = [box.path(f"{PRIVATE}/{points.judge}"), *arguments, "--feedback-level", level]
            done = await box.run(environment.command(box, arguments, PRIVATE, seconds))
            written = await box.read(result, MAX_RESULT_BYTES)
        if written is not None:
            (private / result_name).write_bytes(written)
        raw = _parse(written)
        status, feedback = read_result(raw, with_text=manifest.feedback_text)
        ending = (done.exit_code, done.timed_out and not written, limit_reached(done), seconds, stopwatch.seconds)
        return Judgement(status, feedback, raw, done.stdout + done.stderr, *ending)

    async def _control_once(self, commands: list[str], judge_seconds: float) -> Control:
        environment = self.environment
        seconds, script = environment.bundle.manifest.timeout_seconds, "\n".join(commands).encode()
        async with scratch("harness-evaluator-control-") as folder:
            async with self.sandbox.open(BoxSpec(environment.image, environment.mounts)) as box:
                done = await box.run(
                    Command(["sh", "-e"], RUN_FOLDER, environment.env(box), environment.programs, script, seconds)
                )
                copied = await copy_out(box, OUTPUTS, folder / "outputs")
            validation = await in_thread(Contract.of(environment).check, folder / "outputs", copied, (), RUN_FOLDER)
            judgement = await self.run(folder / "outputs", folder / "private", 1, judge_seconds)
        return Control(bool(commands), validation, judgement, done.stdout + done.stderr + judgement.output)


def _parse(written: bytes | None) -> Any:
    """NaN becomes text, so that the trajectories stay JSON."""
    try:
        return json.loads(written or b"null", parse_constant=str)
    except (ValueError, RecursionError):
        return (written or b"").decode(errors="replace")


def read_result(raw: Any, *, with_text: bool) -> tuple[Literal["pass", "fail", "error"], Feedback]:
    if not isinstance(raw, dict):
        return "error", Feedback(message=NO_RESULT)
    status = _status(raw) or "error"
    if not (cases := mappings(raw.get("cases"))):
        return status, Feedback(message=_text(raw)[:MAX_MESSAGE] if with_text else "")
    formats = [_status(case["format"]) for case in cases if at(case, "format", "status")]
    metrics = [metric for case in cases for metric in mappings(case.get("metrics"))]
    failed = _distinct(metric.get("name") for metric in metrics if _status(metric) != "pass")
    passed = _distinct(metric.get("name") for metric in metrics if _status(metric) == "pass")
    return status, Feedback(
        format=("pass" if set(formats) == {"pass"} else "fail") if formats else None,
        reasons=_distinct(case.get("reason") for case in cases)[:MAX_NAMES] if with_text else (),
        failed_metrics=failed[:MAX_NAMES],
        passed_metrics=tuple(name for name in passed if name not in failed)[:MAX_NAMES],
    )


def _status(document: Json) -> Literal["pass", "fail"] | None:
    return STATUSES.get(str(document.get("status")).strip().lower())


def _text(raw: Json) -> str:
    parts = [raw[key] for key in ("feedback", "summary", "message") if raw.get(key)] or [raw.get("errors") or raw]
    return "\n".join(part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts)


def _distinct(names: Iterable[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(name)[:MAX_NAME] for name in names if name))
