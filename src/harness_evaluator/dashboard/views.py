"""Turning a template into a response."""

import json
from functools import cache

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from harness_evaluator.dashboard.selection import Selection
from harness_evaluator.records import JUDGE_PHASE
from harness_evaluator.reporting.rendering import html_environment
from harness_evaluator.stats import Board
from harness_evaluator.wire import ToolCall

MAX_DIFF_LINES = 3000
MAX_TEXT = 20_000
"""Characters of one message or output. The page says what it left out."""


@cache
def environment() -> Environment:
    made = html_environment(PackageLoader("harness_evaluator.dashboard"))
    made.filters |= {"excerpt": excerpt, "arguments": arguments, "diff_lines": diff_lines}
    made.tests["within"] = within
    made.globals |= {"JUDGE_PHASE": JUDGE_PHASE, "MAX_DIFF_LINES": MAX_DIFF_LINES}
    for name in made.list_templates(["html"]):
        made.get_template(name)  # compiled now, so that no first visit waits for it
    return made


def page(request: Request, template: str, *, status: int = 200, live: bool = False, **values: object) -> HTMLResponse:
    """A `live` page keeps itself up to date."""
    theme = request.cookies.get("theme")
    shared = {
        "theme": theme if theme in ("light", "dark") else None,
        "guarded": bool(request.app.state.access.token),
        "live": live,
    }
    return HTMLResponse(environment().get_template(template).render(shared | values), status)


def within(board: Board, selection: Selection) -> bool:
    """The other filters choose among a board's cells, and a ranking of some cells would mislead."""
    return selection.model in (None, board.model) and selection.track in (None, board.track)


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


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """The first lines, each with its class in the style sheet."""
    lines, in_hunk = [], False
    for line in diff.removesuffix("\n").split("\n", MAX_DIFF_LINES)[:MAX_DIFF_LINES]:
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        if line.startswith("index ") and not in_hunk:
            continue
        kinds = {"+": "added", "-": "removed", "@": "hunk"} if in_hunk else {}
        kind = "file" if line.startswith("diff ") else kinds.get(line[:1], "" if in_hunk else "muted")
        lines.append((kind, line.removesuffix("\r")[:1000] + "…" * (len(line) > 1001)))
    return lines
