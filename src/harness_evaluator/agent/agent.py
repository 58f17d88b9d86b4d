"""A harness at work on one attempt. This is the only code that gives it a box, a lease on a model and a session."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, cast

from harness_evaluator.adapters import Session, Toolchain, create_adapter
from harness_evaluator.adapters.command import ShellCommand
from harness_evaluator.adapters.self_report import compare_self_report
from harness_evaluator.agent.deliveries import DeliveryWatch, WatchedPart, parts_to_watch
from harness_evaluator.agent.instructions import read_instructions
from harness_evaluator.agent.job import Job
from harness_evaluator.agent.preparation import CachedInputs, Environment, Preparation
from harness_evaluator.agent.prompting import PromptOutcome, send_prompt
from harness_evaluator.agent.set_up import AppliedSetUp, commit_as_the_start
from harness_evaluator.concurrency import in_thread
from harness_evaluator.config import Instructions, ModelRole, Network, ObservabilityTier, Provider
from harness_evaluator.config.run import secrets_of
from harness_evaluator.gateway import Budget, Gateway, ModelLease
from harness_evaluator.gateway.lease import LeaseTerms
from harness_evaluator.providers import BACKENDS
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.records import JUDGE_PHASE, WORK_PHASE, Attempt, Call, Conditions, Phase, StopReason
from harness_evaluator.records.deliveries import merged
from harness_evaluator.records.mismatch import Wanted
from harness_evaluator.sandbox import BoxSpec, File
from harness_evaluator.scripted import Script, ScriptedProvider
from harness_evaluator.store.totals import is_partial
from harness_evaluator.tasks.changes import Change
from harness_evaluator.tasks.mirror.boxes import SHIMS, point_at_mirror, with_layer
from harness_evaluator.tasks.mirror.policy import MirrorPolicy
from harness_evaluator.tasks.mirror.server import Mirror
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.tasks.trees import Tree
from harness_evaluator.wire import Usage

E = TypeVar("E", bound=Environment)


@dataclass(frozen=True, slots=True)
class Worker:
    """What one machine offers to the cells that run on it."""

    prepared: Preparation
    gateway: Gateway
    scripted: ScriptedProvider

    @asynccontextmanager
    async def lease(
        self, job: Job, phase: str, upstream: Upstream, script: Script, cell_budget: Budget | None = None
    ) -> AsyncIterator[ModelLease]:
        """Access to a model for one phase. An upstream with no address, such as a scripted model, plays `script`."""
        async with AsyncExitStack() as stack:
            if plays_our_script(upstream):
                url = self.scripted.serve(script, upstream.model)
                stack.callback(self.scripted.forget, url)
                upstream = replace(upstream, base_url=url)
            is_first = phase not in [later.name for later in job.task.phases[1:]]  # a later phase has work to lose
            terms = LeaseTerms(job.config.network is Network.OPEN, job.is_probe and is_first, secrets_of(job.config))
            lease = self.gateway.lease(job.trace(phase), upstream, cell_budget, terms=terms)
            yield await stack.enter_async_context(lease)

    @asynccontextmanager
    async def judge(self, job: Job, script: Script) -> AsyncIterator[tuple[Upstream, ModelLease]]:
        """The job's judge as it is reached through the gateway, which records its calls under the cell."""
        assert job.judge
        async with self.lease(job, JUDGE_PHASE, job.judge, script) as lease:
            yield self.gateway.as_upstream(lease), lease


def plays_our_script(upstream: Upstream) -> bool:
    return not upstream.base_url


