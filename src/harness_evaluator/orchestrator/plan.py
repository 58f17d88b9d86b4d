"""From a run file to its cells. Whatever is wrong with the file shows here, before any work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness_evaluator.adapters import BaseAdapter, create_adapter
from harness_evaluator.adapters.settings_secrets import settings_values
from harness_evaluator.agent.job import Job
from harness_evaluator.config import (
    AuthMode,
    CostMode,
    HarnessSpec,
    ModelSpec,
    Network,
    Provider,
    RunConfig,
    TaskSpec,
)
from harness_evaluator.config.hidden import refuse_hidden
from harness_evaluator.config.run import DEFAULT_JUDGE, ExecutorKind, own_image
from harness_evaluator.errors import InputError, StoreError
from harness_evaluator.evaluator.open_ended import check_judge
from harness_evaluator.evaluator.track import Track
from harness_evaluator.evaluator.tracks import describe_unused_keys, track_of
from harness_evaluator.installation import how_to_add
from harness_evaluator.orchestrator.matrix import build_matrix, describe_pairing
from harness_evaluator.orchestrator.set_ups import check_instructions, describe_absent, describe_spoiled, spoiled_tasks
from harness_evaluator.providers import backend_for
from harness_evaluator.providers.prices import require_price
from harness_evaluator.providers.upstream import Upstream, new_gateway_token, upstream_for
from harness_evaluator.records import JUDGE_PHASE, Arm, Cell
from harness_evaluator.sandbox.install import EXACT_VERSION
from harness_evaluator.store import Store
from harness_evaluator.store.journal import Journal
from harness_evaluator.tasks.catalog import draw, load_library, select_tasks
from harness_evaluator.wire import Api
from harness_evaluator.wording import some

SCRIPTED_JUDGE = ModelSpec(name=DEFAULT_JUDGE.name, provider=Provider.SCRIPTED)


class NothingToRunError(InputError):
    """Every cell of the run would be skipped."""

    def __init__(self, source: object, reasons: Iterable[str]) -> None:
        self.reasons = list(dict.fromkeys(reasons))
        listed = "".join(f"\n  {reason}." for reason in self.reasons)
        super().__init__(
            f"{source}: harnesses: none can run with its models on these tasks:{listed}\n"
            "Choose another harness or model, or give the model the base_url and apis of a translating endpoint. "
            "A scripted model needs only the apis."
        )


@dataclass(frozen=True)
class Plan:
    """A checked run. Use `make_plan`."""

    config: RunConfig
    source: str
    """What errors call the run file."""
    tasks: Mapping[str, TaskSpec]
    cells: Sequence[Cell]
    """Those that can run, in order."""
    skipped: Mapping[Cell, str]
    """The others, each with its reason."""
    adapters: Mapping[tuple[str, str], BaseAdapter]
    """By the names of harness and model, for the pairs that the run file asks for."""
    judge: ModelSpec | None
    """None unless some task needs one."""
    notices: Sequence[str]
    run_folder: Path | None = None
    """For the `loop` command, whose run has a single cell."""
    retries: bool = True
    """Whether a cell that ends without a result is tried again, and an outage waited out."""

    def with_config(self, config: RunConfig) -> "Plan":
        return replace(make_plan(config, self.source), run_folder=self.run_folder, retries=self.retries)

    @cached_property
    def tracks(self) -> Mapping[str, Track[Any]]:
        """By task."""
        return {name: track_of(task) for name, task in self.tasks.items()}

    @cached_property
    def harnesses(self) -> Mapping[str, HarnessSpec]:
        return {harness.name: harness for harness in self.config.harnesses}

    def skipped_arms(self) -> list[tuple[Arm, str]]:
        """Each with a reason why it cannot run, once."""
        return list(dict.fromkeys((cell.arm, reason) for cell, reason in self.skipped.items()))

    def adapter_of(self, harness: str) -> BaseAdapter:
        """With any one of its models, for what does not depend on the model."""
        return next(adapter for (name, _), adapter in self.adapters.items() if name == harness)

    def version_of(self, harness: str) -> str | None:
        return self.adapter_of(harness).version

    def tagged_harnesses(self) -> list[str]:
        """Those whose version is a tag such as `latest`, and no exact release."""
        return [name for name in self.harnesses if (tag := self.version_of(name)) and not EXACT_VERSION.fullmatch(tag)]

    def image(self, cell: Cell) -> str | None:
        ours = own_image(self.harnesses[cell.harness].docker_image) or own_image(self.config.docker_image)
        return self.tasks[cell.task_id].docker_image or ours

    @property
    def needs_images(self) -> bool:
        return any(self.image(cell) or self.tracks[cell.task_id].needs_image for cell in self.cells)

    def models(self) -> Iterator[tuple[str, ModelSpec]]:
        """The models that some cell uses, each with its key in the run file."""
        used = {name for cell in self.cells for name in (cell.model, cell.reviewer)}
        for index, model in enumerate(self.config.models):
            if model.name in used:
                yield f"models[{index}]", model
        if self.judge:
            yield "judge", self.judge

    @cached_property
    def upstreams(self) -> Mapping[str, Upstream]:
        """By model name, and the judge's under `JUDGE_PHASE`. Raises `InputError` for a missing key."""
        found: dict[str, Upstream] = {}
        for key, model in self.models():
            default = key == "judge" and not self.config.judge
            with error_context(self.source, "judge (the default, as the run has open-ended tasks)" if default else key):
                found[JUDGE_PHASE if key == "judge" else model.name] = upstream_for(model)
        return found

    def job(self, cell: Cell) -> Job:
        return Job(
            cell,
            self.tasks[cell.task_id],
            self.harnesses[cell.harness],
            self.config,
            self.config.limits_over(self.tracks[cell.task_id].limits),
            implementer=self.upstreams[cell.model],
            reviewer=self.upstreams[cell.reviewer or cell.model],
            judge=self.upstreams[JUDGE_PHASE] if self.tracks[cell.task_id].needs_judge_model else None,
            image=self.image(cell),
            run_folder=self.run_folder,
        )

    def check_job(self, cell: Cell) -> Job:
        """The cell with the scripted provider in its model's place, so that it needs no key and spends nothing."""
        model = next(model for model in self.config.models if model.name == cell.model)
        stand_in = Upstream(model, new_gateway_token(), base_url="")
        config = self.config.model_copy(update={"cell_budget_usd": None})
        task, limits = self.tasks[cell.task_id], self.config.limits_over(self.tracks[cell.task_id].limits)
        return Job(cell, task, self.harnesses[cell.harness], config, limits, stand_in, stand_in, image=self.image(cell))


