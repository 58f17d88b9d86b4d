"""The terminal's renderer for the tables that `reporting.layouts` builds."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from harness_evaluator.cli import output
from harness_evaluator.reporting.tables import Column, Table
from harness_evaluator.reporting.text import plain
from harness_evaluator.wording import UNKNOWN

GUTTER = 2
SHORT_HEADING = 7
"""A heading of up to this many characters stays on one line."""
PROSE_WIDTH = 24
"""The least room for a column that wraps."""


def print_flat(table: Table, title: str | None = None, *, split: bool = True) -> None:
    """Each note is a column. With `split`, columns that do not fit go on in another table below."""
    for columns in _fitting(table) if split else [table.columns]:
        flat = [part for column in columns for part in _with_notes(column)]
        headings = [(">" if column.kind == "number" else "") + _heading(column) for column in flat]
        output.print_table(headings, ([_text(column, row) for column in flat] for row in table.rows), title)
        title = None


def print_stacked(table: Table, title: str, heading: str) -> None:
    """A line for each known value, with its notes. The columns must all have the same notes."""
    names, *columns = table.columns
    lines = []
    for row in table.rows:
        name = _text(names, row)
        for column in columns:
            if (value := column.value(row)).text != UNKNOWN:
                texts = (column.heading, value.text, *(note.texts[row] for note in column.notes))
                lines.append([name, *(Text(plain(text), "bold" if value.strong else "") for text in texts)])
                name = Text()
    notes = [f">{note.heading}" for note in columns[0].notes]
    output.print_table([names.heading, "Measure", f">{heading}", *notes], lines, title)


def _fitting(table: Table) -> Iterator[Sequence[Column]]:
    """Groups of columns that each fit the terminal, and start with the column that names the rows."""
    names, *others = table.columns
    group = [names]
    for column in others:
        if len(group) > 1 and sum(map(_width, [*group, column])) - GUTTER > output.console(stderr=False).width:
            yield group
            group = [names]
        group.append(column)
    yield group


def _with_notes(column: Column) -> list[Column]:
    return [column, *(Column(note.heading, note.texts, kind=column.kind) for note in column.notes)]


def _width(column: Column) -> int:
    """Of the column and its notes."""
    widths = [max(_widest_value(part), *map(cell_len, _heading(part).split("\n"))) for part in _with_notes(column)]
    if column.kind == "prose":
        widths[0] = min(widths[0], PROSE_WIDTH)
    return sum(widths) + GUTTER * len(widths)


def _widest_value(column: Column) -> int:
    return max((_text(column, row).cell_len for row in range(len(column.values))), default=0)


def _heading(column: Column) -> str:
    """A heading that is wider than its values is broken at the space nearest to its middle."""
    heading = column.heading
    spaces = [index for index, character in enumerate(heading) if character == " "]
    if not spaces or len(heading) <= max(SHORT_HEADING, _widest_value(column)):
        return heading
    middle = min(spaces, key=lambda index: abs(2 * index + 1 - len(heading)))
    return f"{heading[:middle]}\n{heading[middle + 1 :]}"


def _text(column: Column, row: int) -> Text:
    value = column.value(row)
    return Text(plain(value.text), "bold" if value.strong else "")
