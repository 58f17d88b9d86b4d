"""One cell on a terminal: its outcome, conversation, diff, grading and anatomy."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from harness_evaluator.cli.output import console, print_sentences, print_table, say
from harness_evaluator.cli.views.findings import print_cell_findings
from harness_evaluator.cli.views.tables import print_flat
from harness_evaluator.diffs import LineKind, diff_lines
from harness_evaluator.errors import InputError
from harness_evaluator.records import Attempt, Row, Verdict
from harness_evaluator.reporting import grading, layouts
from harness_evaluator.reporting.cell_detail import AttemptSummary, CellDetail, phases_table, state_of, why_no_calls
from harness_evaluator.reporting.cells import mishaps, not_as_shipped, readable, why_no_diff
from harness_evaluator.reporting.text import plain
from harness_evaluator.reporting.transcript import (
    LabelledTurn,
    Speaker,
    failure_of,
    gist,
    labelled_turns,
    missing_calls,
    whole_text,
)
from harness_evaluator.stats.anatomy import (
    Anatomy,
    CacheBreak,
    PhaseAnatomy,
    PhaseConversation,
    TurnPrompt,
)
from harness_evaluator.store import RowQuery, Store
from harness_evaluator.store.totals import cost_of, is_partial
from harness_evaluator.wording import UNKNOWN, at_least, count, dollars, duration, marked, percent, tokens, words

MARGIN = 12
WIDEST = 120
DIFF_LINES = 60
LISTED = 10
BAR = 40
MOST_TURNS = 20
DIFF_STYLES = {LineKind.ADDED: "green", LineKind.REMOVED: "red", LineKind.HUNK: "cyan"}
LABELS = {
    Speaker.SYSTEM: ("system", "dim"),
    Speaker.LATER_SYSTEM: ("system", "dim"),
    Speaker.TASK: ("task", "bold"),
    Speaker.HARNESS: ("harness", "dim"),
    Speaker.AS_THE_MODEL: ("harness", "dim"),
    Speaker.PROMPT: ("prompt", "dim"),
    Speaker.TOOL_RESULT: ("  result", "dim"),
    Speaker.TOOL_ERROR: ("  error", "red"),
    Speaker.JUDGE: ("judge", "yellow"),
    Speaker.REMINDER: ("reminder", "yellow"),
    Speaker.TO_THE_JUDGE: ("prompt", "dim"),
}
"""Each speaker's word in the margin, and the style of its text."""


def find_cell(store: Store, run: str, name: str) -> Row:
    """The cell with this id, or the only one whose id holds it."""
    rows = store.rows(run, RowQuery(cell_id=name)) or [row for row in store.rows(run) if name in row.cell_id]
    if len(rows) > 1:
        ids = "".join(f"\n  {row.cell_id}" for row in rows[:LISTED]) + ("\n  ..." if len(rows) > LISTED else "")
        raise InputError(f"{len(rows):,} cells of run {run!r} match {name!r}. Name one of them:{ids}")
    return rows[0] if rows else store.row(run, name)


def cell_json(detail: CellDetail) -> dict[str, object]:
    attempts = [
        {
            "number": each.number,
            "outcome": each.outcome,
            "stop_reason": each.row.stop_reason,
            "calls": len(each.calls),
            "cost_usd": cost_of(each.calls),
            "usage_partial": is_partial(each.calls),
            "held_usd": each.held_usd,
        }
        for each in detail.attempts
    ]
    return {
        "cell": detail.row,
        "task_title": detail.title,
        "attempt": detail.attempt,
        "anatomy": detail.anatomy,
        "phases": detail.conversations,
        "findings": detail.findings,
        "attempts": attempts,
    }


def print_cell_detail(detail: CellDetail, *, full: bool) -> None:
    row, attempt = detail.row, detail.attempt
    say(row.cell_id, "bold")
    print_sentences(_outcome(detail))
    print_sentences(mishaps(row, attempt), "yellow")
    print_sentences(not_as_shipped(attempt), "dim")
    say()
    print_cell_findings(detail.findings)
    if len(detail.attempts) > (1 if detail.shown else 0):
        _print_attempts(detail.attempts)
    if detail.has_phases:
        print_flat(phases_table(detail))
    for phase in detail.harness_conversations:
        _print_conversation(f"Conversation: {phase.name}" if detail.has_phases else "Conversation", phase, detail, full)
    if judge := detail.judge_conversation:
        print_sentences(() if detail.harness_conversations else (why_no_calls(detail), ""))
        if full:
            _print_conversation("The judge's conversation", judge, detail, full)
    if attempt:
        _print_diff(attempt, full)
        if detail.verdict:
            _print_verdict(detail.verdict, full)
        if attempt.stderr and (full or attempt.stop_reason != "finished"):
            say("The harness's standard error", "bold")
            say("\n".join(attempt.stderr.splitlines()[0 if full else -LISTED :]) + "\n")
    _print_anatomy(detail)


