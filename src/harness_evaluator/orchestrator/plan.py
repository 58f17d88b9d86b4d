"""From a run file to its cells. Whatever is wrong with the file shows here, before any work."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

from harness_evaluator.adapters import BaseAdapter, create_adapter
from harness_evaluator.config import (
    AuthMode,
    CostMode,
    HarnessSpec,
    ModelSpec,
    Network,
    Provider,
    RunConfig,
    TaskSpec,
    TaskTrack,
)
from harness_evaluator.config.run import DEFAULT_JUDGE, ExecutorKind, own_image
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.open_ended import check_judge
from harness_evaluator.orchestrator.matrix import build_matrix
from harness_evaluator.providers.prices import require_price
from harness_evaluator.providers.upstream import Upstream, upstream_for
from harness_evaluator.records import JUDGE_PHASE, Cell
from harness_evaluator.runner.job import Job
from harness_evaluator.tasks.bundles.manifest import Bundle
from harness_evaluator.tasks.catalog import draw, load_library, select_tasks

SCRIPTED_JUDGE = ModelSpec(name=DEFAULT_JUDGE.name, provider=Provider.SCRIPTED)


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
    """By the names of harness and model."""
    judge: ModelSpec | None
    """None unless some task needs one."""
    notices: Sequence[str]

    @cached_property
    def harnesses(self) -> Mapping[str, HarnessSpec]:
        return {harness.name: harness for harness in self.config.harnesses}

    def image(self, cell: Cell) -> str | None:
        ours = own_image(self.harnesses[cell.harness].docker_image) or own_image(self.config.docker_image)
        return self.tasks[cell.task_id].docker_image or ours

    @property
    def needs_images(self) -> bool:
        return any(self.image(cell) or self.tasks[cell.task_id].needs_image for cell in self.cells)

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
            implementer=self.upstreams[cell.model],
            reviewer=self.upstreams[cell.reviewer or cell.model],
            judge=self.upstreams[JUDGE_PHASE] if cell.track is TaskTrack.OPEN_ENDED else None,
            image=self.image(cell),
        )


def make_plan(config: RunConfig, source: object = "the run") -> Plan:
    """Check the run against its adapters, tasks and prices, and lay out its cells. Raises `InputError`."""
    with error_context(source):
        adapters = {(h.name, m.name): create_adapter(h, m) for h in config.harnesses for m in config.models}
    tasks = _choose_tasks(config, source)
    with error_context(source):
        matrix = build_matrix(config, tasks)
    reasons = {pair: adapter.incompatibility() for pair, adapter in adapters.items()}
    skipped = {
        cell: reason
        for cell in matrix
        if (reason := reasons[cell.harness, cell.model] or reasons[cell.harness, cell.reviewer or cell.model])
    }
    for cell in (cell for cell in matrix if cell.track is TaskTrack.JUDGE_LOOP):
        if not (info := adapters[cell.harness, cell.model].info).runs_commands:
            skipped[cell] = f"{info.display_name} runs no command unattended, so it cannot submit in a judge loop"
    cells = [cell for cell in matrix if cell not in skipped]
    judge = _choose_judge(config, source) if any(cell.track is TaskTrack.OPEN_ENDED for cell in cells) else None
    notices = [*config.notices(), *(notice for adapter in adapters.values() for notice in adapter.notices())]
    if config.network is Network.NONE and (online := sum(bool(t.final_state and t.final_state.network) for t in tasks)):
        notices.append(f"{online} of the tasks expect a network, and have none. To give them one, set `network: open`.")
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


def _choose_tasks(config: RunConfig, source: object) -> list[TaskSpec]:
    with error_context(source, "task_library_path"):
        library = load_library(config.task_library_path)
    with error_context(source, "tasks"):
        tasks = select_tasks(library, config.tasks)
        tasks = [task for task in tasks if not config.tracks or task.track in config.tracks]
        tasks = [task for task in tasks if not config.difficulties or task.difficulty in config.difficulties]
        if not tasks:
            raise InputError("none is of the given `tracks` and `difficulties`. See `harness-evaluator tasks list`.")
        tasks = draw(tasks, config.sample) if config.sample else tasks
        for task in tasks:
            _check_task(task)
    return tasks


def _check_task(task: TaskSpec) -> None:
    if task.track is TaskTrack.JUDGE_LOOP:
        Bundle.of(task)
    elif not (task.task_prompt.strip() or task.track is TaskTrack.MULTI_PHASE):
        raise InputError(f"{task.id}: task_prompt: it is empty. Say what the agent is to do.")
    if task.repo_path and not task.repo_path.is_dir():
        raise InputError(f"{task.id}: repo_url: there is no folder {task.repo_path}. Check the path.")
    if task.track in (TaskTrack.SWE, TaskTrack.MULTI_PHASE) and not (task.test_command or task.final_state):
        raise InputError(f"{task.id}: test_command: a {task.track} task is graded by its tests. Add the command.")


def _choose_judge(config: RunConfig, source: object) -> ModelSpec:
    """A run of scripted models stays free: it gets a scripted judge, unless it names another."""
    scripted = all(model.provider is Provider.SCRIPTED for model in config.models)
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
        raise InputError(f"{plan.source}: executor: Ray is not installed. In the checkout: pip install '.[ray]'")
