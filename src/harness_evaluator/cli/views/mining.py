"""What `tasks mine` prints."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from harness_evaluator.cli import output
from harness_evaluator.config import TaskDifficulty, TaskSpec
from harness_evaluator.diffs import written_paths
from harness_evaluator.sources.mining.history import is_code
from harness_evaluator.sources.mining.miner import JOURNAL, MinedCommit
from harness_evaluator.sources.mining.trial import CANNOT_BE_TRIED
from harness_evaluator.stats.power import detectable_cost_ratio, detectable_gap
from harness_evaluator.tasks.catalog import load_library
from harness_evaluator.wording import count, points, times

_DETAIL_LINES = 6


def print_finding(finding: MinedCommit, progress: str) -> None:
    if finding.task_id:
        flagged = f"  flagged: {', '.join(finding.flags)}" if finding.flags else ""
        output.say(f"kept     {finding.commit[:8]}  {finding.subject:.70}  [{progress}]{flagged}")
    elif finding.reason != CANNOT_BE_TRIED:  # which is said once, at the end
        output.say(f"dropped  {finding.commit[:8]}  {finding.subject:.70}: {finding.reason}", "yellow")
        if finding.detail:
            output.say(indent("\n".join(finding.detail.strip().split("\n")[-_DETAIL_LINES:]), " " * 9), "dim")


def print_findings(findings: Sequence[MinedCommit], folder: Path) -> None:
    reasons = Counter(finding.reason for finding in findings if finding.reason)
    output.say(f"\nKept {len(findings) - reasons.total()} of {count(len(findings), 'commit')}.", "bold")
    if reasons:
        output.print_table([">Dropped", "Because"], [(n, why) for why, n in reasons.most_common()], gap=False)
        output.say(f"Each commit's reason is in {folder / JOURNAL}.")


def warn_of_obstacles(findings: Sequence[MinedCommit]) -> None:
    obstacles = Counter(finding.detail for finding in findings if finding.reason == CANNOT_BE_TRIED)
    for remedy, commits in obstacles.most_common():
        output.warn(f"{count(commits, 'commit')} could not be tried. {remedy}")


def print_library(findings: Sequence[MinedCommit], folder: Path, run_file: Path) -> None:
    """From the files, which the user may have reviewed since they were written."""
    mined = {finding.task_id for finding in findings}
    tasks = [task for task in load_library(folder).values() if task.id in mined]
    levels = Counter(task.difficulty for task in tasks)
    sizes = ", ".join(f"{levels[level]} {level}" for level in TaskDifficulty if levels[level])
    several = sum(_code_files(task) > 1 for task in tasks)
    output.say(f"\n{count(len(tasks), 'task')}: {sizes}. Across several files: {several}.")
    flags = Counter(flag for task in tasks for flag in task.flags)
    doubts = f" ({', '.join(f'{n} {flag}' for flag, n in flags.most_common())})" if flags else ""
    output.say(f"Flagged: {sum(bool(task.flags) for task in tasks)}{doubts}.")
    output.say(_what_they_can_show(len(tasks)))
    output.say(f"Read the prompts:  {output.command('tasks', 'review', folder, *([] if flags else ['--all']))}")
    output.say(f"Then compare:      {output.command('run', run_file)}")


def _what_they_can_show(tasks: int) -> str:
    gap, ratio = detectable_gap(tasks, repeats=1, harnesses=2), detectable_cost_ratio(tasks, arms=2)
    if not ratio:
        return "That is too few to show a gap in pass rate or in cost."
    if not gap:
        return f"That is too few to show a gap in pass rate. They can show one of about {times(ratio)} in cost."
    return f"That many can show a gap in pass rate of about {points(gap)}, or one of {times(ratio)} in cost."


def _code_files(task: TaskSpec) -> int:
    return sum(map(is_code, written_paths(task.solution_patch or "")))
