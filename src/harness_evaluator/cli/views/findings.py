"""Prints what was mined and what was imported."""

from collections import Counter, defaultdict
from pathlib import Path
from textwrap import indent

from harness_evaluator.cli import output
from harness_evaluator.sources.importers import ImportResult
from harness_evaluator.sources.mining.miner import MinedCommit

NAMES_SHOWN = 5


def print_imported(results: list[ImportResult], folder: Path) -> None:
    skipped = defaultdict(list)
    for result in results:
        if result.reason:
            skipped[result.reason].append(result.source)
    for reason, places in skipped.items():
        many = len(places) > NAMES_SHOWN and reason.startswith("not supported")
        for place in [f"{places[0]} and {len(places) - 1} more (--json lists them)"] if many else places:
            output.warn(f"{place}: {reason}", "skipped")
    counts = Counter(result.outcome.value for result in results)
    present = f" Already there, and left as they are: {counts['present']}." if counts["present"] else ""
    output.say(f"Imported into {folder}: {counts['imported']}. Skipped: {counts['skipped']}.{present}", "bold")


def print_finding(finding: MinedCommit, count: str) -> None:
    if finding.task_id:
        output.say(f"kept     {finding.commit[:8]}  {finding.subject:.70}  [{count}]")
        return
    output.say(f"dropped  {finding.commit[:8]}  {finding.subject:.70}: {finding.reason}", "yellow")
    if finding.detail:
        output.say(indent("\n".join(finding.detail.strip().split("\n")[-4:]), " " * 9), "dim")


def print_mined(findings: list[MinedCommit], journal: Path) -> None:
    reasons = Counter(finding.reason for finding in findings if finding.reason)
    output.say(f"\nKept {len(findings) - reasons.total()} of {len(findings)} commits.", "bold")
    if reasons:
        output.console.print(output.table([">Dropped", "Because"], [(n, why) for why, n in reasons.most_common()]))
        output.say(f"Each commit's reason is in {journal}.")