def _outcome(detail: CellDetail) -> Iterator[str]:
    row = detail.row
    harness = " ".join(filter(None, (row.harness, row.harness_version)))
    model = (
        row.model + (" (scripted)" if row.scripted else "") + (f", reviewed by {row.reviewer}" if row.reviewer else "")
    )
    title = f": {detail.title}" if detail.title else ""
    yield f"{harness} with {marked(model, row.mismatch)} on {row.task_id}{title}"
    facts = [row.exit_class or detail.outcome]
    if row.success is not None:
        facts += [f"success {percent(row.success)}"]
    if row.stop_reason and row.stop_reason != detail.outcome:
        facts += [words(row.stop_reason)]
    if row.latency_ms is not None:
        facts += [duration(row.latency_ms / 1000)]
    if row.num_api_calls is not None:
        facts += [count(row.num_api_calls, "call")]
    if row.total_cost is not None:
        facts += [at_least(dollars(row.total_cost), row.usage_partial)]
        facts += [f"{dollars(row.cold_cost)} from an empty cache"] if row.cold_cost != row.total_cost else []
    if detail.shown and len(detail.attempts) > 1:
        facts += [f"attempt {detail.shown.number}, {detail.cost_of_all} spent on all"]
    yield " · ".join(facts)
    yield from state_of(detail)
    if row.error_message:
        yield ". ".join(filter(None, (grading.ending(row), readable(row.error_message))))


def _print_attempts(attempts: Sequence[AttemptSummary]) -> None:
    rows = [
        (each.number, each.outcome, words(each.row.stop_reason), len(each.calls), each.cost, dollars(each.held_usd))
        for each in attempts
    ]
    print_table([">Attempt", "Outcome", "Ended", ">Calls", ">Cost", ">Held"], rows)


def _print_conversation(heading: str, phase: PhaseConversation, detail: CellDetail, full: bool) -> None:
    say(heading, "bold")
    turns = {
        each.call.id: each for each in labelled_turns(phase.conversation.main, phase, detail.row.track, detail.attempt)
    }
    side_threads = {thread.turns[0].call_id: thread for thread in phase.conversation.side}
    last_round = None
    for call in phase.calls.values():
        if thread := side_threads.get(call.id):
            _line("  side", f"{thread.purpose}: {call.error or count(len(thread.turns), 'call')}", "magenta", full)
        elif turn := turns.get(call.id):
            if turn.begins_round:
                say(f"Round {(last_round := turn.round)}", "bold")
            _print_prompt(turn, detail.attempt, full)
            _print_reply(turn, full)
    if last_round and (judgement := grading.last_judgement(detail.verdict, last_round)):
        _line("judge", judgement, "yellow", full)
    print_sentences(missing_calls(phase, under_way=detail.under_way), "dim")
    say()


def _print_prompt(turn: LabelledTurn, attempt: Attempt | None, full: bool) -> None:
    for speaker, message in turn.prompt:
        text = whole_text(message) if full else gist(speaker, message, attempt)
        if speaker is Speaker.AS_THE_MODEL:
            text = f"(in the model's name) {text}"
        if full or message.role != "system":
            label, style = LABELS[speaker]
            _line(label, text, style, full)


def _print_reply(turn: LabelledTurn, full: bool) -> None:
    reply = turn.turn.reply
    said = [("dim italic", reply.reasoning if full else ""), ("", reply.text)]
    said += [("cyan", f"{made.name} {_arguments(made.arguments, full)}") for made in reply.tool_calls]
    said += [("red", f"failed: {failure_of(turn.call)}" if turn.call.failed else "")]
    for position, (style, text) in enumerate([part for part in said if part[1]] or [("dim", "(no reply)")]):
        _line("" if position else f"turn {turn.number}", text, style, full)


def _arguments(arguments: dict[str, object] | str, full: bool) -> str:
    if isinstance(arguments, str):
        return arguments
    texts = [value for value in arguments.values() if isinstance(value, str)]
    return " ".join(texts) if texts and not full else json.dumps(arguments, ensure_ascii=False)


