"""The template environments. Nothing reaches a page unescaped unless it is `Markup`."""

import base64
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness_evaluator import __version__, wording
from harness_evaluator.config.entries import Provider
from harness_evaluator.records import Run
from harness_evaluator.reporting import charts, decisions, findings, layouts, terms, text
from harness_evaluator.reporting.cells import NOT_NEEDED, mishaps, not_as_shipped, outcome, why_no_diff
from harness_evaluator.reporting.suspects import SUSPICION
from harness_evaluator.reporting.tables import LONG_NAME, Column, Table
from harness_evaluator.stats.anatomy import ESTIMATE
from harness_evaluator.stats.cost_gaps import OF_CHOICE
from harness_evaluator.stats.decision.run import DecisionSettings
from harness_evaluator.stats.harness_anatomy import by_board
from harness_evaluator.wording import UNKNOWN

_TEMPLATES = PackageLoader("harness_evaluator.reporting")
_STATIC = files("harness_evaluator.reporting") / "static"
_STYLE = Markup("\n".join((_STATIC / name).read_text("utf-8") for name in ("page.css", "cell.css", "runs.css")))
_SCRIPT = Markup("\n".join((_STATIC / name).read_text("utf-8") for name in ("page.js", "live.js", "session.js")))

CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; form-action 'self'; "
    f"base-uri 'none'; script-src 'sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)
"""Should an escape ever be missed, a page still runs no script but its own, and loads nothing."""


def html_environment(*loaders: BaseLoader) -> Environment:
    """Every value is escaped, and its control characters are written out."""
    environment = _environment(ChoiceLoader([*loaders, _TEMPLATES]), text.plain, autoescape=True)
    environment.globals |= {"style": _STYLE, "script": _SCRIPT, "policy": CONTENT_POLICY}
    return environment


def markdown_environment() -> Environment:
    return _environment(_TEMPLATES, text.markdown, autoescape=False)


def _environment(loader: BaseLoader, clean: Callable[[object], str], *, autoescape: bool) -> Environment:
    def finalize(value: object) -> object:
        return value if isinstance(value, Markup) else clean(UNKNOWN if value is None else value)

    environment = Environment(
        loader=loader,
        autoescape=autoescape,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=not autoescape,  # in HTML a line's end may be the space between two sentences
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    wordings = dict(inspect.getmembers(wording, inspect.isfunction))
    own = (
        place,
        is_scripted,
        with_code,
        markdown_with_code,
        fenced,
        markdown_table,
        layouts.leaderboard,
        by_board,
        mishaps,
        not_as_shipped,
        outcome,
        why_no_diff,
    )
    environment.filters |= wordings | {function.__name__: function for function in own}
    environment.globals.update(
        wordings,
        version=__version__,
        charts=charts,
        decisions=decisions,
        findings=findings,
        layouts=layouts,
        terms=terms,
    )
    environment.globals.update(
        ESTIMATE=ESTIMATE, OF_CHOICE=OF_CHOICE, NOT_NEEDED=NOT_NEEDED, SUSPICION=SUSPICION, LONG_NAME=LONG_NAME
    )
    return environment


def place(value: float, start: float, end: float) -> str:
    """How far along a bar the value lies, for CSS."""
    return f"{min(max((value - start) / (end - start), 0), 1):.1%}" if end != start else "0%"


def is_scripted(run: Run) -> bool:
    used = {model for _, model in DecisionSettings.of(run.config).pairs}
    return any(model["provider"] == Provider.SCRIPTED for model in run.config["models"] if model["name"] in used)


def with_code(sentence: str) -> Markup:
    """The sentence, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(Markup.escape(text.plain(sentence)))))


def markdown_with_code(sentence: str) -> Markup:
    """As `with_code`, but only for plain words, which cannot break out of their span."""
    span = re.compile(r"\\`((?:[\w .:=/-]|\\_)+)\\`")
    return Markup(span.sub(lambda found: "`" + found[1].replace("\\", "") + "`", text.markdown(sentence)))


def fenced(code: str, language: str) -> Markup:
    """A Markdown code block that nothing in `code` can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return Markup(f"{fence}{language}\n{text.plain(code).rstrip()}\n{fence}")


def markdown_table(table: Table) -> Markup:
    def written(column: Column, row: int) -> str:
        value = column.value(row)
        figure = f"**{text.markdown(value.text)}**" if value.strong else text.markdown(value.text)
        remarks = column.notes_on(row)
        return f"{figure} ({text.markdown(', '.join(remarks))})" if remarks else figure

    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(texts)} |"

    lines = [line(text.markdown(column.heading) for column in table.columns)]
    lines += [line("--:" if column.kind == "number" else "---" for column in table.columns)]
    lines += [line(written(column, row) for column in table.columns) for row in table.rows]
    lines += [f"\n{text.markdown(sentence)}" for sentence in table.footnotes]
    return Markup("\n".join(lines))
