"""Comparing descriptors on the same splits, under the protocols of the two papers."""

from fernery.learning.evaluation.plots import PlotKind, plot
from fernery.learning.evaluation.results import EvaluationResult, summarise
from fernery.learning.evaluation.running import (
    Contender,
    check,
    cost,
    evaluate,
    part_count,
    run,
    run_part,
)
from fernery.learning.evaluation.spec import EvaluationSpec

__all__ = [
    "Contender",
    "EvaluationResult",
    "EvaluationSpec",
    "PlotKind",
    "check",
    "cost",
    "evaluate",
    "part_count",
    "plot",
    "run",
    "run_part",
    "summarise",
]