def make_plan(config: RunConfig, source: object = "the run") -> Plan:
    """Check the run against its adapters, tasks and prices, and lay out its cells. Raises `InputError`."""
    config, about_apis = _with_stored_apis(config)
    with error_context(source):
        refuse_hidden(config)
        adapters = {(h.name, m.name): create_adapter(h, m) for h in config.harnesses for m in h.partners(config.models)}
        check_instructions(config, adapters.values())
    config = _with_settings_values(config, adapters.values())
    tasks = _choose_tasks(config, source)
    with error_context(source, "tasks"):
        about_tasks = list(_check_tasks(tasks, config))
    reasons = {pair: adapter.incompatibility() for pair, adapter in adapters.items()}
    tracks = {task.id: track_of(task) for task in tasks}
    spoiled = spoiled_tasks(adapters.values(), tasks)
    if len(spoiled) == len(tasks):
        raise InputError(f"{source}: tasks: {some(spoiled.values(), 3)}. Change those files, or choose other tasks.")

    def why_skipped(task: TaskSpec, arm: Arm) -> str | None:
        unfit = spoiled.get(task.id) or tracks[task.id].incompatibility(adapters[arm.harness, arm.model].info)
        return unfit or reasons[arm.harness, arm.model] or reasons[arm.harness, arm.reviewer or arm.model]

    with error_context(source):
        cells, skipped = build_matrix(config, tasks, why_skipped)
    if not cells:
        raise NothingToRunError(source, skipped.values())
    judge = _choose_judge(config, source) if any(tracks[cell.task_id].needs_judge_model for cell in cells) else None
    notices = [*config.notices(), *(notice for adapter in adapters.values() for notice in adapter.notices())]
    if config.network is not Network.OPEN:
        notices += [notice for adapter in adapters.values() for notice in adapter.notices_off_the_web()]
    notices += [*about_apis, *describe_pairing(config, tasks), *about_tasks]
    notices += [*describe_spoiled(spoiled), *describe_absent(config, tasks)]
    by_id = {task.id: task for task in tasks}
    plan = Plan(config, str(source), by_id, cells, skipped, adapters, judge, list(dict.fromkeys(notices)))
    _check_prices(plan)
    if config.executor is ExecutorKind.RAY:
        _check_cluster(plan)
    return plan


@contextmanager
def error_context(*where: object) -> Iterator[None]:
    """Say in which file, and under which key, the block's `InputError` lies."""
    try:
        yield
    except InputError as error:
        raise InputError(": ".join(map(str, (*where, error)))) from None


