"""Printing. Text from users, agents and models goes through here, and stays text.

This module loads rich, so commands import it when they run.
"""

import logging
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness_evaluator.cli.options import DEFAULT_DB
from harness_evaluator.reporting.text import plain as plain, to_json

PROGRAM = "harness-evaluator"
PIPED_WIDTH = 200


def _console(*, stderr: bool) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = max(made.width, PIPED_WIDTH)
    return made


console = _console(stderr=False)
errors = _console(stderr=True)


def say(text: object = "", style: str = "") -> None:
    console.print(Text(plain(text), style), soft_wrap=True)


def warn(text: object, label: str = "warning", style: str = "yellow") -> None:
    errors.print(Text.assemble((f"{label}: ", style), plain(text)), soft_wrap=True)


def note(text: str) -> None:
    """Progress goes to standard error, so that it stays out of piped output."""
    errors.print(plain(text), style="dim", soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], heading: str | None = None) -> None:
    if heading:
        print_sentences([heading], "bold")
    console.print(table(columns, rows))
    console.print()


def print_sentences(sentences: Iterable[str], style: str = "") -> None:
    """One to a line. A terminal gets them wrapped between words."""
    for sentence in sentences:
        console.print(Text(plain(sentence), style), soft_wrap=not console.is_terminal)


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
    program = Path(sys.argv[0])
    by_path = program.name == PROGRAM and not shutil.which(PROGRAM)
    if by_path and program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    line = (program if by_path else PROGRAM, *words, *(("--db", db) if db != DEFAULT_DB else ()))
    return shlex.join(map(str, line))


def show_logs(verbosity: int) -> None:
    """1 for what the package does, 2 for its tracebacks too."""
    logger = logging.getLogger("harness_evaluator")
    logger.setLevel((logging.WARNING, logging.INFO, logging.DEBUG)[min(verbosity, 2)])
    logger.addHandler(_Log())


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(self.format(record), record.levelname.lower(), "dim")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> Table:
    """A table. A column whose name starts with `>` is aligned right; None is shown as a dash."""
    made = Table(
        title=title and Text(plain(title), "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for name in columns:
        made.add_column(plain(name.lstrip(">")), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else plain("-" if cell is None else cell) for cell in row))
    return made
