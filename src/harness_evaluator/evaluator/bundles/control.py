"""The judge's word on work whose worth is known: the reference, or nothing at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Limits
from harness_evaluator.evaluator.bundles.contract import Contract
from harness_evaluator.evaluator.bundles.copies import copy_out
from harness_evaluator.evaluator.bundles.judge import run_judge
from harness_evaluator.evaluator.bundles.records import ContractCheck, Judgement
from harness_evaluator.sandbox import BoxSpec, Command, Sandbox
from harness_evaluator.sandbox.cache import scratch
from harness_evaluator.tasks.bundles.reference import reference_commands
from harness_evaluator.tasks.bundles.stage import OUTPUTS, RUN_FOLDER, BundleEnvironment
from harness_evaluator.testing.pauses import unpaused


@dataclass(frozen=True, slots=True)
class Control:
    validation: ContractCheck
    judgement: Judgement
    output: str
    """What the work and the judge printed."""

    @property
    def passed(self) -> bool:
        return self.validation.ok and self.judgement.status == "pass"


async def judge_reference(
    sandbox: Sandbox, stage: BundleEnvironment, limits: Limits | None = None, seconds: float | None = None
) -> Control | None:
    """None if the bundle has no reference."""
    commands = reference_commands(stage.bundle, f"public/{stage.runtime.python}")
    return await judge_commands(sandbox, stage, commands, limits, seconds) if commands else None


async def judge_commands(
    sandbox: Sandbox,
    stage: BundleEnvironment,
    commands: Sequence[str],
    limits: Limits | None = None,
    seconds: float | None = None,
) -> Control:
    """`limits` and `seconds` are the judge's. By default it has no limit but the bundle's time."""
    judge_seconds = seconds or stage.bundle.manifest.timeout_seconds
    run = partial(_run_once, sandbox, stage, commands, limits or Limits(), judge_seconds)
    return await unpaused(run, lambda control: control.passed)


async def _run_once(
    sandbox: Sandbox, stage: BundleEnvironment, commands: Sequence[str], limits: Limits, judge_seconds: float
) -> Control:
    seconds, script = stage.bundle.manifest.timeout_seconds, "\n".join(commands).encode()
    async with scratch("harness-evaluator-control-") as folder:
        async with sandbox.open(BoxSpec(stage.image, stage.mounts)) as box:
            done = await box.run(Command(["sh", "-e"], RUN_FOLDER, stage.env(box), stage.path, script, seconds))
            copied = await copy_out(box, OUTPUTS, folder / "outputs")
        validation = await in_thread(Contract.of(stage).check, folder / "outputs", copied, (), RUN_FOLDER)
        judgement = await run_judge(sandbox, stage, folder / "outputs", folder / "private", 1, judge_seconds, limits)
    return Control(validation, judgement, done.stdout + done.stderr + judgement.output)
