"""The template environments. Nothing reaches a page unescaped unless it is `Markup`."""

import base64
import hashlib
import inspect
from collections.abc import Callable
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness_evaluator import __version__, wording
from harness_evaluator.reporting import charts, figures, text
from harness_evaluator.stats.anatomy import ESTIMATE, Source
from harness_evaluator.stats.mishaps import mishaps
from harness_evaluator.wording import UNKNOWN

_TEMPLATES = PackageLoader("harness_evaluator.reporting")
_STATIC = files("harness_evaluator.reporting") / "static"
_STYLE = Markup("".join((_STATIC / f"{name}.css").read_text("utf-8") for name in ("page", "figures", "cell")))
_SCRIPT = Markup((_STATIC / "page.js").read_text("utf-8"))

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
    writers = {
        name: write
        for module in (wording, figures)
        for name, write in inspect.getmembers(module, inspect.isfunction)
        if write.__module__ == module.__name__
    }
    environment.filters |= writers | {"mishaps": mishaps}
    environment.globals |= writers | {"version": __version__, "charts": charts, "Source": Source, "ESTIMATE": ESTIMATE}
    return environment
