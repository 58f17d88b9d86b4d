"""Which arm to use, and whether that is settled. docs/decision-method.md gives the method and its error."""

from harness_evaluator.stats.decision.records import Decision as Decision
from harness_evaluator.stats.decision.run import decisions as decisions, stored_decisions as stored_decisions
from harness_evaluator.stats.decision.track import decide as decide
