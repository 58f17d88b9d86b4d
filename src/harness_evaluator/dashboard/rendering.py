"""The dashboard's templates, and what every page is given."""

from functools import cache

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from harness_evaluator.dashboard.cell_text import MAX_DIFF_LINES, PAINTS, arguments, excerpt, styled_diff
from harness_evaluator.records import JUDGE_PHASE
from harness_evaluator.reporting import cell_detail, grading, transcript
from harness_evaluator.reporting.cells import readable
from harness_evaluator.reporting.rendering import html_environment


@cache
def environment() -> Environment:
    made = html_environment(PackageLoader("harness_evaluator.dashboard"))
    made.filters |= {"excerpt": excerpt, "arguments": arguments, "diff_lines": styled_diff, "readable": readable}
    made.globals |= {"JUDGE_PHASE": JUDGE_PHASE, "MAX_DIFF_LINES": MAX_DIFF_LINES}
    made.globals |= {"cell_detail": cell_detail, "verdicts": grading, "transcript": transcript, "PAINTS": PAINTS}
    for name in made.list_templates(["html"]):
        made.get_template(name)  # compiled now, so that no first visit waits for it
    return made


def page(
    request: Request, template: str, *, status: int = 200, live: bool = False, watching: bool = False, **values: object
) -> HTMLResponse:
    """A `live` page keeps itself up to date. One that is `watching` does so without a word, to notice a resume."""
    theme = request.cookies.get("theme")
    shared = {
        "theme": theme if theme in ("light", "dark") else None,
        "guarded": bool(request.app.state.access.token),
        "live": live,
        "watching": watching,
    }
    return HTMLResponse(environment().get_template(template).render(shared | values), status)
