"""Which release a tag such as `latest` stands for. It is settled once for a run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness_evaluator.errors import SetupError
from harness_evaluator.orchestrator.executors import Executor
from harness_evaluator.orchestrator.plan import Plan, make_plan
from harness_evaluator.orchestrator.resume import History
from harness_evaluator.sandbox.npm import EXACT_VERSION
from harness_evaluator.store.journal import Meaning


def stored_releases(plan: Plan, history: History, meanings: Sequence[Meaning]) -> dict[str, str]:
    """By harness. A tag may have moved since its first result, and the rest have to be like that one."""
    tagged = {("harness", name) for name in _tagged(plan)} & history.relied_on
    stored = {old.name: old.facts["version"] for old in meanings if (old.kind, old.name) in tagged}
    return {name: release for name, release in stored.items() if EXACT_VERSION.fullmatch(release or "")}


async def todays_releases(plan: Plan, executor: Executor) -> dict[str, str]:
    """By harness. Only installing tells."""
    found = {}
    for name in _tagged(plan):
        with suppress(SetupError):  # its cells will say so
            if release := await executor.release_of(plan.harnesses[name], plan.config.models[0]):
                found[name] = release
    return found


def pin(plan: Plan, releases: Mapping[str, str]) -> Plan:
    if not releases:
        return plan
    harnesses = [h.model_copy(update={"version": releases.get(h.name, h.version)}) for h in plan.config.harnesses]
    return make_plan(plan.config.model_copy(update={"harnesses": tuple(harnesses)}), plan.source)


def _tagged(plan: Plan) -> list[str]:
    versions = {name: adapter.version for (name, _), adapter in plan.adapters.items()}
    return [name for name, version in versions.items() if version and not EXACT_VERSION.fullmatch(version)]
