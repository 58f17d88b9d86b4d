"""What `tasks mine`, `tasks import`, `tasks validate` and `regrade` found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from harness_evaluator.cli.output import print_table, say, warn

if TYPE_CHECKING:
    from harness_evaluator.orchestrator.regrade import Regraded, Score
    from harness_evaluator.sources.importers import ImportResult
    from harness_evaluator.sources.mining.miner import MinedCommit
    from harness_evaluator.testing.validation import Validation


NAMES_SHOWN = 5


def print_imported(results: "list[ImportResult]", folder: Path) -> None:
    skipped = defaultdict(list)
    for result in results:
        if result.reason:
            skipped[result.reason].append(result.source)
    for reason, places in skipped.items():
        many = len(places) > NAMES_SHOWN and reason.startswith("not supported")
        for place in [f"{places[0]} and {len(places) - 1} more (--json lists them)"] if many else places:
            warn(f"{place}: {reason}", "skipped")
    counts = Counter(result.outcome.value for result in results)
    present = f" Already there, and left as they are: {counts['present']}." if counts["present"] else ""
    say(f"Imported into {folder}: {counts['imported']}. Skipped: {counts['skipped']}.{present}", "bold")


def print_finding(finding: "MinedCommit", count: str) -> None:
    if finding.task_id:
        say(f"kept     {finding.commit[:8]}  {finding.subject:.70}  [{count}]")
        return
    say(f"dropped  {finding.commit[:8]}  {finding.subject:.70}: {finding.reason}", "yellow")
    if finding.detail:
        say(indent("\n".join(finding.detail.strip().split("\n")[-4:]), " " * 9), "dim")


def print_mined(findings: "list[MinedCommit]", journal: Path) -> None:
    reasons = Counter(finding.reason for finding in findings if finding.reason)
    say(f"\nKept {len(findings) - reasons.total()} of {len(findings)} commits.", "bold")
    if reasons:
        print_table([">Dropped", "Because"], [(n, why) for why, n in reasons.most_common()], gap=False)
        say(f"Each commit's reason is in {journal}.")


def print_validation(result: "Validation") -> None:
    counts = f"  {len(result.fail_to_pass)} to fix, {len(result.pass_to_pass)} to keep"
    tested = result.valid and (result.fail_to_pass or result.pass_to_pass)
    line = f"{'valid' if result.valid else 'INVALID':8}{result.task_id}{counts if tested else ''}"
    say(line, "" if result.valid else "bold red")
    for text in (*result.problems, *(f"note: {note}" for note in result.notes)):
        say(indent(text, " " * 8))
    if result.output:
        say(indent("\n".join(result.output.strip().split("\n")[-15:]), " " * 10), "dim")


def print_validated(results: "Sequence[Validation]") -> None:
    invalid = [result.task_id for result in results if not result.valid]
    ending = f" Not valid: {', '.join(invalid)}" if invalid else ""
    say(f"\n{len(results) - len(invalid)} of {len(results)} valid.{ending}", "bold")


def print_regraded(result: "Regraded", dry_run: bool) -> None:
    if rows := [(change.cell_id, _describe(change.before), _describe(change.after)) for change in result.changed]:
        print_table(["Cell", "Before", "After"], rows, gap=False)
    for task_id, reason in result.refused.items():
        warn(f"{task_id} was left as it is: {reason}")
    judged = f" Graded by a judge, and left as they are: {result.judged}." if result.judged else ""
    stored = " Nothing was stored." if dry_run else ""
    say(f"Cells graded again: {result.cells}. Changed: {len(result.changed)}.{judged}{stored}")


def _describe(score: "Score | None") -> str | None:
    return f"{score.error_class} ({score.success:.0%})" if score else None
