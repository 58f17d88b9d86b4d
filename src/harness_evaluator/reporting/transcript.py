"""Who said what in a cell's conversation. The pages, `show` and the ATIF export share it.

A request has only four roles, and a harness may write in any of them. So the role does not tell who wrote a message.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness_evaluator.evaluator.judge_loop.prompts import RECOVERY, judged_round
from harness_evaluator.evaluator.tracks import track_named
from harness_evaluator.records import JUDGE_PHASE, Attempt, Call, CallState
from harness_evaluator.stats.anatomy import PhaseConversation, prompts_of, quoted_size
from harness_evaluator.wire import Message, Purpose, Thread, Turn
from harness_evaluator.wording import count


class Speaker(StrEnum):
    """Of a message in a prompt. The value is its label."""

    SYSTEM = "System prompt"
    LATER_SYSTEM = "System message"
    TASK = "Task"
    HARNESS = "Harness"
    """Text that the harness wrote in the user's name."""
    AS_THE_MODEL = "Harness, in the model's name"
    """A reply that the model did not send in this attempt, such as an example."""
    PROMPT = "Prompt"
    """The task or the harness's own text. They cannot be told apart while the task's prompt is not stored."""
    TOOL_RESULT = "Tool result"
    TOOL_ERROR = "Tool error"
    JUDGE = "Judge"
    REMINDER = "Reminder to submit"
    TO_THE_JUDGE = "Sent to the judge"


@dataclass(frozen=True, slots=True)
class LabelledTurn:
    number: int
    call: Call
    turn: Turn
    prompt: tuple[tuple[Speaker, Message], ...]
    """What the model saw for the first time."""
    round: int | None
    """In the main thread of a judge loop."""
    begins_round: bool


def labelled_turns(
    thread: Thread, phase: PhaseConversation, track: str, attempt: Attempt | None
) -> Iterator[LabelledTurn]:
    """`attempt` is None until it has been stored."""
    is_loop = track_named(track).has_rounds and thread.purpose in (Purpose.MAIN, Purpose.RETRY)
    tasks, latest = prompts_of(attempt), 1
    for number, turn in enumerate(thread.turns, start=1):
        prompt, earlier = [], latest
        for message in turn.messages:
            judged = judged_round(message.text) if is_loop and message.role == "user" else None
            if judged and judged >= latest:  # A summary may quote the feedback of an earlier round.
                speaker, latest = Speaker.JUDGE, judged + 1
            elif is_loop and message.role == "user" and RECOVERY in message.text:
                speaker = Speaker.REMINDER
            else:
                speaker = _speaker(message, turn, phase, tasks)
            prompt.append((speaker, message))
        has_rounds = is_loop and thread.purpose is Purpose.MAIN
        begins = has_rounds and (number == 1 or latest > earlier)
        yield LabelledTurn(
            number, phase.calls[turn.call_id], turn, tuple(prompt), latest if has_rounds else None, begins
        )


def _speaker(message: Message, turn: Turn, phase: PhaseConversation, tasks: Sequence[str]) -> Speaker:
    match message.role:
        case "system":
            return Speaker.LATER_SYSTEM if turn.follows else Speaker.SYSTEM
        case "tool":
            return Speaker.TOOL_ERROR if message.is_error else Speaker.TOOL_RESULT
    if phase.name == JUDGE_PHASE:
        return Speaker.TO_THE_JUDGE
    if message.role == "assistant":  # A turn holds only what follows the last reply that the model did send.
        return Speaker.AS_THE_MODEL
    if not tasks:
        return Speaker.PROMPT
    return Speaker.TASK if any(2 * quoted_size(task, message.text) > len(task) for task in tasks) else Speaker.HARNESS


def missing_calls(phase: PhaseConversation, *, under_way: bool) -> list[str]:
    """Sentences on the calls that are in no thread."""
    unanswered = sum(call.status is None for call in phase.uncaptured)
    # A call's text is stored a moment after its figures, so in an attempt that is under way it may yet come.
    in_flight = sum(call.state is not CallState.UNKNOWN for call in phase.uncaptured) if under_way else 0
    cut_off = len(phase.uncaptured) - in_flight if under_way else unanswered
    not_kept = len(phase.uncaptured) - in_flight - cut_off
    sentences = {
        "Waiting for the model: {} in flight.": in_flight,
        "The run stopped with {} in flight, whose text was not kept.": cut_off,
        "The conversation was not kept. Only the figures of {} are stored.": not_kept,
    }
    return [sentence.format(count(calls, "call")) for sentence, calls in sentences.items() if calls]


def whole_text(message: Message) -> str:
    """Of a message in a prompt. One that the harness wrote in the model's name may have tool calls too."""
    calls = (f"{made.name} {json.dumps(made.arguments, ensure_ascii=False)}" for made in message.tool_calls)
    return "\n".join(filter(None, (message.reasoning, message.text, *calls)))


def gist(speaker: Speaker, message: Message, attempt: Attempt | None) -> str:
    """The text to abridge. A harness may put a preamble before the task, which would hide it."""
    tasks = prompts_of(attempt) if speaker is Speaker.TASK else ()
    return max((task for task in tasks if task in message.text), key=len, default=None) or whole_text(message)


def failure_of(call: Call) -> str:
    """For a call that failed."""
    return call.error or f"The call got status {call.status}."
