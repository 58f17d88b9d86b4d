"""One run against another: what is said of them, its tables, and its Markdown for a pull request."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from harness_evaluator.records import Arm, Row, Run
from harness_evaluator.reporting.rendering import markdown_environment
from harness_evaluator.reporting.setups import differences_by_arm, read_setups
from harness_evaluator.reporting.tables import Column, Table, Value
from harness_evaluator.stats import RunComparison
from harness_evaluator.stats.change import ArmChange, FlippedTask, bound_in_points
from harness_evaluator.stats.differences import RunDifference, RunFacts
from harness_evaluator.stats.runs import compare_stored
from harness_evaluator.store import Store
from harness_evaluator.store.run_state import RunState, run_state
from harness_evaluator.wording import UNKNOWN, count, dollars, number, one_line, signed_points, times

MOST_ROWS, MOST_SENTENCES = 15, 12
LONGEST_NAME, LONGEST_SENTENCE = 80, 300
"""With these, the Markdown stays under the 65,536 characters that a comment on GitHub may have."""
NOTHING_DIFFERED = "Nothing differed between the runs in versions, set-up or settings."
ITSELF = "The baseline and the candidate are the same run. Two separate runs would also differ by chance."


@dataclass(frozen=True, slots=True)
class RunValue(Value):
    """A value that leads to the run `run`, to its cell `cell_id`, or to its comparison with `baseline`."""

    run: str = ""
    baseline: str | None = None


class Flips(NamedTuple):
    """The tasks that flipped one way."""

    heading: str
    cases: list[tuple[ArmChange, FlippedTask]]

    @property
    def short_heading(self) -> str:
        """For a table of the first few."""
        cut = f": {MOST_ROWS} of {count(len(self.cases), 'case')}" if len(self.cases) > MOST_ROWS else ""
        return self.heading + cut


@dataclass(frozen=True, slots=True)
class ChangeReport:
    """Everything that the terminal, Markdown, the dashboard and JSON say about two runs."""

    baseline: str
    candidate: str
    change: RunComparison
    titles: Mapping[str, str] = field(default_factory=dict)
    not_as_shipped: Sequence[str] = ()
    same_run: bool = False
    states: Mapping[str, RunState] = field(default_factory=dict)
    """Under "baseline" and "candidate"."""

    @property
    def findings(self) -> list[str]:
        """The verdict without its regressions, which stand apart."""
        return [sentence for sentence in self.change.verdict if sentence not in self.change.regressions]

    @property
    def caveats(self) -> list[str]:
        return [*([ITSELF] if self.same_run else []), *self.change.caveats]

    @property
    def unfinished(self) -> list[str]:
        """Why a run has cells with no result."""
        states = self.states.items()
        return [f"On the {side}: {state.summary}" for side, state in states if state.active or state.stopped]

    @property
    def differences(self) -> list[str]:
        return [str(each) for each in self.change.differences or ()] or [NOTHING_DIFFERED]

    @property
    def flips(self) -> tuple[Flips, Flips]:
        """The arm that may have fallen furthest comes first."""
        arms = _worst_first(self.change.arms)
        return (
            Flips("Went from passing to failing", [(arm, task) for arm in arms for task in arm.newly_failing]),
            Flips("Went from failing to passing", [(arm, task) for arm in arms for task in arm.newly_passing]),
        )

    def flips_table(self, flips: Flips, start: int = 0, end: int = MOST_ROWS, longest: int = LONGEST_NAME) -> Table:
        cases = flips.cases[start:end]
        tasks = [task for _, task in cases]
        titles = [self.titles.get(task.task_id, "") for task in tasks]
        before = [RunValue(str(task.before), cell_id=task.cell_before, run=self.baseline) for task in tasks]
        now = [RunValue(str(task.now), cell_id=task.cell_now, run=self.candidate) for task in tasks]
        table = Table(
            [
                Column("Task", [one_line(task.task_id, longest) for task in tasks], kind="text"),
                Column("Title", [one_line(title, LONGEST_NAME) or UNKNOWN for title in titles], kind="prose"),
                Column("Harness", [one_line(arm.name, longest) for arm, _ in cases], kind="prose"),
                Column("Passed before", before),
                Column("Passed now", now),
            ]
        )
        return table.without(*([] if any(titles) else ["Title"]), *([] if len(self.change.arms) > 1 else ["Harness"]))

    def as_json(self) -> dict[str, Any]:
        figures = {each.name: getattr(self.change, each.name) for each in fields(self.change)}
        own = {"caveats": self.caveats, "not_as_shipped": self.not_as_shipped, "run_states": self.states}
        return {"baseline": self.baseline, "candidate": self.candidate, **figures, **own}


def read_change(old: Store, baseline: str, new: Store, candidate: str, **options: Any) -> ChangeReport:
    """`options` are those of `compare_runs`. Raises `NothingInCommonError`."""
    same_run = baseline == candidate and old.path.samefile(new.path)
    old_rows = old.rows(baseline)
    new_rows = old_rows if same_run else new.rows(candidate)
    old_facts, new_facts = RunFacts(old, baseline, old_rows), RunFacts(new, candidate, new_rows)
    change = compare_stored(old_facts, old_rows, new_facts, new_rows, **options)
    before = _unlike_shipped(old, baseline, old_rows, {each.baseline_arm for each in change.arms})
    now = _unlike_shipped(new, candidate, new_rows, {each.arm for each in change.arms})
    titles = old.task_titles(baseline) | new.task_titles(candidate)
    states = read_states(old, old_facts.run, new, new_facts.run)
    return ChangeReport(baseline, candidate, change, titles, list(_not_as_shipped(before, now)), same_run, states)


def read_states(old: Store, baseline: Run, new: Store, candidate: Run) -> dict[str, RunState]:
    return {"baseline": run_state(old, baseline), "candidate": run_state(new, candidate)}


def _unlike_shipped(store: Store, run: str, rows: Sequence[Row], arms: Collection[Arm]) -> dict[str, list[str]]:
    return differences_by_arm([setup for setup in read_setups(store, run, rows) if setup.arm in arms])


def _not_as_shipped(before: Mapping[str, list[str]], now: Mapping[str, list[str]]) -> Iterator[str]:
    """What holds in both runs is said once."""
    for names in {**before, **now}:
        old, new = before.get(names, []), now.get(names, [])
        by_run = {
            "": [sentence for sentence in old if sentence in new],
            " of the baseline": [sentence for sentence in old if sentence not in new],
            " of the candidate": [sentence for sentence in new if sentence not in old],
        }
        yield from (f"Not as shipped, in {names}{run}: {' '.join(said)}" for run, said in by_run.items() if said)


def _worst_first(arms: Sequence[ArmChange]) -> list[ArmChange]:
    return sorted(arms, key=lambda arm: -arm.fall_at_most)


def arms_table(arms: Sequence[ArmChange], longest: int = LONGEST_SENTENCE) -> Table:
    """A clear change is strong."""
    return Table(
        [
            Column("Harness", [one_line(arm.name, longest) for arm in arms], kind="prose"),
            Column("Tasks", [number(arm.tasks) for arm in arms]),
            Column("Passed before", [str(arm.before) for arm in arms]),
            Column("Passed now", [str(arm.now) if arm.now.results else "no result" for arm in arms]),
            Column("Change", [_pass_rate(arm) for arm in arms]),
            Column("May have fallen by", [bound_in_points(arm.fall_at_most) for arm in arms]),
            Column("Cost of a task", [_cost(arm) for arm in arms]),
            Column("Time", [_time(arm) for arm in arms]),
        ]
    )


def _pass_rate(arm: ArmChange) -> Value:
    pair = arm.comparison
    return Value(f"{signed_points(pair.difference)} pts", pair.significant) if pair else Value(UNKNOWN)


def _cost(arm: ArmChange) -> Value:
    if arm.cost_now_usd is None:
        return Value(UNKNOWN)
    return Value(f"{dollars(arm.cost_before_usd)} → {dollars(arm.cost_now_usd)}", arm.cost_is_clear)


def _time(arm: ArmChange) -> Value:
    ratio = arm.comparison.time if arm.comparison else None
    return Value(times(ratio.value), ratio.significant) if ratio else Value(UNKNOWN)


def differences_table(differences: Sequence[RunDifference]) -> Table:
    return Table(
        [
            Column("Of", [each.subject for each in differences], kind="prose"),
            Column("What", [each.setting for each in differences], kind="text"),
            Column("Baseline", [each.before or "not shown" for each in differences], kind="prose"),
            Column("Candidate", [each.now or "changed" for each in differences], kind="prose"),
        ]
    )


def to_markdown(report: ChangeReport) -> str:
    arms = _worst_first(report.change.arms)
    page = markdown_environment().get_template("change.md")
    shown = {"arms": arms_table(arms[:MOST_ROWS], LONGEST_NAME), "more_arms": len(arms[MOST_ROWS:])}
    return page.render(report=report, change=report.change, most=MOST_SENTENCES, longest=LONGEST_SENTENCE, **shown)