class Agent:
    """Keeps all that the harness has done so far, so that an attempt which ends in an error loses none of it."""

    def __init__(self, worker: Worker, job: Job) -> None:
        self.worker, self.job, self.prepared = worker, job, worker.prepared
        self.adapter = create_adapter(job.harness, job.implementer.model)
        self.harness = self.adapter.info
        self.inputs = CachedInputs(self.prepared, is_paid=self.harness.calls_model)
        self.budget = Budget(job.config.cell_budget_usd)
        self.conditions = self._planned_conditions()
        self.change = Change("")
        """The work, on a track that keeps it as a diff."""
        self.grading_seconds = 0.0
        """On a track that grades while the box is open."""
        self._toolchain = Toolchain()
        self._conversations: list[Conversation] = []

    async def take(self, get_environment: Callable[[], Awaitable[E]]) -> E:
        """Get the environment, and install the harness for it."""
        environment = await self.inputs.take(get_environment)
        self._toolchain = await self.inputs.take(partial(self.prepared.toolchain, self.job, environment.image))
        self.conditions = replace(
            self.conditions,
            harness_version=self._toolchain.version,
            docker_image=environment.image,
            unenforced_limits=await self.prepared.sandbox.unenforced(self.job.limits),
        )
        return environment

    def box_spec(self, environment: Environment) -> BoxSpec:
        """The box as the run asks for it, without the harness."""
        network = self.job.config.network is Network.OPEN
        return BoxSpec(environment.image, environment.mounts, network=network, limits=self.job.limits)

    @asynccontextmanager
    async def open(
        self,
        environment: Environment,
        phase: str = WORK_PHASE,
        role: ModelRole = ModelRole.IMPLEMENTATION,
        spec: BoxSpec | None = None,
    ) -> AsyncIterator["Conversation"]:
        """A new box with the harness in it. `spec` takes the place of `box_spec(environment)`."""
        spec = spec or self.box_spec(environment)
        ports = (*spec.ports, self.worker.gateway.port) if self.harness.calls_model else spec.ports
        spec = replace(spec, mounts=(*spec.mounts, *self._toolchain.mounts), ports=ports)
        upstream = self.job.reviewer if role is ModelRole.REVIEW else self.job.implementer
        has_mirror = isinstance(environment, Snapshot) and self.job.config.network is not Network.NONE
        if not (has_mirror or spec.network):
            self.conditions = replace(self.conditions, network=Network.NONE)
        async with AsyncExitStack() as stack:
            if has_mirror and self.harness.calls_model:  # The baselines run no command.
                session, mirror = await self._with_mirror(stack, cast(Snapshot, environment), spec)
            else:
                session, mirror = await self._session(stack, environment, spec), None
            tree = environment.tree if isinstance(environment, Snapshot) else None
            self._conversations.append(conversation := Conversation(self, phase, upstream, session, mirror, tree))
            stack.callback(conversation.saw_work, False)
            yield conversation

    async def _session(self, stack: AsyncExitStack, environment: Environment, spec: BoxSpec) -> Session:
        box = await stack.enter_async_context(self.prepared.sandbox.open(spec))
        return Session(
            box,
            self._toolchain,
            environment.cwd,
            env=environment.env(box),
            path=environment.programs,
            network_open=spec.network,
            task=self.job.task,
        )

    async def _with_mirror(self, stack: AsyncExitStack, snapshot: Snapshot, spec: BoxSpec) -> tuple[Session, Mirror]:
        installers = await self.inputs.take(partial(self.prepared.installers, snapshot))
        mirror = Mirror(partial(MirrorPolicy.of, snapshot), () if spec.network else self.harness.fetches_at_start)
        await stack.enter_async_context(mirror.serving())
        spec = replace(spec, mounts=with_layer(spec.mounts, installers.mounts), ports=(*spec.ports, mirror.port))
        session = await self._session(stack, snapshot, spec)
        variables = await point_at_mirror(session.box, snapshot, mirror.url(session.box))
        path = (SHIMS, *session.path, *installers.path)
        return replace(session, env={**session.env, **variables}, path=path), mirror

    @property
    def index_fault(self) -> str | None:
        """Why the harness could not get a package that it asked for, if an index is to blame."""
        return next(filter(None, (each.mirror.fault for each in self._conversations if each.mirror)), None)

    @property
    def calls(self) -> list[Call]:
        return [call for conversation in self._conversations for call in conversation.calls]

    def attempt(self) -> Attempt:
        """The attempt so far, as it would stand if it were interrupted now."""
        prompted = [conversation for conversation in self._conversations if conversation.outcomes]
        results = [conversation.outcome.result for conversation in prompted]
        attempt = Attempt(
            self.job.cell,
            self.job.number,
            StopReason.INTERRUPTED,
            None,
            diff=self.change.diff,
            diff_too_large=self.change.too_large,
            left_out=self.change.left_out,
            phases=tuple(conversation.as_phase() for conversation in prompted),
            stdout="\n".join(result.stdout for result in results if result.stdout),
            stderr="\n".join(result.stderr for result in results if result.stderr),
            grading_seconds=self.grading_seconds,
            conditions=self.conditions,
        )
        if not (self.harness.calls_model and prompted):
            return attempt
        reports = [result.usage for result in results]
        self_report = None if None in reports else sum(filter(None, reports), Usage())
        mismatch = " and ".join(dict.fromkeys(filter(None, (conversation.mismatch for conversation in prompted))))
        return replace(
            attempt,
            conditions=replace(self._observed_conditions(), mismatch=mismatch),
            observability_tier=self._observed_tier(),
            deliveries=merged(part.delivery for conversation in prompted for part in conversation.watched),
            reconciliation=compare_self_report(
                self.calls, self_report, self.harness.tolerance_pct, self.harness.counts_as_input
            ),
        )

    def _planned_conditions(self) -> Conditions:
        job, model, adapter = self.job, self.job.implementer.model, self.adapter
        models = [upstream.model for upstream in (job.implementer, job.reviewer, job.judge) if upstream]
        backend = BACKENDS[model.provider](model)
        on_the_web = adapter.differences_on_the_web() if job.config.network is Network.OPEN else []
        return Conditions(
            adapter=job.harness.adapter,
            api=adapter.api,
            translated=adapter.api is not None and adapter.api not in backend.native_apis,
            scripted=any(model.provider is Provider.SCRIPTED for model in models),
            cost_mode=model.cost_mode,
            sandbox=self.prepared.sandbox.name,
            network=job.config.network,
            instructions=job.config.instructions_of(job.harness),
            limits=job.limits.model_dump(exclude_none=True),
            differences=(*adapter.differences(), *on_the_web, *backend.differences(adapter.api)),
        )

    def _observed_conditions(self) -> Conditions:
        """A custom command is offered every API of the endpoint, so only its calls tell which it took."""
        made = [call for call in self.calls if call.usage]
        if not made or any(call.api == self.conditions.api for call in made):
            return self.conditions
        api, native = made[0].api, BACKENDS[Provider(made[0].provider)](self.job.implementer.model).native_apis
        return replace(self.conditions, api=api, translated=api not in native)

    def _observed_tier(self) -> ObservabilityTier:
        network_open = self.conditions.network == Network.OPEN
        if network_open and not self.calls:
            return ObservabilityTier.MINIMAL  # it may have gone round the gateway
        if network_open or is_partial(self.calls):
            return ObservabilityTier.PARTIAL
        return self.harness.observability_tier


