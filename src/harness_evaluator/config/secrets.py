"""Which values of a harness's `env` are secrets."""

import json
import re
from collections.abc import Iterator

from harness_evaluator.config.run import RunConfig
from harness_evaluator.masking import SHORTEST_SECRET

_SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S)|SECRET|PASS|AUTH(?!OR(_|$))|CREDENTIAL|COOKIE|HEADER|DSN|WEBHOOK|(^|_)(PAT|PWD)$", re.IGNORECASE
)
_ORDINARY_WORD = re.compile(r"KEY(RING|BOARD|WORD|MAP)|BYPASS|PASS_?THROUGH|TOKENI[SZ]ER", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_WORD = re.compile(r"[\w+.~-]+")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_SHORTEST_LINE = 16
_SHORTEST_VALUE = 4


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(_ORDINARY_WORD.sub("", name)) or any(_random_words(_LOGIN.sub("", value))))


def secrets_of(config: RunConfig) -> tuple[str, ...]:
    """Every text to mask: each secret as it is, and as JSON spells it, also inside a tool call's arguments."""
    found = {part for harness in config.harnesses for item in harness.env.items() for part in _parts(*item)}
    for _ in range(2):
        found |= {json.dumps(text, ensure_ascii=escaped)[1:-1] for text in found for escaped in (True, False)}
    return tuple(sorted(found))


def _parts(name: str, value: str) -> Iterator[str]:
    """An agent may print only the part that matters, such as the token after "Bearer"."""
    for login in _LOGIN.findall(value):
        yield from (login, login.partition(":")[2])
    if is_secret(name, value):
        yield value.strip()
        yield from _random_words(value)
        yield from (line for line in value.splitlines() if len(line) >= _SHORTEST_LINE)
        if _SHORTEST_VALUE <= len(value) < SHORTEST_SECRET:  # too short to be masked on its own
            yield f"{name}={value}"


def _random_words(value: str) -> Iterator[str]:
    """Those with a long unbroken run of both letters and digits, which no name or number has."""
    for word in _WORD.findall(value):
        if any(not (run.isalpha() or run.isdigit()) for run in _LONG_RUN.findall(word)):
            yield word
