"""How far a judge's scores lie from the anchors' own."""

import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import ConfigDict, Field

from harness_evaluator.concurrency import each
from harness_evaluator.config import Provider, Rubric, TaskSpec
from harness_evaluator.config.base import Spec, in_home
from harness_evaluator.config.files import read_json
from harness_evaluator.errors import InputError, JudgeError
from harness_evaluator.evaluator.open_ended.anchors import Anchor
from harness_evaluator.evaluator.open_ended.judge import FrozenJudge
from harness_evaluator.evaluator.open_ended.reply import scripted_reply
from harness_evaluator.evaluator.open_ended.rubric import exact, rubric_of, success_of
from harness_evaluator.gateway.asking import metered
from harness_evaluator.providers.upstream import Upstream
from harness_evaluator.scripted import Say, ScriptedProvider
from harness_evaluator.store.totals import cost_of

DRIFT_LIMIT = 0.15
CALLS_AT_ONCE = 4


class AnchorResult(Spec):
    """How the judge scored one anchor. After a `judge_error` there are no figures."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    expected_success: float
    actual_success: float | None = None
    success_error: float | None = None
    score_errors: dict[str, float] = Field(default_factory=dict)
    """Like `success_error`, the distance from what was expected."""
    scores: dict[str, float] = Field(default_factory=dict)
    justifications: dict[str, str] = Field(default_factory=dict)
    judge_error: str | None = None
    prompt_digest: str | None = None
    """Two results can be compared only if the judges were asked the same thing."""


class Calibration(Spec):
    """One judge's results on a set of anchors."""

    model_config = ConfigDict(allow_inf_nan=False)

    judge_version: str
    judge_model: str | None = None
    num_anchors: int
    num_judge_errors: int = 0
    results: list[AnchorResult]
    mean_absolute_error: float | None = None
    """Over the anchors that were scored."""
    drift_detected: bool | None = None
    reliable: bool
    """Every anchor was scored, and there is no drift."""
    cost_usd: float | None = None
    """At list price, where the calls were metered and the price is known."""
    scripted: bool = False

    def shifts_since(self, earlier: Self) -> dict[str, float]:
        """How far each anchor's success has moved, for those that both judges scored from the same prompt."""
        before = {(result.name, result.prompt_digest): result.actual_success for result in earlier.results}
        return {
            result.name: exact(result.actual_success - then)
            for result in self.results
            if result.actual_success is not None
            and (then := before.get((result.name, result.prompt_digest))) is not None
        }


def read_results(path: Path) -> Calibration:
    document = read_json(path)
    if not (isinstance(document, dict) and "results" in document):
        raise InputError(f"{path}: holds no calibration results. Name a file that `calibrate --save` wrote.")
    return Calibration.parse(document, path)


def check_destination(path: Path) -> None:
    """Before anything is paid for: results can be written here, and would replace nothing but results."""
    place = in_home(path).resolve()
    if place.exists():
        try:
            read_results(place)
        except InputError:
            raise InputError(f"{path}: exists, and holds no calibration results. Save under another name.") from None
    folder = next(parent for parent in place.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot be written, as {folder} is not a writable folder. Save elsewhere.")


async def measure(judge: FrozenJudge, task: TaskSpec, rubric: Rubric, anchors: Sequence[Anchor]) -> Calibration:
    results = await each(partial(_score, judge, task, rubric), anchors, CALLS_AT_ONCE)
    errors = [result.success_error for result in results if result.success_error is not None]
    mean = exact(fmean(errors)) if errors else None
    drift = None if mean is None else mean > DRIFT_LIMIT
    return Calibration(
        judge_version=judge.version.value,
        judge_model=judge.model,
        num_anchors=len(results),
        num_judge_errors=len(results) - len(errors),
        results=results,
        mean_absolute_error=mean,
        drift_detected=drift,
        reliable=drift is False and len(errors) == len(results),
    )


async def _score(judge: FrozenJudge, task: TaskSpec, rubric: Rubric, anchor: Anchor) -> AnchorResult:
    judged = await judge.judge(task, anchor.diff, rubric)
    if judged.error:
        return AnchorResult(name=anchor.name, expected_success=anchor.expected_success, judge_error=judged.error)
    success = success_of(rubric, judged.scores)
    prompt = judge.get_prompt(task, anchor.diff, rubric)
    return AnchorResult(
        name=anchor.name,
        expected_success=anchor.expected_success,
        actual_success=success,
        success_error=exact(abs(success - anchor.expected_success)),
        score_errors={name: abs(judged.scores.get(name, 0) - score) for name, score in anchor.expected_scores.items()},
        scores=judged.scores,
        justifications=judged.justifications,
        prompt_digest=hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16],
    )


async def measure_metered(upstream: Upstream, task: TaskSpec, anchors: Sequence[Anchor]) -> Calibration:
    """As `measure`, by the way that a run's calls take. Raises `JudgeError` if the key or the model is rejected."""
    async with _served(upstream, task) as served, metered(served, "calibration") as (entrance, lease):
        found = await measure(FrozenJudge.at(entrance), task, rubric_of(task), anchors)
    if lease.stop and found.mean_absolute_error is None:
        raise JudgeError(lease.stop[1])
    scripted = upstream.model.provider is Provider.SCRIPTED
    return found.model_copy(update={"cost_usd": cost_of(lease.calls), "scripted": scripted})


@asynccontextmanager
async def _served(upstream: Upstream, task: TaskSpec) -> AsyncIterator[Upstream]:
    if upstream.base_url:
        yield upstream
        return
    async with ScriptedProvider() as provider:
        yield replace(upstream, base_url=provider.serve([Say(scripted_reply(task))]))
