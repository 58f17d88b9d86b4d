"""How each judge loop ended."""

from pathlib import Path

from harness_evaluator.cli.output import command, say
from harness_evaluator.orchestrator.loops import Ending
from harness_evaluator.wording import count, dollars

STYLES = {"success": "green", "failed": "red"}


def print_endings(endings: list[Ending], db: Path) -> None:
    for ending in endings:
        summary, metadata = ending.summary, ending.summary.get("run_metadata", {})
        facts = [summary["status"], count(summary["rounds"], "round")]
        facts += [dollars(ending.cost_usd)] * (ending.cost_usd is not None) + ["scripted"] * metadata.get("scripted", 0)
        say(f"\n{ending.task_id}: {', '.join(facts)}", STYLES.get(summary["status"], "yellow"))
        if summary["message"]:
            say(f"  {summary['message']}")
        for name, reason in metadata.get("ignored", {}).items():
            say(f"  Ignored --{name.replace('_', '-')}: {reason}.", "dim")
        say(f"  Run folder: {ending.folder}")
        if ending.cost_usd:
            say(f"  Its calls:  {command('show', ending.folder.name, metadata['cell_id'], db=db)}")
