"""What a run's results support: a decision, leaderboards, paired comparisons, the mixed model and token anatomy."""

from harness_evaluator.records import Arm
from harness_evaluator.stats.analysis import Analysis, analyze_results
from harness_evaluator.stats.decision import Decision, decide
from harness_evaluator.stats.power import detectable_gap
from harness_evaluator.stats.ranking import Board, boards, compare, leaderboard
from harness_evaluator.stats.records import Comparison, Entry, Estimate, Ratio
from harness_evaluator.stats.runs import RunComparison, compare_runs

__all__ = [
    "Analysis",
    "Arm",
    "Board",
    "Comparison",
    "Decision",
    "Entry",
    "Estimate",
    "Ratio",
    "RunComparison",
    "analyze_results",
    "boards",
    "compare",
    "compare_runs",
    "decide",
    "detectable_gap",
    "leaderboard",
]
