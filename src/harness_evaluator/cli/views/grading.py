"""What `tasks validate` and `regrade` found."""

from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING

from harness_evaluator.cli.output import console, say, table, warn
from harness_evaluator.testing.validation import Validation

if TYPE_CHECKING:
    from harness_evaluator.orchestrator.regrade import Regraded, Score


def print_validation(result: Validation) -> None:
    counts = f"  {len(result.fail_to_pass)} to fix, {len(result.pass_to_pass)} to keep"
    tested = result.valid and (result.fail_to_pass or result.pass_to_pass)
    line = f"{'valid' if result.valid else 'INVALID':8}{result.task_id}{counts if tested else ''}"
    say(line, "" if result.valid else "bold red")
    for text in (*result.problems, *(f"note: {note}" for note in result.notes)):
        say(indent(text, " " * 8))
    if result.output:
        say(indent("\n".join(result.output.strip().split("\n")[-15:]), " " * 10), "dim")


def print_validated(results: Sequence[Validation]) -> None:
    invalid = [result.task_id for result in results if not result.valid]
    ending = f" Not valid: {', '.join(invalid)}" if invalid else ""
    say(f"\n{len(results) - len(invalid)} of {len(results)} valid.{ending}", "bold")


def print_regraded(result: "Regraded", dry_run: bool) -> None:
    if rows := [(change.cell_id, _describe(change.before), _describe(change.after)) for change in result.changed]:
        console.print(table(["Cell", "Before", "After"], rows))
    for task_id, reason in result.refused.items():
        warn(f"{task_id} was left as it is: {reason}")
    judged = f" Graded by a judge, and left as they are: {result.judged}." if result.judged else ""
    stored = " Nothing was stored." if dry_run else ""
    say(f"Cells graded again: {result.cells}. Changed: {len(result.changed)}.{judged}{stored}")


def _describe(score: "Score | None") -> str | None:
    return f"{score.error_class} ({score.success:.0%})" if score else None
