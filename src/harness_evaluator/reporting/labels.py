"""Where a chart's labels go, so that none covers a point or another label. Everything is in the chart's pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

LINE_HEIGHT, CHARACTER_WIDTH = 14.0, 7.6
"""With room for the larger type that a phone gets."""
REACHES = (9, 22, 36, 52, 70, 90)
"""How far from its point a label may begin."""
DIRECTIONS = (40, 140, -40, -140, 0, 180, 90, -90, 60, 120, -60, -120, 18, 162, -18, -162)
"""In degrees, the most readable first. The diagonals keep clear of a point's intervals."""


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


def place_labels(labels: Sequence[tuple[str, float, float]], taken: Sequence[Area], within: Area) -> list[Place | None]:
    """The nearest free place for each text at its point, or None. Earlier labels choose first."""
    taken, found = list(taken), []
    for text, x, y in labels:
        inside = (place for place in _places(text, x, y) if within.holds(place.area))
        place = next((place for place in inside if not any(map(place.area.overlaps, taken))), None)
        taken += [place.area] if place else []
        found.append(place)
    return found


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
