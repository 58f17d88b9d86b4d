"""The order in which commits are tried. Arms differ little on small changes, and most commits are small."""

from collections import deque
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from itertools import cycle

from harness_evaluator.sources.mining.history import Commit

SMALL_LINES = 15
MOST_WAITING = 30
LONGEST_WAIT = timedelta(days=730)
"""So far back it looks for a commit of the size that is due. An older one is less like today's work."""


class Size(StrEnum):
    SEVERAL_FILES = "across several files"
    ONE_FILE = "in one file"
    SMALL = f"of up to {SMALL_LINES} lines"

    @classmethod
    def of(cls, files: int, lines: int) -> "Size":
        return cls.SMALL if lines <= SMALL_LINES else cls.SEVERAL_FILES if files > 1 else cls.ONE_FILE


_TURNS = (Size.SEVERAL_FILES, Size.ONE_FILE, Size.SEVERAL_FILES, Size.SMALL)


def spread(history: Iterator[Commit]) -> Iterator[Commit]:
    """All of the history, with the sizes taking turns. Within a size, the newest is first.

    The order depends on the history alone, so mining with a higher limit goes on where it was.
    """
    waiting: list[Commit] = []
    unsuitable: deque[Commit] = deque()
    for size in cycle(_TURNS):
        while size not in map(_size, waiting) and _may_look_on(waiting) and (commit := next(history, None)):
            (unsuitable if commit.unsuitable else waiting).append(commit)
        if not waiting:
            break
        chosen = next((commit for commit in waiting if _size(commit) is size and _is_near(commit, waiting)), waiting[0])
        waiting.remove(chosen)
        while unsuitable and unsuitable[0].date > chosen.date:
            yield unsuitable.popleft()
        yield chosen
    yield from unsuitable


def _size(commit: Commit) -> Size:
    return Size.of(len(commit.code), commit.size)


def _may_look_on(waiting: list[Commit]) -> bool:
    return not waiting or (len(waiting) < MOST_WAITING and _is_near(waiting[-1], waiting))


def _is_near(commit: Commit, waiting: list[Commit]) -> bool:
    return waiting[0].date - commit.date <= LONGEST_WAIT