def _line(label: str, text: str, style: str, full: bool) -> None:
    if full:
        shown = Text(plain(text).replace("\n", "\n" + " " * MARGIN))
    else:
        shown = Text(plain(" ".join(text[: WIDEST * 20].split())))
        shown.truncate(min(console(stderr=False).width, WIDEST) - MARGIN, overflow="ellipsis")
    say(shown.plain, style, label=label.ljust(MARGIN))


def _print_diff(attempt: Attempt, full: bool) -> None:
    say("Diff", "bold")
    lines = list(diff_lines(attempt.diff))
    for line in lines if full else lines[:DIFF_LINES]:
        say(line.text, DIFF_STYLES.get(line.kind, ""))
    if not lines:
        say(why_no_diff(attempt))
    elif len(lines) > DIFF_LINES and not full:
        say(f"and {count(len(lines) - DIFF_LINES, 'more line')}. --full shows them.", "dim")
    say()


def _print_verdict(verdict: Verdict, full: bool) -> None:
    say("Grading", "bold")
    print_sentences(grading.summary(verdict))
    for test in [test for test in verdict.tests if test.status != "passed"][: None if full else LISTED]:
        say(f"  {test.status}  {test.name}", "red")
    if verdict.judgement:
        _print_judgement(verdict.judgement, full)
    if verdict.neutralised:
        print_sentences(
            [f"Grading ignored changes to the tests or their settings in: {', '.join(verdict.neutralised)}"], "yellow"
        )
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


def _print_anatomy(detail: CellDetail) -> None:
    anatomy = detail.anatomy
    total = anatomy.total
    if total.input_tokens and detail.has_text:
        heading = f"Where the tokens went{' (lower bounds: some usage is unknown)' if total.partial else ''}"
        print_flat(layouts.token_sources(["Tokens"], [total]), heading)
        for phase in anatomy.phases:
            _print_growth(phase, f": {phase.name}" if len(anatomy.phases) > 1 else "")
    print_sentences(_remarks(anatomy))
    if total.shares and detail.has_text:
        print_sentences([anatomy.note], "dim")


def _print_growth(phase: PhaseAnatomy, suffix: str) -> None:
    if not (largest := max((prompt.tokens or 0 for prompt in phase.growth), default=0)):
        return
    stride, broken = math.ceil(len(phase.growth) / MOST_TURNS), {found.turn for found in phase.cache_breaks}
    shown = [c for c in phase.growth if (c.turn - 1) % stride == 0 or c.turn in broken or c is phase.growth[-1]]
    rows = [(c.turn, tokens(c.tokens), tokens(c.cache_read_tokens), _bar(c, largest)) for c in shown]
    print_table([">Turn", ">Prompt", ">Cached", "░ from the cache  █ paid in full"], rows, f"Context by turn{suffix}")


def _bar(prompt: TurnPrompt, largest: int) -> Text:
    cached, whole = (round(BAR * (size or 0) / largest) for size in (prompt.cache_read_tokens, prompt.tokens))
    return Text("░" * cached + "█" * (whole - cached), "cyan")


def _remarks(anatomy: Anatomy) -> Iterator[str]:
    total = anatomy.total
    if total.tool_calls:
        yield f"Tool calls: {layouts.tool_calls(total)}."
    for side in total.side_calls:
        made = f"{count(int(side.calls), 'call')} to {', '.join(side.models) or UNKNOWN}"
        yield f"Side calls, {side.purpose}: {made}, {tokens(side.tokens)} tokens, {dollars(side.cost_usd)}."
    for phase in anatomy.phases:
        yield from (_break(found, f" of {phase.name}" * (len(anatomy.phases) > 1)) for found in phase.cache_breaks)
    if judge := anatomy.judge:
        yield f"The judge, apart from all this: {count(int(judge.calls), 'call')}, {dollars(judge.cost_usd)}."


def _break(found: CacheBreak, phase: str) -> str:
    where = f"at turn {found.turn}" if found.turn else "in a side call"
    price = "" if found.extra_cost_usd is None else f", {dollars(found.extra_cost_usd)} extra"
    cause = f"In the {found.source}, {found.detail}" if found.source else found.detail[:1].upper() + found.detail[1:]
    return f"Cache break {where}{phase}: {tokens(found.lost_tokens)} tokens paid for again{price}. {cause}."
