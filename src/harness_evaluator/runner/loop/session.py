"""The box, the lease and the server that a harness has from its first round to its last."""

import shlex
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from harness_evaluator.adapters import BaseAdapter, Sampling, Session, Toolchain
from harness_evaluator.adapters.events import EventAdapter
from harness_evaluator.config import Network, Provider
from harness_evaluator.errors import SandboxError
from harness_evaluator.evaluator.bundles.contract import Contract
from harness_evaluator.evaluator.bundles.copies import copy_out
from harness_evaluator.evaluator.bundles.judge import run_judge
from harness_evaluator.evaluator.bundles.records import Judgement
from harness_evaluator.gateway import Budget
from harness_evaluator.records import WORK_PHASE, Call
from harness_evaluator.runner.job import Job
from harness_evaluator.runner.loop.desk import SubmissionHandler
from harness_evaluator.runner.loop.folder import RunFolder
from harness_evaluator.runner.loop.history import LoopState
from harness_evaluator.runner.loop.prompts import TOOL
from harness_evaluator.runner.loop.rounds import Rounds
from harness_evaluator.runner.loop.server import COMMANDS, Server, load_mcp, serving
from harness_evaluator.runner.loop.transcript import Transcript
from harness_evaluator.runner.site import Worker
from harness_evaluator.sandbox import Box, BoxSpec
from harness_evaluator.scripted import Say, Script, Shell, UseTool
from harness_evaluator.tasks.bundles.reference import reference_commands
from harness_evaluator.tasks.bundles.stage import RUN_FOLDER, BundleEnvironment

MCP_SERVER = "judge"
MCP_VARIABLE = "HARNESS_EVALUATOR_MCP_URL"
_PLANS = "echo 'Follow the reference.' | tee workspace/plan.md > workspace/plans/round_01.md"
_SUMMARY = "Followed the reference."


@dataclass(slots=True)
class LoopSession:
    site: Worker
    job: Job
    adapter: BaseAdapter
    toolchain: Toolchain
    stage: BundleEnvironment
    contract: Contract
    folder: RunFolder
    history: LoopState
    calls: list[Call] = field(default_factory=list)

    async def run(self, prompt: str, sampling: Sampling) -> None:
        adapter, history = self.adapter, self.history
        if isinstance(adapter, EventAdapter):
            await load_mcp()  # now, and not in the harness's time
        async with AsyncExitStack() as stack:
            server = await stack.enter_async_context(serving())
            box = await stack.enter_async_context(self.site.sandbox.open(self._box_spec(server)))
            stack.push_async_callback(self._keep_files, box)
            await server.install(box, self.stage.python)
            budget = Budget(self.job.config.cell_budget_usd)
            access = self.site.lease(self.job, WORK_PHASE, self.job.implementer, self._script(), budget)
            session = self._session(box, server, sampling)
            lease = await stack.enter_async_context(self.site.attach(adapter, session, access))
            transcript = None
            if lease:
                lease.log = transcript = Transcript(lease.log, history.trajectory, history.settings.see)
                self.calls = lease.calls
            desk = SubmissionHandler(
                box, self.contract, self.folder, history.trajectory, history.validations, transcript
            )
            server.submit = desk.submit
            await Rounds(adapter, lease, desk, self._judge, history).run(prompt)

    def _box_spec(self, server: Server) -> BoxSpec:
        return BoxSpec(
            image=self.stage.image,
            mounts=(*self.stage.mounts, *self.toolchain.mounts),
            ports=(server.port, *self.site.ports(self.adapter)),
            network=self.job.config.network is Network.OPEN,
            limits=self.job.limits,
        )

    def _session(self, box: Box, server: Server, sampling: Sampling) -> Session:
        solution = [] if self.adapter.info.calls_model else self._reference()
        return Session(
            box,
            self.toolchain,
            RUN_FOLDER,
            env={**self.stage.env(box), MCP_VARIABLE: server.mcp_url(box)},
            path=(COMMANDS, *self.stage.path),
            network_open=self.job.config.network is Network.OPEN,
            task=self.job.task,
            solution_script="\n".join([*solution, shlex.join([TOOL, "--summary", _SUMMARY])]) if solution else None,
            mcp_servers={MCP_SERVER: server.mcp_url(box)},
            sampling=sampling,
        )

    def _reference(self) -> list[str]:
        commands = reference_commands(self.stage.bundle, f"public/{self.stage.runtime.python}")
        return [_PLANS, *commands] if commands else []

    def _script(self) -> Script:
        """For a scripted model that has none of its own."""
        model = self.job.implementer.model
        if model.provider is not Provider.SCRIPTED or model.base_url or not (commands := self._reference()):
            return [Shell("ls public"), Say("I have no solution to submit.")]
        return [Shell("ls public"), *map(Shell, commands), UseTool(TOOL, {"summary": _SUMMARY}), Say("I submitted it.")]

    async def _judge(self, number: int, seconds: float) -> Judgement:
        folder, limits = self.folder, self.job.limits
        judgement = await run_judge(
            self.site.sandbox, self.stage, folder.submission(number), folder.private, number, seconds, limits
        )
        if folder.alone:
            self.site.prepared.on_progress(f"Round {number} of {self.history.max_rounds}: {judgement.status}")
        return judgement

    async def _keep_files(self, box: Box) -> None:
        for name in ("outputs", "workspace", "logs/agent"):
            with suppress(SandboxError):  # a record that is lost is no reason to lose the result
                copied = await copy_out(box, f"{RUN_FOLDER}/{name}", self.folder.path / name)
                if copied.excess:
                    self.history.trajectory.warn("partly_kept", f"{name}/ has {copied.excess}.", path=name)
