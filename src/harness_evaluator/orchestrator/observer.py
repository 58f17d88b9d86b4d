"""How a run tells its caller what is going on."""

from dataclasses import dataclass

from harness_evaluator.records import Cell, Row


@dataclass(frozen=True, slots=True)
class Summary:
    """Where the cells of a plan stand."""

    results: int
    killed: int
    unfinished: int
    skipped: int
    spend_usd: float
    """By the whole run, over all its attempts."""
    spend_partial: bool = False
    """Some call has no price, so the spend is a lower bound."""
    held_usd: float = 0.0
    """The part of the spend that is held for calls which may have been billed."""
    not_needed: int = 0
    """Cells with no result that the run can do without, as their arm is beaten or their track is settled."""

    @property
    def complete(self) -> bool:
        return not (self.killed or self.unfinished)


class Observer:
    """Hears of a run's progress, and does nothing. Override what you need."""

    def began(self, summary: Summary) -> None:
        """The work starts. Every cell that is killed or unfinished is about to be tried."""

    def note(self, text: str) -> None:
        """A step that takes time or was chosen for the user, such as an installation."""

    def warn(self, text: str) -> None: ...

    def spent(self, usd: float) -> None:
        """The run's spend so far: about once a second, and before `cell_ended`."""

    def held(self, usd: float) -> None:
        """The part of that spend which is held for calls that may have been billed, whenever it grows."""

    def spared(self, cells: int) -> None:
        """A look has been taken, and so many of the run's cells will not be begun."""

    def cell_began(self, cell: Cell) -> None: ...

    def cell_postponed(self, cell: Cell) -> None:
        """An outage has ended its attempt. It begins again when the provider is back."""

    def cell_ended(self, row: Row) -> None:
        """With a result or without. It is not tried again until the run is resumed."""
