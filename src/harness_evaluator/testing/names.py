"""Finding the tests that a name stands for. Data sets cut names short, and mix them with whatever else a log held."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from harness_evaluator.testing.console import without_colour
from harness_evaluator.testing.runners import reported_names, separators

_EMBEDDED_NAME = re.compile(r"\b\w+ \([\w.]+\)|(?<!\S)[^\s:]+::[^\s\[]+(?:\[.*\]|\[\S*)?")
_LIKE_A_NAME = re.compile(r"::| > | \| |\b\w+ \([\w.]+\)|^\S*test\S*$", re.IGNORECASE)
_START_OF_PARAMETERS = re.compile(r"\[| > |::\w+/")
_NUMBER = re.compile(r"[0-9a-f]{8,}|(?:0x|\d)[0-9a-f]*")


class ReportedNames:
    """The names of the tests in one run."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def matching(self, listed: str) -> Sequence[str]:
        """The tests of the closest reading of `listed` that fits any."""
        return [listed] if listed in self._names else next(filter(None, self._readings(listed)), [])

    def _readings(self, listed: str) -> Iterator[Sequence[str]]:
        plain = without_colour(listed).strip()
        for text in dict.fromkeys((plain, *_EMBEDDED_NAME.findall(plain))):
            for name in (text, *reported_names(text)):
                yield [name] if name in self._names else []
                # A file, a class, or a function with parameters.
                yield [found for separator in separators() for found in _starting(self._sorted, name + separator)]
                # Cut at a space, or in the middle of its parameters.
                yield _starting(self._sorted, f"{name} ")
                yield _starting(self._sorted, name) if name.count("[") > name.count("]") else []
        # Without its file or package, or with other separators.
        if ending := _words_backwards(plain):
            yield [name for key in _starting(self._sorted_endings, ending) for name in self._by_ending[key]]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._names)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self._names:
            found[_words_backwards(name)].append(name)
        return found

    @cached_property
    def _sorted_endings(self) -> list[str]:
        return sorted(self._by_ending)


def _starting(ordered: Sequence[str], start: str) -> list[str]:
    later = (ordered[index] for index in range(bisect_left(ordered, start), len(ordered)))
    return list(takewhile(lambda name: name.startswith(start), later))


def _words_backwards(name: str) -> str:
    return "".join(f"{word} " for word in reversed(re.findall(r"\w+", name)))


def looks_like_a_name(listed: str) -> bool:
    return bool(_LIKE_A_NAME.search(listed))


def renames(reported: Collection[str], wanted: Iterable[str]) -> dict[str, str]:
    """Pairs each wanted name that is missing with a reported one whose parameters differ from it only in numbers.

    A parameter may hold the time or a memory address, which is new in each run.
    """
    wanted = dict.fromkeys(wanted)
    missing = defaultdict(list)
    for name in reversed(wanted):
        if name not in reported and name.count("[") <= name.count("]"):
            missing[_shape(name)].append(name)
    others = (name for name in reported if missing and name not in wanted)
    return {name: missing[_shape(name)].pop() for name in others if missing.get(_shape(name))}


def _shape(name: str) -> str:
    end = found.end() if (found := _START_OF_PARAMETERS.search(name)) else len(name)
    return name[:end] + _NUMBER.sub("0", name[end:])
