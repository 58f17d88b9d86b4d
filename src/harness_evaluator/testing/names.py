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
_FILE = re.compile(r"(\S+\.\w+) [|>] ")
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
        # With other separators: without its file or package, without its outer groups, or cut at a quote.
        words = _words(plain)
        yield self._backwards.starting(words[::-1])
        if file := _FILE.match(plain):
            titles = self._backwards.starting(_words(plain[file.end() :])[::-1])
            yield [name for name in titles if f"/{file[1]}" in f"/{name}"]
            yield self._forwards.starting(words)
            yield titles if self._forwards.starting(_words(file[1])) else []  # listed under a neighbour of its file

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._names)

    @cached_property
    def _forwards(self) -> "_WordIndex":
        return _WordIndex((_words(name), name) for name in self._names)

    @cached_property
    def _backwards(self) -> "_WordIndex":
        return _WordIndex((_words(name)[::-1], name) for name in self._names)


class _WordIndex:
    def __init__(self, entries: Iterable[tuple[list[str], str]]) -> None:
        self._names = defaultdict(list)
        for words, name in entries:
            self._names[" ".join((*words, ""))].append(name)
        self._keys = sorted(self._names)

    def starting(self, words: list[str]) -> list[str]:
        keys = _starting(self._keys, " ".join((*words, ""))) if words else ()
        return [name for key in keys for name in self._names[key]]


def _starting(ordered: Sequence[str], start: str) -> list[str]:
    later = (ordered[index] for index in range(bisect_left(ordered, start), len(ordered)))
    return list(takewhile(lambda name: name.startswith(start), later))


def _words(name: str) -> list[str]:
    return re.findall(r"\w+", name)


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
