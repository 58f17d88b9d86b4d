"""Whether a team's own files give a task's fix away. Today's AGENTS.md may describe the fix of an old task."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from harness_evaluator.config import TaskSpec
from harness_evaluator.diffs import LineKind, diff_lines, file_diffs
from harness_evaluator.errors import SetupError
from harness_evaluator.tasks import repositories
from harness_evaluator.tasks.answers import is_own_code, telling_lines
from harness_evaluator.tasks.copies import squeezed
from harness_evaluator.wording import one_line

PROSE = re.compile(r"(\.(md|mdc|mdx|markdown|rst|txt|adoc)|rules)$", re.IGNORECASE)
_CODE_SPAN = re.compile(rb"`([^`\n]{8,300})`")
_OPERATOR = re.compile(r"[-+*/%<>=!&|?]| (and|or|not|if) ")
_WORD = re.compile(rb"\w+")
_DEFINITION = re.compile(rb"\b(?:def|class|function|fn|func(?: \([^()]{0,80}\))?|struct|interface|enum|trait) (\w{8,})")
_OF_SEVERAL_WORDS = re.compile(rb"[a-z0-9]_[a-z]|[a-z][A-Z]")
_LONGEST_QUOTE = 60
_LINES_OF_A_COPY = 3
"""Two programs may share a line or two. In prose, one is enough, if the fix has no more."""


@dataclass(frozen=True, slots=True)
class Spoiler:
    place: str
    quote: str


@dataclass(frozen=True, slots=True)
class TeamText:
    """One of a team's files. The texts are `squeezed`."""

    place: str
    words: frozenset[bytes]
    lines: frozenset[str]
    """With and without the mark of a diff or a quotation."""
    prose: str = ""
    expressions: Mapping[str, bytes] = field(default_factory=dict)
    """Each with its longest word."""

    @classmethod
    def of(cls, place: str, content: bytes) -> Self:
        own = [squeezed(line) for line in content.splitlines()]
        lines = frozenset((*own, *(line.lstrip("+>") for line in own)))
        words = frozenset(_WORD.findall(content))
        if not PROSE.search(place):
            return cls(place, words, lines)
        spans = (span for span in _CODE_SPAN.findall(content) if _OPERATOR.search(span.decode("latin-1")))
        expressions = {squeezed(span): max(_WORD.findall(span), key=len, default=b"") for span in spans}
        return cls(place, words, lines, squeezed(content), expressions)


@dataclass(frozen=True, slots=True)
class _Fix:
    """What a reference adds to one file."""

    lines: Mapping[str, bytes]
    """By their squeezed form."""
    names: frozenset[bytes]
    """Of the functions and types that it defines."""

    def without_known(self, content: bytes) -> "_Fix":
        text = squeezed(content)
        lines = {key: line for key, line in self.lines.items() if key not in text}
        return _Fix(lines, frozenset(name for name in self.names if name not in content))


class TeamTexts:
    """Indexed by word, so that each fix is compared with only a few of a team's files."""

    def __init__(self, texts: Iterable[TeamText]) -> None:
        self._texts = list(texts)
        self._with_word: defaultdict[bytes, list[int]] = defaultdict(list)
        self._with_expression: defaultdict[bytes, list[tuple[str, int]]] = defaultdict(list)
        for index, text in enumerate(self._texts):
            for word in text.words:
                self._with_word[word].append(index)
            for expression, word in text.expressions.items():
                self._with_expression[word].append((expression, index))

    def spoilers_of(self, fix: _Fix) -> Iterator[Spoiler]:
        for name in sorted(fix.names):
            naming = (self._texts[index] for index in self._with_word.get(name, ()))
            yield from (Spoiler(text.place, name.decode()) for text in naming if text.prose)
        quoted = defaultdict(list)
        for key, line in fix.lines.items():
            for index in self._quoting(key, _WORD.findall(line)):
                quoted[index].append(line)
        for index, lines in sorted(quoted.items()):
            text = self._texts[index]
            is_most, is_several = 2 * len(lines) >= len(fix.lines), len(lines) >= _LINES_OF_A_COPY
            if (is_most or is_several) if text.prose else (is_most and is_several):
                yield Spoiler(text.place, one_line(max(lines, key=len).decode(errors="replace"), _LONGEST_QUOTE))

    def _quoting(self, line: str, words: list[bytes]) -> set[int]:
        """Prose often gives only the heart of a line, such as what it returns."""
        with_rarest = min((self._with_word.get(word, []) for word in words), key=len, default=[])
        whole = {index for index in with_rarest if line in self._texts[index].lines or line in self._texts[index].prose}
        parts = (each for word in words for each in self._with_expression.get(word, ()))
        return whole | {index for part, index in parts if len(line) <= 2 * len(part) and part in line}


def find_spoiler(task: TaskSpec, texts: TeamTexts) -> Spoiler | None:
    """What the prompt or the repository already says is no spoiler. Needs neither a sandbox nor the network."""
    suspects = [fix for fix in _fixes(task) if any(texts.spoilers_of(fix))]
    for content in _files_at_the_start(task) if suspects else ():
        suspects = [fix.without_known(content) for fix in suspects]
    return next((spoiler for fix in suspects for spoiler in texts.spoilers_of(fix)), None)


def _fixes(task: TaskSpec) -> Iterator[_Fix]:
    patch = task.solution_patch or ""
    before = [line.text[1:] for line in diff_lines(patch) if line.kind in (LineKind.REMOVED, LineKind.CONTEXT)]
    known = _encoded([*before, task.task_prompt, *(phase.task_prompt for phase in task.phases)])
    for file in file_diffs(patch):
        if is_own_code(file.path):
            lines = telling_lines(_encoded(file.added))
            names = filter(_OF_SEVERAL_WORDS.search, _DEFINITION.findall(b"\n".join(lines)))
            yield _Fix({squeezed(line): line for line in lines}, frozenset(names)).without_known(known)


def _encoded(lines: list[str]) -> bytes:
    return "\n".join(lines).encode(errors="replace")


def _files_at_the_start(task: TaskSpec) -> Iterator[bytes]:
    """None of a repository that is not on this machine, so there every suspect counts."""
    if task.repo_path:
        with suppress(SetupError):  # Its cells will say so.
            tree = repositories.from_path(task, task.repo_path)
            yield from (file.content for file in map(tree.read, tree.tracked) if file)
