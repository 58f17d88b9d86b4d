"""Which release a tag such as `latest` stands for. It is settled once for a run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness_evaluator.errors import SetupError
from harness_evaluator.orchestrator.executors import Executor
from harness_evaluator.orchestrator.plan import Plan
from harness_evaluator.orchestrator.resume import StoredProgress
from harness_evaluator.sandbox.npm import EXACT_VERSION
from harness_evaluator.store.journal import Fingerprint


def stored_releases(plan: Plan, history: StoredProgress, fingerprints: Sequence[Fingerprint]) -> dict[str, str]:
    """By harness. A tag or our own default may have moved since its first result, and the rest must be like it."""
    versions = {name: adapter.version for (name, _), adapter in plan.adapters.items()}
    unpinned = {*_tagged(plan), *(name for name, harness in plan.harnesses.items() if not harness.version)}
    found = {}
    for old in fingerprints:
        if old.kind == "harness" and old.name in unpinned and ("harness", old.name) in history.relied_on:
            release, same_program = old.facts["version"], old.facts["adapter"] == plan.harnesses[old.name].adapter
            if same_program and release != versions[old.name] and EXACT_VERSION.fullmatch(release or ""):
                found[old.name] = release
    return found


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
    return plan.with_config(plan.config.model_copy(update={"harnesses": tuple(harnesses)}))


def _tagged(plan: Plan) -> list[str]:
    versions = {name: adapter.version for (name, _), adapter in plan.adapters.items()}
    return [name for name, version in versions.items() if version and not EXACT_VERSION.fullmatch(version)]
