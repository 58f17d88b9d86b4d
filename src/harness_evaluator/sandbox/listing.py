"""What a volume held when it was filled, to tell later whether files have been lost or cut short.

Containers run this module as a script, so it imports only the standard library.
"""

import json
import os
import stat
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

INTACT, DAMAGED = "intact", "damaged"


def list_folder(
    folder: Path, omit: Container[str] = (), ignored: type[OSError] = PermissionError
) -> Iterator[tuple[str, os.stat_result]]:
    """Each relative path, without entering a link. A folder that gives the `ignored` error is read no further."""
    waiting = [""]
    while waiting:
        parent = waiting.pop()
        with suppress(ignored), os.scandir(folder / parent) as entries:
            for entry in entries:
                if (name := parent + entry.name) not in omit:
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(f"{name}/")
                    yield name, entry.stat(follow_symlinks=False)


def record(folder: Path, listing: Path) -> None:
    sizes = {name: facts.st_size if stat.S_ISREG(facts.st_mode) else 0 for name, facts in list_folder(folder)}
    listing.write_text(json.dumps(sizes))


def matches(folder: Path, listing: Path) -> bool:
    """Files that were added or have grown do not count: under `local`, programs write to their own folders."""
    try:
        sizes: dict[str, int] = json.loads(listing.read_bytes())
        return folder.is_dir() and all(_is_whole(f"{folder}/{name}", size) for name, size in sizes.items())
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        return False


def _is_whole(path: str, size: int) -> bool:
    try:
        return os.lstat(path).st_size >= size
    except FileNotFoundError:
        return "__pycache__" in path.split("/")[-2:]  # Python copes with missing bytecode, but not truncated bytecode


def _main(action: str, *folders: str) -> None:
    pairs = [(Path(folder), Path(f"/listings{folder}.json")) for folder in folders]
    if action == "record":
        for pair in pairs:
            record(*pair)
    sys.stdout.write(INTACT if all(matches(*pair) for pair in pairs) else DAMAGED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
