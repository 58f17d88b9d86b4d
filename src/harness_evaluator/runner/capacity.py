"""Whether a cell has somewhere to run."""

from collections.abc import Callable, Hashable, Iterable

from harness_evaluator.records import Cell


class Capacity:
    """This one is a single machine's, which always has room: only `parallel_runs` holds its cells back."""

    def size_of(self, cell: Cell) -> Hashable:
        """Room that was granted for one cell serves any other of the same size."""
        return None

    def fits(self, cell: Cell) -> bool:
        """Whether some machine is large enough for the cell, however busy that machine is."""
        return True

    def ask_for(self, cells: Iterable[Cell], on_grant: Callable[[], None]) -> None:
        """From now on, ask for room for these cells only. Room that a cell has taken stays with that cell."""

    def has_room(self, cell: Cell) -> bool:
        return True

    def take(self, cell: Cell) -> None:
        """Give the cell the room that `has_room` has just found."""

    def holds(self, cell: Cell) -> bool:
        """Whether the cell has taken room, on a machine that is still there."""
        return True

    def release(self, cell: Cell) -> None:
        """Give back the cell's room, if it has any."""
