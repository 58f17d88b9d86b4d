"""Messages, tool calls and diffs, cut to what a page can show."""

import json
from itertools import islice

from harness_evaluator.diffs import LineKind, diff_lines
from harness_evaluator.reporting.transcript import Speaker
from harness_evaluator.wire import ToolCall

MAX_DIFF_LINES = 3000
MAX_TEXT = 20_000
"""Characters of one message or output. The page says what it left out."""
PAINTS = dict.fromkeys(Speaker, "context") | {
    Speaker.SYSTEM: "system",
    Speaker.LATER_SYSTEM: "system",
    Speaker.TASK: "task",
    Speaker.PROMPT: "task",
    Speaker.TO_THE_JUDGE: "task",
    Speaker.TOOL_RESULT: "results",
    Speaker.TOOL_ERROR: "results",
}
"""Each speaker has the colour that the anatomy gives its text."""


def excerpt(text: str, most: int = MAX_TEXT) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n\n[{len(text) - most:,} characters left out]\n\n{text[-most // 2 :]}"


def arguments(call: ToolCall) -> str:
    """A line for each argument, with its text as it is and not as JSON quotes it."""
    if isinstance(call.arguments, str):
        return call.arguments
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in call.arguments.items()
    )


def styled_diff(diff: str) -> list[tuple[str, str]]:
    """The first lines, each with its class in the style sheet."""
    classes = {LineKind.CONTEXT: "", LineKind.OTHER: "muted"}
    return [
        (classes.get(kind, kind.value), text.removesuffix("\r")[:1000] + "…" * (len(text) > 1001))
        for kind, text, _ in islice(diff_lines(diff), MAX_DIFF_LINES)
        if not (kind is LineKind.OTHER and text.startswith("index "))
    ]
