"""Puts the test settings of a pom.xml or a Gradle script back, and leaves every other byte as the agent wrote it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from harness_evaluator.sandbox import File

MAX_DEPTH = 50

Place = tuple[str, ...]


@dataclass(slots=True)
class FilePart:
    """An element or a statement, by its offsets in the file."""

    name: str
    """Finds it again among its siblings in another version of the file."""
    start: int
    end: int = 0
    inner_end: int | None = None
    """Where one more child would go."""
    children: list["FilePart"] = field(default_factory=list)


def with_settings_of(
    before: File | None, after: File | None, parse: Callable[[bytes], FilePart], is_setting: Callable[[Place], bool]
) -> File | None:
    """Raises `ValueError` if a file cannot be parsed, or if a setting has lost the part that held it."""
    if not after:
        return before if before and _settings(parse(before.content), is_setting) else None
    old, new = before.content if before else b"", after.content
    root = parse(new)
    wanted, found = _settings(parse(old), is_setting) if old else {}, _settings(root, is_setting)
    ends = {place: part.inner_end for place, part in _walk(root, (), is_setting)}
    edits: list[tuple[int, int, bytes]] = []
    for place in {**wanted, **found}:
        texts, parts = [old[part.start : part.end] for part in wanted.get(place, [])], found.get(place, [])
        for part in parts:
            text = texts.pop(0) if texts else b""
            if _squeezed(text) != _squeezed(new[part.start : part.end]):
                edits.append((part.start, part.end, text))
        if texts:
            if (end := ends.get(place[:-1])) is None:
                raise ValueError(f"there is no place for {place[-1]}")
            edits += [(end, end, b"\n" + text + b"\n") for text in texts]
    return File(_edited(new, edits), after.executable) if edits else after


def _walk(part: FilePart, place: Place, is_setting: Callable[[Place], bool]) -> Iterator[tuple[Place, FilePart]]:
    if len(place) > MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    yield place, part
    for child in () if place and is_setting(place) else part.children:
        yield from _walk(child, (*place, child.name), is_setting)


def _settings(root: FilePart, is_setting: Callable[[Place], bool]) -> dict[Place, list[FilePart]]:
    settings = defaultdict(list)
    for place, part in _walk(root, (), is_setting):
        if place and is_setting(place):
            settings[place].append(part)
    return settings


def _squeezed(text: bytes) -> bytes:
    return b"".join(text.split())


def _edited(content: bytes, edits: list[tuple[int, int, bytes]]) -> bytes:
    pieces, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [content[done:start], text]
        done = end
    return b"".join([*pieces, content[done:]])
