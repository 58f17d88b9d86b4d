"""A source file as text."""

import re

from harness_evaluator.sandbox import File

MAX_READ_BYTES = 2**20
"""A larger file is taken for generated, and is not read."""


def text_of(file: File | None) -> str:
    if not file or len(file.content) > MAX_READ_BYTES or b"\0" in file.content:
        return ""
    return file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
