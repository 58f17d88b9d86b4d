"""Reading the text and JSON files that users write, within bounds, and writing files for their owner alone."""

import json
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from harness_evaluator.config.base import in_home
from harness_evaluator.errors import InputError

MAX_BYTES = 32 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        with in_home(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: the file is larger than {MAX_BYTES // 2**20} MB. Split it.")
    return content


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise not_text(path) from None


def read_json(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {_describe(error)}") from None
    except UnicodeDecodeError:
        raise not_text(path) from None
    except RecursionError:
        raise InputError(f"{path}: is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def not_text(path: Path) -> InputError:
    return InputError(f"{path}: holds bytes that are not UTF-8 text. Save it as UTF-8.")


def _describe(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "the file is empty. Check the path."
    rest = error.doc[error.pos : error.pos + 30].partition("\n")[0]
    found = repr(rest) if rest else "the end of the line"
    hint = "JSON has double quotes, no comments, no code fence and no comma after a last entry."
    return f"line {error.lineno}: not valid JSON: {error.msg}, found {found}. {hint}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"the key {key!r} is given twice. Keep one.")
    return dict(pairs)


def write_json(path: Path, value: object) -> None:
    with replacing(in_home(path).resolve()) as draft:
        draft.write_text(json.dumps(value, indent=2) + "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty draft, which takes the file's place only if the block ends well. Only its owner can read it."""
    make_folder(path.parent)
    descriptor, name = tempfile.mkstemp(".part", ".", path.parent)
    os.close(descriptor)
    draft = Path(name)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def appending(path: Path) -> BinaryIO:
    """Open a log. If it is new, only its owner can read it."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def make_folder(path: Path, *, exist_ok: bool = True) -> None:
    """Make it and its missing parents, for their owner alone. A folder that is there already keeps its mode."""
    try:
        path.mkdir(0o700, exist_ok=exist_ok)
    except FileNotFoundError:
        if path.parent == path:
            raise
        make_folder(path.parent)  # `parents=True` would give them the default mode.
        path.mkdir(0o700, exist_ok=exist_ok)


def make_private(folder: Path) -> None:
    """Take every right of other users from all that is in a folder of ours. It follows no link."""
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            if not stat.S_ISLNK(mode := path.lstat().st_mode):
                path.chmod(mode & 0o700)
