"""One cell's story on a terminal."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from harness_evaluator.cli.output import console, plain, print_sentences, say
from harness_evaluator.cli.views.breakdown import print_anatomy, print_phases
from harness_evaluator.config import TaskTrack
from harness_evaluator.errors import InputError
from harness_evaluator.evaluator.final_state import NOT_CLEAN_ROOM
from harness_evaluator.records import JUDGE_PHASE, Attempt, Row, Verdict
from harness_evaluator.stats.anatomy import Anatomy, PhaseConversation
from harness_evaluator.stats.mishaps import mishaps
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.wire import Message
from harness_evaluator.wording import at_least, count, dollars, duration, percent

MARGIN = 12
WIDEST = 120
DIFF_LINES = 60
LISTED = 10
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def find_cell(store: Store, run: str, name: str) -> Row:
    """The cell with this id, or the only one whose id holds it."""
    rows = store.rows(run, RowQuery(cell_id=name)) or [row for row in store.rows(run) if name in row.cell_id]
    if len(rows) > 1:
        ids = "".join(f"\n  {row.cell_id}" for row in rows[:LISTED]) + ("\n  ..." if len(rows) > LISTED else "")
        raise InputError(f"{len(rows):,} cells of run {run!r} match {name!r}. Name one of them:{ids}")
    return rows[0] if rows else store.row(run, name)


def print_story(
    row: Row, attempt: Attempt | None, phases: Sequence[PhaseConversation], anatomy: Anatomy, *, full: bool
) -> None:
    say(row.cell_id, "bold")
    print_sentences(_outcome(row))
    print_sentences(mishaps(row, attempt), "yellow")
    say()
    if attempt and len(attempt.phases) > 1:
        print_phases(attempt.phases, anatomy)
    for phase in phases:
        if phase.name != JUDGE_PHASE:
            say("Conversation" if len(anatomy.phases) == 1 else f"Conversation: {phase.name}", "bold")
            _print_conversation(phase, attempt, full)
            say()
    if attempt:
        if row.track != TaskTrack.JUDGE_LOOP:  # Its work is a submission, not a change to a repository.
            _print_diff(attempt, full)
        if attempt.verdict:
            _print_verdict(attempt.verdict, full)
        if attempt.stderr and (full or attempt.stop_reason != "finished"):
            say("The harness's standard error", "bold")
            say("\n".join(attempt.stderr.splitlines()[0 if full else -LISTED :]) + "\n")
    print_anatomy(anatomy)


def _outcome(row: Row) -> Iterator[str]:
    harness = " ".join(filter(None, (row.harness, row.harness_version)))
    model = (
        row.model + (" (scripted)" if row.scripted else "") + (f", reviewed by {row.reviewer}" if row.reviewer else "")
    )
    yield f"{harness} with {model} on {row.task_id}"
    facts = [row.exit_class or row.status]
    if row.success is not None:
        facts += [f"success {percent(row.success)}"]
    if row.stop_reason:
        facts += [row.stop_reason.replace("_", " ")]
    if row.latency_ms is not None:
        facts += [duration(row.latency_ms / 1000)]
    if row.num_api_calls is not None:
        facts += [count(row.num_api_calls, "call")]
    if row.total_cost is not None:
        facts += [at_least(dollars(row.total_cost), row.usage_partial)]
        facts += [f"{dollars(row.cold_cost)} from a cold cache"] if row.cold_cost != row.total_cost else []
    if row.attempts > 1:
        facts += [f"attempt {row.attempts}, {dollars(row.spend_usd - row.held_usd)} spent on all"]
    yield " · ".join(facts)
    if row.error_message:
        yield row.error_message


def _print_conversation(phase: PhaseConversation, attempt: Attempt | None, full: bool) -> None:
    prompts = (given.prompt.strip() for given in (attempt.phases if attempt else ()) if given.name == phase.name)
    task = next(prompts, "")
    numbers = {turn.call_id: (number, turn) for number, turn in enumerate(phase.conversation.main.turns, start=1)}
    asides = {thread.turns[0].call_id: thread for thread in phase.conversation.side}
    for call in phase.calls.values():
        if thread := asides.get(call.id):
            _line("  side", f"{thread.purpose}: {call.error or count(len(thread.turns), 'call')}", "magenta", full)
        elif call.id in numbers:
            number, turn = numbers[call.id]
            _print_prompt(turn.messages, task if number == 1 else "", full)
            _print_reply(number, turn.reply, call.error, full)


def _print_prompt(messages: Sequence[Message], task: str, full: bool) -> None:
    for message in messages:
        if task and task in message.text and message.role == "user" and not full:
            _line("task", task, "bold", full)
        elif full or message.role != "system":
            _line(_label(message), message.text, "red" if message.is_error else "dim", full)


def _print_reply(number: int, reply: Message, error: str | None, full: bool) -> None:
    said = [("dim italic", reply.reasoning if full else ""), ("", reply.text)]
    said += [("cyan", f"{made.name} {_arguments(made.arguments, full)}") for made in reply.tool_calls]
    said += [("red", f"failed: {error}" if error else "")]
    for position, (style, text) in enumerate([part for part in said if part[1]] or [("dim", "(no reply)")]):
        _line("" if position else f"turn {number}", text, style, full)


def _label(message: Message) -> str:
    labels = {"tool": "  error" if message.is_error else "  result", "assistant": "quoted"}
    return labels.get(message.role, message.role)


def _arguments(arguments: dict[str, object] | str, full: bool) -> str:
    if isinstance(arguments, str):
        return arguments
    texts = [value for value in arguments.values() if isinstance(value, str)]
    return " ".join(texts) if texts and not full else json.dumps(arguments, ensure_ascii=False)


def _line(label: str, text: str, style: str, full: bool) -> None:
    if full:
        shown = Text(plain(text).replace("\n", "\n" + " " * MARGIN), style)
    else:
        shown = Text(plain(" ".join(text[: WIDEST * 20].split())), style)
        shown.truncate(min(console.width, WIDEST) - MARGIN, overflow="ellipsis")
    console.print(Text.assemble(label.ljust(MARGIN), shown), soft_wrap=True)


def _print_diff(attempt: Attempt, full: bool) -> None:
    say("Diff", "bold")
    lines = attempt.diff.removesuffix("\n").split("\n") if attempt.diff else []
    for line in lines if full else lines[:DIFF_LINES]:
        say(line, DIFF_STYLES.get(line[:1], ""))
    if attempt.diff_too_large:
        say("Too large to keep.")
    elif not lines:
        graded_by_state = attempt.verdict and NOT_CLEAN_ROOM in attempt.verdict.caveats
        say("This task keeps no diff." if graded_by_state else "No change.")
    elif len(lines) > DIFF_LINES and not full:
        say(f"and {count(len(lines) - DIFF_LINES, 'more line')}. --full shows them.", "dim")
    say()


def _print_verdict(verdict: Verdict, full: bool) -> None:
    say(f"Grading: {verdict.error_class}", "bold")
    if statuses := Counter(test.status for test in verdict.tests):
        say("Tests: " + ", ".join(f"{number:,} {status}" for status, number in statuses.most_common()))
    for test in [test for test in verdict.tests if test.status != "passed"][: None if full else LISTED]:
        say(f"  {test.status}  {test.name}", "red")
    if verdict.judgement:
        _print_judgement(verdict.judgement, full)
    if verdict.neutralised:
        print_sentences([f"Set aside or put back for grading: {', '.join(verdict.neutralised)}"], "yellow")
    print_sentences(verdict.caveats, "yellow")
    if full and verdict.test_output:
        say(verdict.test_output)
    say()


def _print_judgement(judgement: dict[str, Any], full: bool) -> None:
    for check in judgement.get("checks", ()):
        if not check["passed"]:
            _line("  failed", f"{check['name']}: {check['detail']}", "red", full)
    if scores := judgement.get("scores"):
        say(f"Judged by {judgement['model']}, prompt {judgement['version']}")
        for name, score in scores.items():
            _line(f"  score {score:g}", f"{name}: {judgement['justifications'].get(name, '')}", "", full)
        print_sentences([judgement["overall_assessment"]])
