"""Printing. Text from users, agents and models goes through here, and stays text.

`--help` imports this module, so rich is loaded only when something is printed.
"""

import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from harness_evaluator.cli.options import DEFAULT_DB
from harness_evaluator.installation import PROGRAM, installed_from, runs_under_uvx
from harness_evaluator.reporting.text import plain, to_json

if TYPE_CHECKING:
    from rich.console import Console

PIPED_WIDTH = 200


@cache
def console(*, stderr: bool) -> "Console":
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = max(made.width, PIPED_WIDTH)
    return made


def say(text: object = "", style: str = "", *, label: str = "", label_style: str = "", stderr: bool = False) -> None:
    """One line, however long, so that a path or a command in it can be copied."""
    from rich.text import Text

    console(stderr=stderr).print(Text.assemble((label, label_style), (plain(text), style)), soft_wrap=True)


def warn(text: object, label: str = "warning", style: str = "yellow") -> None:
    say(text, label=f"{label}: ", label_style=style, stderr=True)


def note(text: str) -> None:
    """Progress goes to standard error, so that it stays out of piped output."""
    say(text, "dim", stderr=True)


def print_notices(lines: Iterable[str]) -> None:
    for line in lines:
        warn(line, "notice", "cyan")


def print_sentences(sentences: Iterable[str], style: str = "") -> None:
    """One to a line. A terminal gets them wrapped between words."""
    out = console(stderr=False)
    for sentence in sentences:
        out.print(plain(sentence), style=style, soft_wrap=not out.is_terminal)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], heading: str | None = None, *, gap: bool = True
) -> None:
    """A column whose name starts with `>` is aligned right, and None is a dash. `gap` leaves a blank line below."""
    from rich import box, table, text

    made = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        made.add_column(plain(name.lstrip(">")), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, text.Text) else plain("-" if cell is None else cell) for cell in row))
    if heading:
        print_sentences([heading], "bold")
    console(stderr=False).print(made)
    if gap:
        say()


def print_json(value: object) -> None:
    sys.stdout.write(to_json(value, indent=2) + "\n")


def print_json_array(items: Iterable[object]) -> None:
    """Print a JSON array one item at a time."""
    opening = "["
    for item in items:
        sys.stdout.write(f"{opening}\n{to_json(item)}")
        opening = ","
    sys.stdout.write("[]\n" if opening == "[" else "\n]\n")


def command(*words: object, db: Path = DEFAULT_DB) -> str:
    """A command to suggest, as the user would have to type it here."""
    line = (*_program(), *words, *(("--db", db) if db != DEFAULT_DB else ()))
    return shlex.join(map(str, line))


def _program() -> tuple[str | Path, ...]:
    program = Path(sys.argv[0])
    if program.name != PROGRAM:
        return (PROGRAM,)
    # uvx installs into its cache, and puts that on the PATH of this process alone.
    if runs_under_uvx() and (source := installed_from()):
        return "uvx", "--from", source, PROGRAM
    if shutil.which(PROGRAM):
        return (PROGRAM,)
    return (program.relative_to(Path.cwd()) if program.is_relative_to(Path.cwd()) else program,)
