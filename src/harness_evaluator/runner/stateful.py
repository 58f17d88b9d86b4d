"""A cell whose box is graded as the harness leaves it, and the controls that show that its tests work."""

from dataclasses import dataclass, replace
from functools import partial

from harness_evaluator.adapters import BaseAdapter, Session, Toolchain
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Network
from harness_evaluator.config.limits import own_limits
from harness_evaluator.errors import SandboxError, SetupError
from harness_evaluator.evaluator import reward
from harness_evaluator.gateway import Budget
from harness_evaluator.records import WORK_PHASE, Attempt, StopReason, Verdict
from harness_evaluator.runner.instructions import read_instructions, rewrite
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.outcomes import OUTCOMES, graded, stopped
from harness_evaluator.runner.site import Worker
from harness_evaluator.runner.supplies import Supplies
from harness_evaluator.runner.turn import take_turn
from harness_evaluator.runner.work import Work
from harness_evaluator.sandbox import Box, BoxSpec, Command, Sandbox
from harness_evaluator.sandbox.cache import cache_dir, digest
from harness_evaluator.scripted import Say, Script, Shell
from harness_evaluator.suspension import Stopwatch
from harness_evaluator.tasks.fingerprint import fingerprint
from harness_evaluator.tasks.stateful import ContainerEnvironment, prepare_scene
from harness_evaluator.testing.control import FAILED, BrokenControlError
from harness_evaluator.testing.pauses import SuspendedError, unpaused
from harness_evaluator.testing.scoring import ErrorClass


@dataclass(slots=True)
class Stateful:
    site: Worker
    job: Job
    adapter: BaseAdapter
    work: Work
    supplies: Supplies

    async def run(self, attempt: Attempt) -> Attempt:
        """The attempt comes back graded, as the box is gone by then."""
        sandbox, task, prepared = self.site.sandbox, self.job.task, self.site.prepared
        scene = await prepared.once(("scene", task.id), lambda: prepare_scene(sandbox, task))
        network = scene.state.network and self.job.config.network is Network.OPEN
        spec = BoxSpec(network=network, limits=self.job.limits)
        await prepared.once(("tests", task.id), lambda: _require_gradable(sandbox, scene, spec))
        if task.id in prepared.in_doubt:  # A box cannot be kept for later, so this is found out before paying again.
            await self._require_sound_control(scene, spec)
        toolchain = await self.supplies.take(partial(prepared.toolchain, self.job, scene.image))
        conditions = replace(attempt.conditions, network=Network.OPEN if network else Network.NONE)
        conditions = await self.site.conditions(conditions, toolchain, scene.image, spec.limits)
        with_harness = replace(spec, mounts=toolchain.mounts, ports=self.site.ports(self.adapter))
        async with scene.open(sandbox, with_harness) as box:
            await self._take_turn(box, scene, toolchain, network)
            last = self.work.phases[-1]
            attempt = replace(attempt, conditions=conditions, phases=(last,))
            if not OUTCOMES[last.stop_reason].graded:
                return stopped(attempt, last.stop_reason, last.message)
            stopwatch = Stopwatch()
            verdict = await self._grade(box, scene, spec)
            return graded(replace(attempt, grading_seconds=stopwatch.seconds), verdict)

    async def _grade(self, box: Box, scene: ContainerEnvironment, spec: BoxSpec) -> Verdict:
        """Tests change the box that they run in. So a second run can show a pass, but not that the work is wrong."""
        stopwatch = Stopwatch()
        verdict = await reward.grade(box, scene)
        was_paused, breakdown = bool(stopwatch.suspensions), reward.breakdown_of(verdict)
        # The tests find the box as full as the agent left it, and a control beside it could be starved as well.
        was_filled = self.work.phases[-1].stop_reason is StopReason.DISK_LIMIT
        if verdict.passed or was_filled or not (was_paused or breakdown):
            return verdict
        if not was_paused:
            await self._require_sound_control(scene, spec)
        again = await unpaused(partial(reward.grade, box, scene), lambda found: found.passed)
        if again.passed:
            return again
        if was_paused:
            raise SuspendedError
        if not reward.breakdown_of(again):
            raise SandboxError(
                f"task {scene.task.id}: the tests {breakdown} at first, and later did not, so the work has no verdict. "
                "Try again when the machine is less busy."
            )
        await self._require_sound_control(scene, spec)  # A load may have begun after the first control.
        return verdict

    async def _require_sound_control(self, scene: ContainerEnvironment, spec: BoxSpec) -> None:
        task_id, in_doubt = scene.task.id, self.site.prepared.in_doubt
        verdict = await control(self.site.sandbox, scene, spec, solved=True)
        if _is_broken(scene, verdict):
            in_doubt.add(task_id)
            became = reward.breakdown_of(verdict) or FAILED
            raise BrokenControlError(task_id, became, has_reference=bool(scene.solution), output=verdict.test_output)
        in_doubt.discard(task_id)

    async def _take_turn(self, box: Box, scene: ContainerEnvironment, toolchain: Toolchain, network: bool) -> None:
        job, task, adapter = self.job, self.job.task, self.adapter
        if adapter.info.calls_model:
            await self._level_instructions(box, scene)
        session = Session(
            box,
            toolchain,
            scene.cwd,
            env=task.env,
            path=task.path,
            network_open=network,
            task=task,
            solution_script=scene.solution_script,
        )
        script: Script = [Shell(scene.solution_script or "ls"), Say("I am done.")]
        access = self.site.lease(job, WORK_PHASE, job.implementer, script, Budget(job.config.cell_budget_usd))
        async with self.site.attach(adapter, session, access) as lease:
            turn = await take_turn(adapter, lease, task.task_prompt, job.config.agent_seconds(task))
        self.work.add(WORK_PHASE, job.implementer.model.name, turn, lease.calls if lease else [])

    async def _level_instructions(self, box: Box, scene: ContainerEnvironment) -> None:
        if scene.cwd != "/":  # which would take in the harness's own files
            files = rewrite(await read_instructions(box, scene.cwd), self.job.config.instructions)
            await box.write({f"{scene.cwd}/{path}": file for path, file in files.items()})


