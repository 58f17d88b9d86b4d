"""Figures as pages show them. Templates can use each function here, as a filter or by name. Unknown is a dash."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import groupby

from markupsafe import Markup

from harness_evaluator.config.entries import Provider
from harness_evaluator.records import Conditions, Run
from harness_evaluator.reporting.text import plain
from harness_evaluator.stats import Entry, Estimate, Ratio
from harness_evaluator.stats.anatomy import HarnessAnatomy, TokenBreakdown
from harness_evaluator.stats.samples import Group
from harness_evaluator.wording import UNKNOWN, at_least, duration

Writer = Callable[[float], str]


def number(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def milliseconds(value: float | None) -> str:
    if value is not None and value < 999.5:
        return f"{value:.0f}ms"
    return duration(None if value is None else value / 1000)


def moment(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp):%Y-%m-%d %H:%M} UTC" if timestamp else UNKNOWN


def words(name: str | None) -> str:
    return name.replace("_", " ") if name else UNKNOWN


def signed(gap: float) -> str:
    """A gap between two rates, in points."""
    return f"{points:+}".replace("-", "−") if (points := round(gap * 100)) else "0"


def figure(estimate: Estimate | Ratio | None, write: Writer, partial: bool = False) -> str:
    return at_least(write(estimate.value), partial) if estimate else UNKNOWN


def bounds(estimate: Estimate | Ratio | Entry | None, write: Writer) -> str:
    if not estimate or estimate.ci_low is None or estimate.ci_high is None:
        return ""
    return f"({write(estimate.ci_low)}–{write(estimate.ci_high)})"


def place(value: float, start: float, end: float) -> str:
    """How far along a bar the value lies, for CSS."""
    return f"{min(max((value - start) / (end - start), 0), 1):.1%}" if end != start else "0%"


def all_tokens(breakdown: TokenBreakdown) -> int | None:
    return None if breakdown.input_tokens is None else breakdown.input_tokens + (breakdown.output_tokens or 0)


def limits(conditions: Conditions) -> str:
    named = (
        f"{name} {value:g}{' (not enforced)' if name in conditions.unenforced_limits else ''}"
        for name, value in conditions.limits.items()
    )
    return ", ".join(named) or "none"


def is_scripted(run: Run) -> bool:
    return any(model["provider"] == Provider.SCRIPTED for model in run.config["models"])


def by_board(anatomy: Iterable[HarnessAnatomy]) -> list[list[HarnessAnatomy]]:
    return [list(group) for _, group in groupby(anatomy, lambda each: (each.track, each.model))]


def title_of(anatomy: Sequence[HarnessAnatomy]) -> str:
    return Group(anatomy[0].track, anatomy[0].model, None).title(any(each.scripted for each in anatomy))


def with_code(sentence: str) -> Markup:
    """The sentence, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(Markup.escape(plain(sentence)))))


def verdict_of(sentence: str, harnesses: Iterable[str]) -> Markup:
    """The sentence, with its claim in bold if it makes one about a harness."""
    sentence = plain(sentence)
    claim = re.match(r"(\S+) (?:is|passes|passed) .*?(?=[:;] | than | \(|\.$)", sentence)
    if claim and claim[1] in harnesses:
        return Markup("<strong>{}</strong>{}").format(claim[0], sentence[claim.end() :])
    return Markup.escape(sentence)


def fenced(code: str, language: str) -> Markup:
    """A Markdown code block that nothing in `code` can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return Markup(f"{fence}{language}\n{plain(code).rstrip()}\n{fence}")
