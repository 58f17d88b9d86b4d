"""The few words that a reader new to the field cannot guess. Whatever uses one explains it first."""

import re
from collections.abc import Iterable

from harness_evaluator.reporting.tables import Table
from harness_evaluator.stats import Board

CELL = "A cell is one attempt at one task, by one harness with one model."
COLD = "A cold start's cost is what would have been paid had the provider's prompt cache been empty."
PASS_K = "Of k attempts at a task, pass@k is the chance that any passes, and pass^k the chance that all do."
_EXPLANATIONS = {r"\bcells?\b": CELL, r"\bcold\b": COLD, r"pass[@^]k": PASS_K}


def explain(tables: Iterable[Table] = (), boards: Iterable[Board] = ()) -> list[str]:
    """A sentence for each such word in the tables' headings or the boards' verdicts."""
    columns = [column for table in tables for column in table.columns]
    texts = [column.heading for column in columns] + [note.heading for column in columns for note in column.notes]
    texts += [sentence for board in boards for sentence in (*board.verdict, *board.caveats)]
    text = " ".join(texts).lower()
    return [sentence for term, sentence in _EXPLANATIONS.items() if re.search(term, text)]