async def control(sandbox: Sandbox, scene: ContainerEnvironment, spec: BoxSpec, *, solved: bool) -> Verdict:
    """The verdict on the reference, or on no work at all."""
    task = scene.task

    async def in_new_box() -> Verdict:
        async with scene.open(sandbox, spec) as box:
            if solved and (script := (scene.solution_script or "").encode()):
                await box.run(Command(["sh", "-e"], scene.cwd, task.env, task.path, script, task.timeout_seconds))
            return await reward.grade(box, scene)

    return await unpaused(in_new_box, lambda verdict: verdict.passed)


def _is_broken(scene: ContainerEnvironment, control: Verdict) -> bool:
    """`control` is the verdict on the reference if there is one, and else on no work."""
    return not control.success and bool(scene.solution or reward.breakdown_of(control))


async def _require_gradable(sandbox: Sandbox, scene: ContainerEnvironment, spec: BoxSpec) -> None:
    """Tests that cannot run here, as for want of a download, would give every harness 0 at full price."""
    key = digest(sandbox.name, scene.image, await in_thread(fingerprint, scene.task), spec)
    if (proof := cache_dir() / "expected" / f"{key}.gradable").exists():
        return
    verdict = await control(sandbox, scene, spec, solved=True)
    if _is_broken(scene, verdict):
        what = "the reference earns nothing" if scene.solution else "the tests do not run"
        remedy = " The task expects a network: set `network: open`." * (scene.state.network and not spec.network)
        raise SetupError(f"task {scene.task.id}: {what} ({verdict.message}).{remedy}\n{verdict.test_output[-2000:]}")
    proof.parent.mkdir(parents=True, exist_ok=True)
    proof.touch()


async def check_scene(
    sandbox: Sandbox, scene: ContainerEnvironment, reference_runs: int, untouched_runs: int
) -> tuple[str, ...]:
    """Gives what makes a valid task weaker than it could be. Raises `SetupError` for one that is not valid."""
    spec = BoxSpec(network=scene.state.network, limits=own_limits(scene.task))
    for number in range(1, reference_runs + 1) if scene.solution else ():
        if not (verdict := await control(sandbox, scene, spec, solved=True)).passed:
            problem = f"the reference does not pass in run {number} of {reference_runs}: {verdict.message}"
            raise SetupError(f"{problem}\n{verdict.test_output[-2000:]}")
    for _ in range(untouched_runs):
        verdict = await control(sandbox, scene, spec, solved=False)
        if verdict.passed:
            raise SetupError("the untouched task passes, so any work would. Add a test that fails before the work.")
        if verdict.error_class == ErrorClass.CRASH and not scene.solution:
            raise SetupError(f"{verdict.message}\n{verdict.test_output[-2000:]}")
    notes = {
        "There is no solve.sh, so nothing shows that the task can be solved.": not scene.solution,
        "It was checked with a network, as it asks. A run gives it one only with `network: open`.": spec.network,
    }
    return (*verdict.caveats, *(note for note, applies in notes.items() if applies))
