"""Why a harness costs what it does, read from the calls that the gateway captured."""

from harness_evaluator.stats.anatomy.cell import (
    PhaseConversation as PhaseConversation,
    cell_anatomy as cell_anatomy,
    cell_conversation as cell_conversation,
    read_cell as read_cell,
)
from harness_evaluator.stats.anatomy.records import (
    ESTIMATE as ESTIMATE,
    Anatomy as Anatomy,
    CacheBreak as CacheBreak,
    Context as Context,
    HarnessAnatomy as HarnessAnatomy,
    PhaseAnatomy as PhaseAnatomy,
    Share as Share,
    SideCalls as SideCalls,
    Source as Source,
    TokenBreakdown as TokenBreakdown,
)
from harness_evaluator.stats.anatomy.run import run_anatomy as run_anatomy

__all__: list[str] = []
