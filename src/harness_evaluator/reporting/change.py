"""One run against another: its tables, and its Markdown for a pull request."""

from collections.abc import Mapping, Sequence

from harness_evaluator.reporting.rendering import markdown_environment
from harness_evaluator.reporting.tables import Column, Table, Value
from harness_evaluator.stats import RunComparison
from harness_evaluator.stats.change import ArmChange, bound_in_points
from harness_evaluator.wording import UNKNOWN, count, dollars, number, one_line, signed_points, times

MOST_ROWS, MOST_SENTENCES = 15, 12
LONGEST_NAME, LONGEST_SENTENCE = 80, 300
"""With these, the Markdown stays under the 65,536 characters that a comment on GitHub may have."""
NOTHING_DIFFERED = "Nothing differed between the runs in versions, set-up or settings."


def arms_table(arms: Sequence[ArmChange]) -> Table:
    """A clear change is strong."""
    return Table(
        [
            Column("Harness", [one_line(arm.name, LONGEST_NAME) for arm in arms], kind="prose"),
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


def failing_table(arms: Sequence[ArmChange], titles: Mapping[str, str]) -> Table:
    """The first few tasks that went from passing to failing."""
    lines = [(arm, task) for arm in arms for task in arm.newly_failing][:MOST_ROWS]
    named = [titles.get(task.task_id, "") for _, task in lines]
    table = Table(
        [
            Column("Task", [one_line(task.task_id, LONGEST_NAME) for _, task in lines], kind="text"),
            Column("Title", [one_line(title, LONGEST_NAME) or UNKNOWN for title in named], kind="prose"),
            Column("Harness", [one_line(arm.name, LONGEST_NAME) for arm, _ in lines], kind="prose"),
            Column("Passed before", [str(task.before) for _, task in lines]),
            Column("Passed now", [str(task.now) for _, task in lines]),
        ]
    )
    return table.without(*([] if any(named) else ["Title"]), *([] if len(arms) > 1 else ["Harness"]))


def failing_heading(arms: Sequence[ArmChange]) -> str | None:
    total = sum(len(arm.newly_failing) for arm in arms)
    shown = f": {MOST_ROWS} of {count(total, 'case')}" if total > MOST_ROWS else ""
    return f"Went from passing to failing{shown}" if total else None


def findings(change: RunComparison) -> list[str]:
    """The verdict without its regressions, which stand apart."""
    return [sentence for sentence in change.verdict if sentence not in change.regressions]


def to_markdown(change: RunComparison, baseline: str, candidate: str, titles: Mapping[str, str]) -> str:
    arms = sorted(change.arms, key=lambda arm: -arm.fall_at_most)
    page = markdown_environment().get_template("change.md")
    return page.render(
        change=change,
        baseline=baseline,
        candidate=candidate,
        arms=arms_table(arms[:MOST_ROWS]),
        more_arms=len(arms[MOST_ROWS:]),
        findings=findings(change),
        differences=[str(each) for each in change.differences or ()] or [NOTHING_DIFFERED],
        failing_heading=failing_heading(arms),
        failing=failing_table(arms, titles),
        most=MOST_SENTENCES,
        longest=LONGEST_SENTENCE,
    )
