"""A table as data.

`layouts` builds the tables. Their renderers are the macro `table` in `templates/parts.html`, `rendering.markdown_table`
and `cli.views.tables`. Every string here is raw text, which each renderer escapes for its own medium.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness_evaluator.wording import UNKNOWN

LONG_NAME = 20


@dataclass(frozen=True, slots=True)
class Bar:
    """An estimate and its interval, drawn on a scale from `start` to `end`."""

    value: float
    low: float | None
    high: float | None
    start: float = 0
    end: float = 1


@dataclass(frozen=True, slots=True)
class Value:
    """Text with some styling. Only HTML shows more than `text` and `strong`."""

    text: str
    strong: bool = False
    harness: str = ""
    """The text gets this harness's colour."""
    badge: bool = False
    bar: Bar | None = None
    shade: float | None = None
    """From 0 to 1, in a heat map."""
    cell_id: str | None = None
    """The dashboard links to this cell, or to the cells that match `filters`."""
    filters: Mapping[str, str] | None = None
    anchor: str = ""
    """A place on the page of `cell_id`."""


@dataclass(frozen=True, slots=True)
class Note:
    """A figure that qualifies a column's own, such as its interval.

    It is small print under the figure in HTML, stands in brackets after it in Markdown, and is a column on a terminal.
    """

    heading: str
    texts: Sequence[str]
    pattern: str = "{}"
    """How it reads where it has no heading."""
    tooltip: bool = False
    """HTML shows it only on hover."""
    brief: bool = False
    """`Table.brief` keeps it."""


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    values: Sequence[str | Value]
    notes: Sequence[Note] = ()
    kind: Literal["number", "text", "prose"] = "number"
    """Numbers are aligned right, and prose wraps."""
    hint: str = ""
    harness: str = ""
    """The heading gets this harness's colour."""
    sort: str | None = None
    """The field of `Row` by which the dashboard sorts this column."""

    @property
    def has_bars(self) -> bool:
        return any(isinstance(value, Value) and value.bar for value in self.values)

    @property
    def has_long_names(self) -> bool:
        """In a column of text. A page wraps them, or they would push the figures out of sight."""
        notes = (text for note in self.notes if not note.tooltip for text in note.texts)
        texts = (*(self.value(row).text for row in range(len(self.values))), *notes)
        return self.kind == "text" and any(len(text) > LONG_NAME for text in texts)

    def value(self, row: int) -> Value:
        value = self.values[row]
        return value if isinstance(value, Value) else Value(value)

    def notes_on(self, row: int, tooltip: bool | None = None) -> list[str]:
        """All of the row's notes, or only those that are or are not tooltips. Unknown and zero are left out."""
        return [
            note.pattern.format(note.texts[row])
            for note in self.notes
            if tooltip in (None, note.tooltip) and note.texts[row] not in ("", UNKNOWN, "0")
        ]


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[Column]
    """The first one names the rows."""
    footnotes: Sequence[str] = ()
    """What its marks mean. Pages show these below it, and a terminal has them among its other sentences."""

    @property
    def rows(self) -> range:
        return range(len(self.columns[0].values))

    def without(self, *headings: str) -> "Table":
        return Table([column for column in self.columns if column.heading not in headings])

    def brief(self, headings: Sequence[str]) -> "Table":
        """Those of the named columns that the table has, in the given order, with only their brief notes."""
        chosen = [column for heading in headings for column in self.columns if column.heading == heading]
        return Table([replace(column, notes=[note for note in column.notes if note.brief]) for column in chosen])
