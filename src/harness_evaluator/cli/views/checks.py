"""What `canary`, `reconcile` and `check-keys` print."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness_evaluator.cli import output
from harness_evaluator.cli.views.metering import cost, short_id
from harness_evaluator.wording import count, some

if TYPE_CHECKING:
    from harness_evaluator.audit.canary import CanaryReport
    from harness_evaluator.audit.key_check import KeyCheck
    from harness_evaluator.audit.reconcile import ProviderUsage, Transparency

MAX_MISMATCHES_SHOWN = 50
BUCKETS = {
    "Input": "input_tokens",
    "Cache reads": "cache_read_tokens",
    "Cache writes": "cache_write_tokens",
    "Output": "output_tokens",
}


def print_canary(report: "CanaryReport", db: Path, as_json: bool) -> None:
    if as_json:
        output.print_json(report)
        return
    if report.mismatches:
        lines = [
            (short_id(each.call_id), each.figure, f"{each.stored:,.8g}", f"{each.independent:,.8g}", each.source)
            for each in report.mismatches[:MAX_MISMATCHES_SHOWN]
        ]
        output.console.print(output.table(("Call", "Figure", ">Stored", ">Independent", "From"), lines))
    for model, calls in report.unpriced.items():
        output.say(f"Unpriced: {count(calls, 'call')} to {model}.", "yellow")
    for label, ids in (("Partial or unknown usage", report.partial), ("Could not be checked", report.unchecked)):
        if ids:
            output.say(f"{label}: {count(len(ids), 'call')}: {_some(ids)}", "yellow")
    checked, gap = f"{count(report.checked, 'call')} in {db}", f"{report.tolerance_pct:g}%"
    if report.passed:
        output.say(f"Canary PASSED: {checked}, all within {gap} of an independent reading.", "bold green")
    elif report.checked:
        wrong = len({each.call_id for each in report.mismatches})
        output.say(f"Canary FAILED: {wrong:,} of {checked} more than {gap} from an independent reading.", "bold red")
    else:
        output.say(f"Canary FAILED: {db} holds no complete call. Send one through the gateway first.", "bold red")


def print_reconciliation(
    run: str, harnesses: "Sequence[Transparency]", providers: "Sequence[ProviderUsage]", as_json: bool
) -> None:
    if as_json:
        output.print_json({"run_name": run, "harnesses": harnesses, "providers": providers})
        return
    names = ("Harness", "Tier", "Cells", ">Metered", ">Reported", ">Widest gap", ">Calls left out")
    output.console.print(output.table(names, map(_transparency, harnesses), title="Tokens that each harness reports"))
    for entry in harnesses:
        if entry.unreported_calls:
            output.say(f"{entry.harness} left out: {_some(entry.unreported_calls)}", "dim")
    for each in providers:
        output.say()
        gap = "" if each.discrepancy_pct is None else f", widest gap {each.discrepancy_pct:.2f}%"
        output.say(f"{each.provider}: {each.status.replace('_', ' ')}{gap}", "bold red" if each.failed else "bold")
        if each.billed:
            lines = [
                (label, *(usage and f"{getattr(usage, bucket):,}" for usage in (each.gateway, each.billed)))
                for label, bucket in BUCKETS.items()
            ]
            lines.append(
                ("Cost (provider: whole UTC days)", cost(each.gateway_cost_usd), cost(each.billed_day_cost_usd))
            )
            output.console.print(output.table(("", ">Gateway", ">Provider"), lines))
        if each.note:
            output.say(each.note)


def print_key_checks(results: "Sequence[KeyCheck]", as_json: bool) -> None:
    if as_json:
        output.print_json(results)
    elif not results:
        output.say("This run's models need no key.")
    else:
        lines = [(each.credential, each.model, "ok" if each.ok else "FAILED", each.detail) for each in results]
        output.console.print(output.table(("Credential", "Model", "Result", "Detail"), lines))


def _transparency(entry: "Transparency") -> tuple[object, ...]:
    cells = ", ".join(f"{number} {status.replace('_', ' ')}" for status, number in entry.cells.items())
    if entry.max_discrepancy_pct is None:
        return entry.harness, entry.tier, cells, None, None, None, None
    figures = f"{entry.gateway_tokens:,}", f"{entry.reported_tokens:,}", f"{entry.max_discrepancy_pct:.1f}%"
    return entry.harness, entry.tier, cells, *figures, len(entry.unreported_calls)


def _some(ids: Sequence[str]) -> str:
    return some([short_id(call_id) for call_id in ids])
