"""The frontier of pass rate against cost."""

from collections.abc import Iterable
from typing import NamedTuple


class Offer(NamedTuple):
    pass_rate: float
    cost: float

    def is_on_frontier(self, offers: Iterable["Offer"]) -> bool:
        """It passed something, and no other passed as often for less, or more often for as much."""
        others = (other for other in offers if other != self)
        return bool(self.pass_rate) and not any(rate >= self.pass_rate and cost <= self.cost for rate, cost in others)
