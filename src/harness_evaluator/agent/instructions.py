"""A repository's instructions to agents. Harnesses read different files, which would make a comparison unfair."""

import posixpath
from collections.abc import Mapping

from harness_evaluator.config import Instructions
from harness_evaluator.sandbox import Box, Command, File

NAMES = ("AGENTS.md", "CLAUDE.md")
_FIND = f"""
find . \\( -name .git -o -name node_modules -o -name .venv \\) -prune -o \\
    \\( -name {NAMES[0]} -o -name {NAMES[1]} \\) ! -type d \\
    -exec sh -c 'for file; do printf "%s\\0" "$file"; tr -d "\\0" < "$file"; printf "\\0"; done' sh {{}} +
"""


async def read_instructions(box: Box, repository: str) -> dict[str, str]:
    """The text of each such file, by its path in the repository. Links are followed inside the box."""
    fields = (await box.run(Command(["sh", "-c", _FIND], cwd=repository))).stdout.split("\0")
    return {posixpath.normpath(path): text for path, text in zip(fields[::2], fields[1::2], strict=False)}


def rewrite(found: Mapping[str, str], mode: Instructions) -> dict[str, File | None]:
    """The files to write, and for None to delete, before the harness starts."""
    if mode is Instructions.KEEP:
        return {}
    if mode is Instructions.STRIP:
        return dict.fromkeys(found)
    files: dict[str, File | None] = {}
    for folder in {posixpath.dirname(path) for path in found}:
        paths = [posixpath.join(folder, name) for name in NAMES]
        text = _merge([found[path] for path in paths if path in found])
        files |= {path: File(text.encode()) for path in paths if found.get(path) != text}
    return files


def _merge(texts: list[str]) -> str:
    """Each text once, without the line by which one file includes the other."""
    includes = {f"@{prefix}{name}" for name in NAMES for prefix in ("", "./")}
    own = ("".join(line for line in text.splitlines(True) if line.strip() not in includes) for text in texts)
    return "\n".join({text.strip(): text for text in own if text.strip()}.values())
