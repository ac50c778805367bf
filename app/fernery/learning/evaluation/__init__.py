"""Comparing descriptors on the same splits, under the protocols of the two papers."""

from fernery.learning.evaluation.plots import PlotKind, plot
from fernery.learning.evaluation.results import EvaluationResult, summarise
from fernery.learning.evaluation.running import Comparison, Contender, evaluate
from fernery.learning.evaluation.spec import EvaluationSpec

__all__ = [
    "Comparison",
    "Contender",
    "EvaluationResult",
    "EvaluationSpec",
    "PlotKind",
    "evaluate",
    "plot",
    "summarise",
]