def _with_settings_values(config: RunConfig, adapters: Iterable[BaseAdapter]) -> RunConfig:
    """So that a secret in an entry's settings or MCP servers is masked like one in its `env`."""
    files = {adapter.harness.name: adapter.given_files for adapter in adapters}
    harnesses = tuple(each.with_settings_values(settings_values(each, files[each.name])) for each in config.harnesses)
    return config.model_copy(update={"harnesses": harnesses})


def _with_stored_apis(config: RunConfig) -> tuple[RunConfig, list[str]]:
    """A scripted model that spoke every API in the stored run goes on so, or the run would lose some of its pairs."""
    narrowed = {
        model.name
        for model in config.models
        if model.provider is Provider.SCRIPTED and not model.apis and backend_for(model).endpoint_apis != tuple(Api)
    }
    if not (kept := narrowed and narrowed & _spoke_every_api(config)):
        return config, []
    models = tuple(m.model_copy(update={"apis": tuple(Api)}) if m.name in kept else m for m in config.models)
    notices = [f"As in the stored run, the scripted {name} speaks every API." for name in sorted(kept)]
    return config.model_copy(update={"models": models}), notices


def _spoke_every_api(config: RunConfig) -> set[str]:
    # With no database there is no stored run, and `execute` reports one that is damaged.
    with suppress(InputError, StoreError, OSError), Store.read(config.results_db) as store:
        stored = Journal(store, config.name).fingerprints()
        return {each.name for each in stored if each.kind == "model" and each.facts["apis"] == sorted(Api)}
    return set()


def _choose_tasks(config: RunConfig, source: object) -> list[TaskSpec]:
    with error_context(source, "task_library_path"):
        library = load_library(config.task_library_path)
    with error_context(source, "tasks"):
        tasks = select_tasks(library, config.tasks)
        tasks = [task for task in tasks if not config.tracks or task.track in config.tracks]
        tasks = [task for task in tasks if not config.difficulties or task.difficulty in config.difficulties]
        if not tasks:
            raise InputError("none is of the given `tracks` and `difficulties`. See `harness-evaluator tasks list`.")
    return draw(tasks, config.sample) if config.sample else tasks


def _check_tasks(tasks: Sequence[TaskSpec], config: RunConfig) -> Iterator[str]:
    """Raises `InputError`, and gives what is only worth a notice."""
    by_track = defaultdict(list)
    for task in tasks:
        by_track[type(track := track_of(task))].append(task)
        with error_context(task.id):
            track.check()
            if unused := describe_unused_keys(task):
                # To remove the keys would change the task's fingerprint, and the run could not be resumed.
                if not _has_been_tried(task, config):
                    raise InputError(unused)
                yield f"{task.id}: {unused} Wait until this run is over, as its results rest on the file as it is."
    for track_type, its_tasks in by_track.items():
        yield from track_type.notices(its_tasks, config)
    if flagged := [task.id for task in tasks if task.flags]:
        yield f"These prompts are flagged: {some(flagged)}. Read them with `tasks review` before you pay for them."


def _has_been_tried(task: TaskSpec, config: RunConfig) -> bool:
    if not config.results_db.exists():
        return False
    with Store.read(config.results_db) as store:
        return any(row.task_id == task.id for row in Journal(store, config.name).tried())


def _choose_judge(config: RunConfig, source: object) -> ModelSpec:
    """A run of scripted models stays free: it gets a scripted judge, unless it names another."""
    scripted = all(model.provider is Provider.SCRIPTED for h in config.harnesses for model in h.partners(config.models))
    judge = config.judge or (SCRIPTED_JUDGE if scripted else DEFAULT_JUDGE)
    with error_context(source):
        check_judge(judge)
    return judge


def _check_prices(plan: Plan) -> None:
    config = plan.config
    for key, model in plan.models():
        capped = config.budget_usd is not None or (config.cell_budget_usd is not None and key != "judge")
        if capped and model.cost_mode is CostMode.PLATFORM:
            with error_context(plan.source, key):
                require_price(model)


def _check_cluster(plan: Plan) -> None:
    for key, model in plan.models():
        if model.auth_mode is not AuthMode.API_KEY:
            remedy = "Use an API key, or `executor: local`."
            raise InputError(f"{plan.source}: {key}: auth_mode: a login is never sent to other machines. {remedy}")
    if not find_spec("ray"):
        raise InputError(f"{plan.source}: executor: Ray is not installed. {how_to_add('ray')}")
