"""What a commit's authors asked for, without their bookkeeping or their account of how they did it."""

import re
from collections.abc import Sequence

from harness_evaluator.source_code.outline import MAX_LINE
from harness_evaluator.source_code.text import text_of, words_of
from harness_evaluator.sources.mining.edits import FileEdit

MAX_MERGED_MESSAGES = 3
MAX_CHARACTERS = 1500
_DISTINCTIVE_LENGTH = 12
"""An expression of the fix that is this long without its spaces is not quoted by chance."""

_NOISE = re.compile(
    r"^(Merge (pull request|(remote-tracking )?branch|tag|commit) |Merged in |See merge request |-{3,}$"
    r"|(?<=\n)[\w-]+-(by|id|on): |\(cherry picked from |(\* )?\[pre-commit\.ci\]|for more information, see https://pre-commit"
    r"|(\* )?(add|update|amend|edit|fix)\w* (\S+ ){0,4}(change ?log|authors|release notes)(\.\w+| entry)?\W*$"
    r"|(\* )?(closes?|fix(es)?|resolves?|refs?):? ([\w/-]*#\d+|https?://\S+)\.?$|[-*] \[[ x]\] ).*\n?",
    re.IGNORECASE | re.MULTILINE,
)
_POINTER = re.compile(r" *\([#!]\d+\)| *https?://\S+/(pull|merge_requests|commit)/\w+\S*|<!--.*?-->", re.DOTALL)
_BLOCK = re.compile(r"(?ms)^```.*?^```|^#+ [^\n]*|(?:^(?!```|#+ )[^\n]+\n?)+")
_HEADING = re.compile(r"#+ .*|\*\*[^*\n]*\*\*:?")
_ABOUT_THE_WORK = re.compile(
    r"\b(fix|solution|changes?|changed|implementation|approach|how|tests?|testing|verif\w+|validation|check\w*)\b",
    re.IGNORECASE,
)
_SQUASHED = re.compile(r"\n\n\* (?=[^\n]*(?:\n\n|\Z))")
_TO_THE_REVIEWER = re.compile(r"\bI\b(?!/)|^```diff|^<details|^Bumps |^Follow-up |^Depends on |\b[Nn]ew tests?\b")
_HOUSEKEEPING = re.compile(
    r"(chore|style|ci|docs?|build|tests?|lint|refactor|revert|bump|(prepare )?release|add (\w+ ){0,2}tests?)\b",
    re.IGNORECASE,
)
_CHORE = re.compile(
    r"\b(lint\w*|typos?|comments?|format\w*|docs?|readme|review|tests?|ci|wip|refactor\w*|clean ?up|chore|style|revert"
    r"|suggestions?|rename\w*|bump)\b|^\W*update \S+\.\w+$",
    re.IGNORECASE,
)
_MEANS = re.compile(
    r"(^|[:*-] )(just |simply )?(use|switch(ed)? to|call|wrap|replace[ds]?|move[ds]?|refactor|rewrite)\b"
    r"|\b(by|via) (\w+ly )?(us|add|call|check|wrapp|replac|pass|mov|switch|sett|remov|convert|stor|track|mak)ing\b"
    r"|\b(the fix|fix is|to fix this|this (pr|commit|change|patch) (adds|uses|replaces|moves|changes))\b",
    re.IGNORECASE | re.MULTILINE,
)
_START_OF_A_LINE = re.compile(r"^\s*(?:return |(?:el)?if |(?:\w+ )?[\w.]+ :?= )|[{:;,\s]+$")
_WHAT_WITH = re.compile(r"\b(?:to|with|using) (\w+)")
_LIKE_CODE = re.compile(r"`([^`\n]+)`|\b(\w*(?:_|[a-z][A-Z])\w*(?:\.\w+)*|\w\w+(?:\.\w\w+)+|\w+(?=\(\)))")
_EMPTY_WORDS = re.compile(
    r"fix(e[sd])?|bugs?|issues?|wip|updates?|minor|small|some|more|misc|stuff|changes?|tests?|add(ed)?|feat|chore"
    r"|the|an?|and|for|in|of|to|it|\d+"
)


