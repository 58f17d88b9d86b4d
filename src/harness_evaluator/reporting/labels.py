"""Where a chart's labels go, so that none covers anything or reads as the name of another point.

Everything is in the chart's pixels.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

LINE_HEIGHT, CHARACTER_WIDTH = 14.0, 7.6
"""With room for the larger type that a phone gets."""
REACHES = (9, 22, 36, 52, 70, 90)
"""How far from its point a label may begin."""
DIRECTIONS = (40, 140, -40, -140, 0, 180, 90, -90, 60, 120, -60, -120, 18, 162, -18, -162)
"""In degrees, the most readable first. The diagonals keep clear of a point's intervals."""
LEAST_LEAD, AMPLE_LEAD = 5, 14
"""How much nearer to its own point than to any other a label must be, and should be, if no line leads to it."""
SAME_SPOT = 3
"""Points that are no further apart look like one, so their labels share it."""


class Area(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def around(cls, x: float, y: float, across: float, up: float) -> "Area":
        return cls(x - across, y - up, x + across, y + up)

    def nearest(self, x: float, y: float) -> tuple[float, float]:
        return min(max(x, self.left), self.right), min(max(y, self.bottom), self.top)

    def distance(self, x: float, y: float) -> float:
        return math.dist((x, y), self.nearest(x, y))

    def overlaps(self, other: "Area") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.bottom < other.top and other.bottom < self.top

    def holds(self, other: "Area") -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.bottom <= other.bottom and other.top <= self.top


class Place(NamedTuple):
    area: Area
    x: float
    """Where the text is anchored, on the side that `align` names."""
    align: str
    reach: float
    clear: bool = True
    """Its own point is the nearest."""


def place_labels(labels: Sequence[tuple[str, float, float]], taken: Sequence[Area], within: Area) -> list[Place | None]:
    """The nearest free place for each text at its point, or None. Earlier labels choose first.

    A place that is not clear is the last resort, and then lies far enough out to get a line to its point.
    """
    taken, found = list(taken), []
    for text, x, y in labels:
        others = [(across, up) for _, across, up in labels if math.dist((x, y), (across, up)) > SAME_SPOT]
        inside = (place for place in _places(text, x, y) if within.holds(place.area))
        place = _best((place for place in inside if not any(map(place.area.overlaps, taken))), x, y, others)
        taken += [place.area] if place else []
        found.append(place)
    return found


def _best(free: Iterable[Place], x: float, y: float, others: Sequence[tuple[float, float]]) -> Place | None:
    def lead(place: Place) -> float:
        """How much nearer it is to its own point than to any other."""
        return min((place.area.distance(*other) for other in others), default=math.inf) - place.area.distance(x, y)

    beside, with_line = [], []
    for place in free:
        if place.reach > REACHES[0]:
            with_line.append(place)
        elif lead(place) >= AMPLE_LEAD:
            return place
        elif lead(place) >= LEAST_LEAD:
            beside.append(place)
    if clear := max(beside, key=lead, default=None) or next((place for place in with_line if lead(place) > 0), None):
        return clear
    return with_line[0]._replace(clear=False) if with_line else None


def _places(text: str, x: float, y: float) -> Iterator[Place]:
    lines = text.split("\n")
    across, up = max(map(cell_len, lines)) * CHARACTER_WIDTH / 2, len(lines) * LINE_HEIGHT / 2
    for reach in REACHES:
        for angle in map(math.radians, DIRECTIONS):
            dx, dy = round(math.cos(angle), 2), round(math.sin(angle), 2)
            side = (dx > 0) - (dx < 0)
            anchor_x, anchor_y = x + dx * (reach + 3), y + dy * (reach + up)
            area = Area.around(anchor_x + side * across, anchor_y, across, up)
            yield Place(area, anchor_x, {1: "left", 0: "center", -1: "right"}[side], reach)