class Conversation:
    """One phase: a box, and the prompts that the harness gets in it. Made by `Agent.open`."""

    def __init__(
        self, agent: Agent, phase: str, upstream: Upstream, session: Session, mirror: Mirror | None, tree: Tree | None
    ) -> None:
        self._agent, self._phase, self._upstream, self._tree = agent, phase, upstream, tree
        self.adapter = create_adapter(agent.job.harness, upstream.model)
        self.box, self.mirror = session.box, mirror
        self.session = session
        """A track may add to it before `connect`."""
        self.lease: ModelLease | None = None
        self.outcomes: list[PromptOutcome] = []
        self.own_files: list[str] = []
        """Those that we wrote or deleted in the working folder, and which are therefore not the agent's work."""
        self.set_up: AppliedSetUp | None = None
        self.watched: list[WatchedPart] = []

    @asynccontextmanager
    async def connect(self, script: Script, instructions: Mapping[str, str] | None = None) -> AsyncIterator[None]:
        """Make the harness ready for prompts. Leaving ends its access to the model.

        `script` is what a scripted model plays. `instructions` are the task's AGENTS.md and CLAUDE.md files, by path,
        if they are known already.
        """
        agent, session = self._agent, self.session
        carry = agent.job.config.instructions_of(agent.job.harness) is not Instructions.KEEP
        async with AsyncExitStack() as stack:
            if agent.harness.calls_model:
                await self._begin_set_up(instructions)
                lease = agent.worker.lease(agent.job, self._phase, self._upstream, script, agent.budget)
                self.lease = await stack.enter_async_context(lease)
                if self.watched:
                    self.lease.log = DeliveryWatch(self.lease.log, self.watched, self.adapter.info)
                session = replace(session, base_url=self.box.url(agent.worker.gateway.port), token=self.lease.token)
            stack.push_async_callback(self.adapter.cleanup)
            await self.adapter.attach(replace(session, carry=carry))
            if self.set_up:
                await self._finish_set_up(self.set_up)
            else:
                self.own_files += self.adapter.placed
            yield

    async def send(self, prompt: str, seconds: float) -> PromptOutcome:
        self.outcomes.append(await send_prompt(self.adapter, self.lease, prompt, seconds))
        return self.outcomes[-1]

    @property
    def may_need_no_model(self) -> bool:
        return isinstance(self.adapter, ShellCommand)

    def saw_work(self, worked: bool) -> None:
        """Decide whether a custom command that failed without a call had started. Unless it is told, it had not."""
        if self.outcomes:
            self.outcomes[-1] = self.outcomes[-1].given_work(worked)

    @property
    def calls(self) -> list[Call]:
        return self.lease.calls if self.lease else []

    @property
    def outcome(self) -> PromptOutcome:
        """Of all the prompts together. A harness's count of tokens is a running total, so the last one holds."""
        results, last = [outcome.result for outcome in self.outcomes], self.outcomes[-1]
        stdout = "\n".join(result.stdout for result in results if result.stdout)
        stderr = "\n".join(result.stderr for result in results if result.stderr)
        return replace(
            last,
            prompt=self.outcomes[0].prompt,
            result=replace(last.result, stdout=stdout, stderr=stderr),
            seconds=sum(outcome.seconds for outcome in self.outcomes),
            lost=tuple(stretch for outcome in self.outcomes for stretch in outcome.lost),
        )

    @property
    def mismatch(self) -> str:
        """The model and effort that did this phase's work, if they are not those of its own model entry."""
        model, finished = self._upstream.model, self.outcome.stop_reason is StopReason.FINISHED
        found = Wanted(model.id, model.effort).mismatch(self.calls, finished=finished)
        return f"{found} as the reviewer" if found and model.name != self._agent.job.cell.model else found

    def as_phase(self) -> Phase:
        outcome = self.outcome
        return Phase(
            self._phase,
            self._upstream.model.name,
            outcome.stop_reason,
            outcome.seconds,
            outcome.result.exit_code,
            outcome.result.final_message,
            outcome.message,
            outcome.prompt,
            outcome.lost,
        )

    async def _begin_set_up(self, found: Mapping[str, str] | None) -> None:
        cwd, config = self.session.cwd, self._agent.job.config
        if found is None:
            found = {} if cwd == "/" else await read_instructions(self.box, cwd)  # "/" holds the harness's own
        self.set_up = await in_thread(AppliedSetUp.of, config, self.adapter, found, self._tree)
        self.watched = await in_thread(parts_to_watch, self.set_up)
        await self._write(dict.fromkeys(self.set_up.removed))

    async def _finish_set_up(self, set_up: AppliedSetUp) -> None:
        await self._write(set_up.instructions)
        self.own_files += await in_thread(set_up.changed_paths)
        if self._tree and self.own_files:
            await commit_as_the_start(self.box, self.session.cwd, self._tree, self.own_files)

    async def _write(self, files: Mapping[str, File | None]) -> None:
        if files:
            await self.box.write({f"{self.session.cwd}/{path}": file for path, file in files.items()})