class FixDetails:
    """Tells whether a text gives the fix away."""

    def __init__(self, fix: Sequence[FileEdit], tests: Sequence[FileEdit]) -> None:
        in_tests = " ".join(text_of(edit.after) for edit in tests)
        before = " ".join(text_of(edit.before) for edit in fix)
        added = "\n".join(edit.added_code for edit in fix)
        signatures = " ".join(each.signature for edit in fix for each in edit.new.definitions)
        known = _without_spaces(f"{in_tests} {before} {signatures}")
        lines = (_without_spaces(_START_OF_A_LINE.sub("", line[:MAX_LINE])) for line in added.split("\n"))
        telling = (line for line in lines if len(line) >= _DISTINCTIVE_LENGTH and not line.strip("\"'").isalnum())
        self._lines = {line for line in telling if line not in known}
        self._names = words_of(added) - words_of(f"{in_tests} {before}")
        self._called = self._names.intersection(re.findall(r"(\w+)\(", added))
        self._private = {word for word in words_of(added) - words_of(in_tests) if re.match(r"_[^_]", word)}

    def is_quoted_in(self, text: str) -> bool:
        """Signatures do not count, nor do lines that are also in the tests, such as an error's text."""
        said = _without_spaces(text)
        return any(line in said for line in self._lines)

    def is_dictated_by(self, text: str) -> bool:
        """It quotes the fix, names something that only the fix has, or speaks of means and not of ends."""
        named = words_of(" ".join(quoted or bare for quoted, bare in _LIKE_CODE.findall(text)))
        named |= self._called.intersection(_WHAT_WITH.findall(text))
        return self.is_quoted_in(text) or bool(named & (self._names | self._private)) or bool(_MEANS.search(text))


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def request(messages: Sequence[str], fix: FixDetails) -> str:
    """The title, and what the authors said before they came to their work. A merge's commits follow its own message."""
    own, *others = (_POINTER.sub("", _NOISE.sub("", message)).strip() for message in messages)
    own, *squashed = _SQUASHED.split(own)
    others = [message for message in (*squashed, *others) if not _is_aside(message.partition("\n")[0])]
    paragraphs: dict[str, str] = {}
    # Many commits are a diary, in which the later ones undo the earlier.
    for message in (own, *others[: 1 if len(others) > MAX_MERGED_MESSAGES else None]):
        for paragraph in _BLOCK.findall(message):
            paragraph = paragraph.strip()
            has_room = sum(map(len, paragraphs.values())) + len(paragraph) <= MAX_CHARACTERS
            if paragraphs and (_is_account(paragraph) or fix.is_dictated_by(paragraph) or not has_room):
                break
            if not _HEADING.fullmatch(paragraph):  # a merge repeats its title
                paragraphs.setdefault(_essence(paragraph), paragraph[:MAX_CHARACTERS])
        while len(paragraphs) > 1 and [*paragraphs.values()][-1].endswith(":"):  # it led to what was cut
            paragraphs.popitem()
    return "\n\n".join(paragraphs.values())


def _essence(paragraph: str) -> str:
    return re.sub(r"^\w+(\(.*?\))?:|#\d+|\W", "", paragraph.lower())


def _is_aside(subject: str) -> bool:
    return bool(_CHORE.search(subject)) or says_little(subject)


def _is_account(paragraph: str) -> bool:
    """A heading such as "Solution" or "Test plan", or a word to the reviewer."""
    heading = _HEADING.match(paragraph)
    return bool((heading and _ABOUT_THE_WORK.search(heading[0])) or _TO_THE_REVIEWER.search(paragraph))


def is_housekeeping(text: str) -> bool:
    """Its title is about something other than the behaviour that its tests check."""
    return bool(_HOUSEKEEPING.match(text))


def says_little(text: str) -> bool:
    words = re.findall(r"[A-Z]?[^\WA-Z_]+|[A-Z]+", text)
    return sum(not _EMPTY_WORDS.fullmatch(word.lower()) for word in words) < 2
