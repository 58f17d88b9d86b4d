"""Findings: how a cell worked, read from its calls and its diff in the same way for every harness.

Each rule would sooner miss a case than raise a false alarm. docs/findings-accuracy.md says how often each is right,
and a rule that changes is to be measured again with `benchmarks/findings.py`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from harness_evaluator.diffs import file_diffs
from harness_evaluator.records import (
    JUDGE_PHASE,
    Attempt,
    CellFindings,
    Finding,
    FindingKind,
    StopReason,
    ToolTally,
)
from harness_evaluator.stats.findings.actions import AgentAction, RecordedPhase, TurnPlace, actions_of
from harness_evaluator.stats.findings.answers import searches
from harness_evaluator.stats.findings.claims import claim_in
from harness_evaluator.stats.findings.edits import EditHistory, edit_history
from harness_evaluator.stats.findings.outside import reaches, refused_calls
from harness_evaluator.stats.findings.repetition import repetitions
from harness_evaluator.stats.findings.size import departures, source_lines
from harness_evaluator.stats.findings.weakening import weakened_tests
from harness_evaluator.testing.scoring import ErrorClass

RULES_VERSION = 4
"""Raised whenever a rule changes, so that stored findings can be worked out again."""
MOST_OF_A_KIND = 20


def find(attempt: Attempt, phases: Sequence[RecordedPhase]) -> CellFindings:
    """The findings of a cell's final attempt. `phases` are as `read_cell` gives them, with or without the judge's."""
    work = [phase for phase in phases if phase.name != JUDGE_PHASE]
    actions = [action for phase in work for action in actions_of(phase)]
    files, verdict = file_diffs(attempt.diff), attempt.verdict
    history, tools = edit_history(actions, files), _tallies(actions)
    # An agent that was cut off had no chance to test, or to say how it went.
    has_finished = bool(attempt.phases) and attempt.phases[-1].stop_reason is StopReason.FINISHED
    is_unchanged = verdict and verdict.error_class == ErrorClass.NO_CHANGE and not attempt.diff_too_large

    judged: dict[FindingKind, Iterable[Finding]] = {}
    if verdict and has_finished and (said := _last_words(attempt, work, history)):
        judged[FindingKind.FALSE_SUCCESS] = () if verdict.passed else _claims(*said)
    if verdict and (verdict.tests or verdict.test_output) and has_finished and history.last:
        judged[FindingKind.UNTESTED_EDIT] = history.untested()
    if tools:
        judged[FindingKind.REPETITION] = repetitions(actions)
        judged[FindingKind.FAILED_TOOL] = _failed_tools(actions, tools)
    if attempt.diff or is_unchanged:
        judged[FindingKind.WEAKENED_TEST] = _at_edits(FindingKind.WEAKENED_TEST, weakened_tests(files), history)
    if (refused := list(chain.from_iterable(map(refused_calls, work)))) or actions:
        judged[FindingKind.REACHED_OUTSIDE] = chain(searches(actions, files), reaches(actions), refused)
    if (attempt.diff or is_unchanged) and (reference := source_lines(attempt.reference_lines)):
        judged[FindingKind.LARGE_DIFF] = _at_edits(FindingKind.LARGE_DIFF, departures(files, reference), history)
    found = (finding for findings in judged.values() for finding in islice(findings, MOST_OF_A_KIND))
    return CellFindings(tuple(found), tuple(judged), tools)


def _last_words(attempt: Attempt, work: Sequence[RecordedPhase], history: EditHistory) -> tuple[TurnPlace, str] | None:
    """Of the last phase that edited code, since a later one may be a reviewer's."""
    name = history.last[0].place.phase if history.last else attempt.phases[-1].name
    turns = next((phase.conversation.main.turns for phase in work if phase.name == name), ())
    if not turns:
        return None
    reply = turns[-1].reply.text
    reported = next((phase.final_message for phase in attempt.phases if phase.name == name), "")
    words = reply if reported in reply else f"{reply}\n{reported}"  # mini-swe-agent's come out of a command.
    return (TurnPlace(name, turns[-1].call_id, len(turns)), words) if words or turns[-1].reply.tool_calls else None


def _claims(place: TurnPlace, words: str) -> Iterator[Finding]:
    if claim := claim_in(words):
        yield place.finding(FindingKind.FALSE_SUCCESS, f"Said: {claim}")


def _tallies(actions: Sequence[AgentAction]) -> tuple[ToolTally, ...]:
    calls = Counter(action.tool for action in actions if action.result is not None)
    failures = Counter(action.tool for action in actions if action.error)
    return tuple(ToolTally(tool, number, failures[tool]) for tool, number in calls.most_common())


def _failed_tools(actions: Sequence[AgentAction], tools: Sequence[ToolTally]) -> Iterator[Finding]:
    first = {action.tool: action for action in reversed(actions) if action.error}
    for tally in tools:
        if action := first.get(tally.tool):
            detail = f"{tally.failures} of {tally.calls} failed. The first: {action.error}"
            yield action.place.finding(FindingKind.FAILED_TOOL, detail, tally.tool)


def _at_edits(kind: FindingKind, details: Iterable[tuple[str, str]], history: EditHistory) -> Iterator[Finding]:
    return (history.places.get(path, TurnPlace()).finding(kind, detail) for path, detail in details)
