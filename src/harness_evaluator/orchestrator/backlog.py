"""The cells that wait for their turn."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import islice

from harness_evaluator.orchestrator.resume import Block, block_of
from harness_evaluator.records import Attempt, Cell, Row

Models = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Waiting:
    place: int
    cell: Cell
    models: Models
    """Those that it has yet to call."""
    attempt: Attempt | None = None
    row: Row | None = None
    """Of its last attempt in this process."""
    retries: int = 0
    outages: int = 0
    answers_seen: int | None = None
    """How many calls its models had answered when it last failed, or else when it first began."""


class Backlog:
    """The cells that have yet to start, and those that an outage or a lost node has sent back."""

    def __init__(
        self,
        cells: Sequence[Cell],
        begun: set[Block],
        models_of: Callable[[Cell], Models],
        size_of: Callable[[Cell], Hashable],
    ) -> None:
        self._cells = sorted(cells, key=lambda cell: block_of(cell) not in begun)
        self._models_of, self._size_of = models_of, size_of
        # A queue for each set of models and size, so that cells which cannot start are passed over in a single step.
        self._queues: defaultdict[tuple[Models, Hashable], deque[int]] = defaultdict(deque)
        self._sent_back: list[Waiting] = []
        self._taken: set[int] = set()
        self._sizes: Counter[Block] = Counter()
        self._ranks: dict[Block, int] = {}
        self.owed = 0
        """How many waiting cells belong to a task that this process has begun."""

    def admit(self, is_due: Callable[[Cell], bool]) -> None:
        """From now on, only these cells wait."""
        self._queues.clear()
        self._sent_back = [waiting for waiting in self._sent_back if is_due(waiting.cell)]
        self._sizes = Counter(block_of(waiting.cell) for waiting in self._sent_back)
        for place, cell in enumerate(self._cells):
            if place not in self._taken and is_due(cell):
                self._queues[self._models_of(cell), self._size_of(cell)].append(place)
                self._sizes[block_of(cell)] += 1
        self.owed = sum(size for block, size in self._sizes.items() if block in self._ranks)

    def not_begun(self, cell_ids: set[str]) -> int:
        return sum(cell.id in cell_ids for place, cell in enumerate(self._cells) if place not in self._taken)

    def __bool__(self) -> bool:
        return bool(self._sent_back) or any(self._queues.values())

    def candidates(self, is_down: Callable[[Models], bool]) -> list[Waiting]:
        """In the order in which they should start."""

        def precedence(waiting: Waiting) -> tuple[bool, int]:
            # A cell that keeps failing makes way, as it may be the only one whose requests the provider cannot take.
            keeps_failing = waiting.outages > 0 and waiting.outages >= 2 * len(self._sent_back)
            return keeps_failing and is_down(waiting.models), waiting.place

        firsts = ((queue[0], models) for (models, _), queue in self._queues.items() if queue)
        heads = (Waiting(place, self._cells[place], models) for place, models in firsts)
        return sorted([*self._sent_back, *heads], key=precedence)

    def upcoming(self, candidates: Sequence[Waiting], most: int) -> list[Cell]:
        """The first few of these candidates and of the cells that queue behind them."""
        lines = ([each.place] if each.place in self._taken else self._queue_of(each) for each in candidates)
        return [self._cells[place] for place in islice(heapq.merge(*lines), most)]

    def would_begin(self, waiting: Waiting) -> int:
        """How many cells its task would commit the run to. 0 if the task has been begun."""
        block = block_of(waiting.cell)
        return 0 if block in self._ranks else self._sizes[block]

    def take(self, waiting: Waiting) -> int:
        """Gives the rank of its task."""
        self.owed += self.would_begin(waiting) - 1
        if waiting in self._sent_back:
            self._sent_back.remove(waiting)
        else:
            self._taken.add(self._queue_of(waiting).popleft())
        return self._ranks.setdefault(block_of(waiting.cell), len(self._ranks))

    def send_back(self, waiting: Waiting) -> None:
        waiting.outages += 1
        self.owed += 1
        self._sent_back.append(waiting)

    def _queue_of(self, waiting: Waiting) -> deque[int]:
        return self._queues[waiting.models, self._size_of(waiting.cell)]
