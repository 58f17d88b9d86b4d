"""What a request asks of a comparison or a trend, and the addresses that their pages link to."""

from collections.abc import Sequence
from urllib.parse import urlencode

from fastapi import HTTPException
from pydantic import Field

from harness_evaluator.config.run import require_margin
from harness_evaluator.dashboard.history import GateOptions
from harness_evaluator.dashboard.selection import FormQuery, Links
from harness_evaluator.errors import InputError
from harness_evaluator.records import Run
from harness_evaluator.reporting.change import RunValue
from harness_evaluator.reporting.rendering import is_scripted
from harness_evaluator.reporting.tables import Value
from harness_evaluator.stats.runs import DEFAULT_MEASURES, TOLERANCE, read_measures
from harness_evaluator.stats.trend import ArmTrend

LAST_RUNS, MOST_RUNS = 20, 100


class RunPair(FormQuery):
    a: str | None = Field(None, description="The baseline run.")
    b: str | None = Field(None, description="The candidate run.")
    margin: float | None = Field(None, description="The fall in pass rate that you could accept. 0.1 is ten points.")
    fail_on: list[str] = Field([], description="What counts as a regression: pass-rate, cost or time. Use commas.")
    tolerance_pct: float = Field(
        TOLERANCE * 100, ge=0, allow_inf_nan=False, description="A rise in cost or time that is no regression."
    )

    def options(self) -> GateOptions:
        try:
            require_margin(self.margin or 0)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        try:
            measures = read_measures(self.fail_on) if self.fail_on else DEFAULT_MEASURES
        except InputError as error:
            raise HTTPException(422, f"fail_on: {error}") from None
        return GateOptions(tuple(measures), self.margin, self.tolerance_pct / 100)

    def likely_names(self, runs: Sequence[Run]) -> tuple[str, str]:
        """With a likely choice for a run that is not named. `runs` are at least two, the oldest first."""
        if self.a and not self.b:
            return self.a, next(run.name for run in reversed(runs) if run.name != self.a)
        candidate = next((run for run in runs if run.name == self.b), runs[-1])

        def suitability(run: Run) -> tuple[bool, ...]:
            same_harness = bool(_harnesses(run) & _harnesses(candidate))
            return is_scripted(run) == is_scripted(candidate), same_harness, runs.index(run) < runs.index(candidate)

        baseline = max((run for run in reversed(runs) if run is not candidate), key=suitability)
        return baseline.name, self.b or candidate.name


def _harnesses(run: Run) -> set[str]:
    return {entry["name"] for entry in run.config["harnesses"]}


class TrendFilter(FormQuery):
    track: str | None = Field(None, description="Only this track.")
    harness: str | None = Field(None, description="Only this harness.")
    model: str | None = Field(None, description="Only this model.")
    reviewer: str | None = Field(None, description="Only this reviewer.")
    run: str | None = Field(None, description="Only the arms whose trend includes this run.")
    last: int = Field(LAST_RUNS, ge=1, le=MOST_RUNS, description=f"How many of each arm's runs, at most {MOST_RUNS}.")

    def admits(self, trend: ArmTrend) -> bool:
        arm = trend.arm
        names = {"track": trend.track, "harness": arm.harness, "model": arm.model, "reviewer": arm.reviewer}
        in_run = self.run is None or any(point.run == self.run for point in trend.points)
        return in_run and all(getattr(self, key) in (None, name) for key, name in names.items())


class PagedRunPair(RunPair):
    page: int = Field(1, ge=1)


class PagedTrendFilter(TrendFilter):
    page: int = Field(1, ge=1)


class RunLinks:
    """Addresses on a page that covers several runs."""

    def __init__(self, asked: FormQuery) -> None:
        self._asked = asked

    def changed(self, **changes: object) -> str:
        """The page's query, with these changes."""
        return f"?{urlencode(self._asked.model_dump(exclude_defaults=True) | changes, doseq=True)}"

    @staticmethod
    def run(name: str) -> str:
        return Links(name).run

    @staticmethod
    def compare(baseline: str, candidate: str) -> str:
        return f"/compare?{urlencode({'a': baseline, 'b': candidate})}"

    def of(self, value: Value) -> str | None:
        """Where a value in a table leads, if anywhere."""
        if not isinstance(value, RunValue):
            return None
        if value.baseline is not None:
            return self.compare(value.baseline, value.run)
        return Links(value.run).cell(value.cell_id) if value.cell_id else self.run(value.run)
