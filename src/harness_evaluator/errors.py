"""Every exception that the package raises on purpose."""

import difflib
import re
from collections.abc import Iterable

__all__ = ["HarnessEvaluatorError", "InputError", "SandboxError", "SetupError", "StoreError"]

_OPPOSITES = (
    *((negation, "") for negation in ("dis", "un", "in", "de", "no", "non", "not", "never", "anti", "skip", "without")),
    *(("en", "dis"), ("in", "ex"), ("in", "out"), ("min", "max"), ("on", "off"), ("with", "without")),
    *(("allow", "deny"), ("allowed", "denied"), ("allow", "block"), ("allow", "skip"), ("allowed", "excluded")),
    *(("allowed", "forbidden"), ("read", "write"), ("pass", "fail"), ("first", "last"), ("before", "after")),
)
"""Swapping one of a pair for the other, at the start of a word, reverses what a name means."""


class HarnessEvaluatorError(Exception):
    """Base class. The message is written for the user, and says what to do next."""


class InputError(HarnessEvaluatorError, ValueError):
    """A file, flag or variable is wrong. Raised before any work starts."""


class SetupError(HarnessEvaluatorError):
    """A harness or a task could not be prepared. Trying again at once will not help."""

    def __init__(self, message: object = "") -> None:
        super().__init__(without_logins(str(message)))  # it may quote the address of a private repository or index


class SandboxError(HarnessEvaluatorError):
    """The sandbox itself failed, whatever ran inside it. Worth trying again."""


class StoreError(HarnessEvaluatorError):
    """The database could not be read or written, as on a full disk."""


class JudgeError(HarnessEvaluatorError):
    """A judge gave no usable answer, which says nothing about the work."""


def without_logins(text: str, instead: str = "") -> str:
    """The text without the user and the password or token of each address in it."""
    return re.sub(r"(?<=://)[^/\s]+@", instead and f"{instead}@", text)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The sentence that ends an "unknown name" message: the closest valid name, or else the choices."""
    names = sorted(valid)
    by_case = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(name.lower(), by_case, n=1)
    if close and not (_reverses(name.lower(), close[0]) or _reverses(close[0], name.lower())):
        return f"Did you mean {by_case[close[0]]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"


def _reverses(name: str, other: str) -> bool:
    """Whether `name` is more like `other` once its meaning is reversed, as "disallowed" is like "allowed"."""

    def likeness(text: str) -> float:
        return difflib.SequenceMatcher(None, text, other).ratio()

    swaps = [swap for one, two in _OPPOSITES for swap in ((one, two), (two, one)) if swap[0]]
    reversed_names = (re.sub(rf"(?<![a-z]){old}", new, name, count=1) for old, new in swaps)
    return max(map(likeness, reversed_names)) > likeness(name)
