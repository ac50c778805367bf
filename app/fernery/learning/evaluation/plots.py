"""Pictures of an evaluation's result."""

import io
import math
import threading
import warnings
from typing import Any, Literal

import numpy as np

from fernery.errors import InvalidInputError
from fernery.learning.evaluation.results import DescriptorResult, EvaluationResult

PlotKind = Literal["accuracy", "depth", "confusion"]

_SUPERVISION = {"random": "random", "entropy": "unsupervised", "gain": "supervised"}
_COLORS = {"random": "#8a8a8a", "natural": "#2e8b57", "unsupervised": "#1f6fb2"}
_COLORS["supervised"] = "#c8412f"
_NAMED_CLASSES, _COUNTED_CLASSES = 64, 20
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared between threads


def plot(result: EvaluationResult, kind: PlotKind = "accuracy", descriptor: int = 0) -> bytes:
    """A PNG. `descriptor` says whose confusion matrix."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not 0 <= descriptor < len(result.descriptors):
        raise InvalidInputError(
            f"No descriptor {descriptor}: they run from 0 to {len(result.descriptors) - 1}."
        )
    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    picture = io.BytesIO()
    with _drawing, rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # labels may be in any script
        figure = Figure(layout="constrained", dpi=110)
        if kind == "confusion":
            _confusion(figure, result.classes, result.descriptors[descriptor])
        else:
            (_by_depth if kind == "depth" else _accuracies)(figure, result.descriptors)
        figure.savefig(picture, format="png")
    return picture.getvalue()


def _short(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def _percents(entries: list[DescriptorResult]) -> Any:
    """Rows of the mean, deviation, minimum and maximum."""
    return 100 * np.array([list(entry.accuracy.model_dump().values()) for entry in entries]).T


def _accuracies(figure: Any, entries: list[DescriptorResult]) -> None:
    figure.set_size_inches(8, 1.2 + 0.32 * len(entries))
    axes, places, color = figure.subplots(), np.arange(len(entries)), _COLORS["unsupervised"]
    mean, std, low, high = _percents(entries)
    axes.hlines(places, low, high, color, linewidth=1)
    axes.hlines(places, mean - std, mean + std, color, linewidth=8, alpha=0.4)
    axes.plot(mean, places, "o", color=color)
    axes.set_yticks(places, [_short(entry.name, 56) for entry in entries])
    axes.secondary_yaxis("right").set_yticks(places, [f"{value:.1f}" for value in mean])
    axes.set(ylim=(len(entries) - 0.4, -0.6), xlabel="accuracy (%): mean, deviation, range")
    axes.grid(axis="x", alpha=0.3)


def _place(entry: DescriptorResult) -> tuple[str, str]:
    """The panel and the line of an entry. Classic descriptors go by their kind."""
    spec = entry.spec if isinstance(entry.spec, dict) else {}
    if spec.get("kind") != "patch":
        words = spec.get("kind", entry.name), spec.get("mapping"), spec.get("method")
        return "other descriptors", _short(" ".join(str(w) for w in words if w and w != "none"), 24)
    support = spec.get("support")
    shape = f"{support}x{support}" if isinstance(support, int) else _short(str(support), 16)
    supervision = _SUPERVISION.get(str(spec.get("objective")), "unsupervised")
    if supervision == "unsupervised" and not entry.relearned and entry.name.startswith("natural"):
        supervision = "natural"
    return f"{spec.get('tests')} tests, {shape} {spec.get('structure')}", supervision


def _depth(entry: DescriptorResult) -> float:
    """Or, for a descriptor that has none, the depth of a tree with as many codes."""
    spec = entry.spec if isinstance(entry.spec, dict) else {}
    if isinstance(depth := spec.get("depth", spec.get("points")), int):
        return depth
    codes = spec.get("words", spec.get("leaves"))
    return math.log2(codes if isinstance(codes, int) and codes > 0 else entry.length)


def _by_depth(figure: Any, entries: list[DescriptorResult]) -> None:
    """As the first paper's figures: a panel for each support, a colour for each supervision."""
    from matplotlib.ticker import MaxNLocator

    panels: dict[str, dict[str, list[DescriptorResult]]] = {}
    for entry in sorted(entries, key=_depth):
        title, label = _place(entry)
        panels.setdefault(title, {}).setdefault(label, []).append(entry)
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure.set_size_inches(1.5 + 3.6 * columns, 0.4 + 3.1 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (title, lines) in zip(grid, sorted(panels.items()), strict=False):
        for number, (label, line) in enumerate(sorted(lines.items())):
            depths = np.array([*map(_depth, line)]) + 0.08 * (number - (len(lines) - 1) / 2)
            mean, std, low, high = _percents(line)
            color = _COLORS.get(label, f"C{(number + 4) % 10}")
            axes.vlines(depths, low, high, color, linewidth=0.8)
            axes.vlines(depths, mean - std, mean + std, color, linewidth=5, alpha=0.4)
            axes.plot(depths, mean, "o-", color=color, markersize=4, linewidth=1, label=label)
        axes.set(title=title, xlabel="depth (bits)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False, fontsize="small")
        axes.grid(alpha=0.3)
    for axes in grid[::columns]:
        axes.set_ylabel("accuracy (%)")
    for axes in grid[len(panels) :]:
        axes.remove()


def _confusion(figure: Any, classes: list[str], entry: DescriptorResult) -> None:
    counts = np.array(entry.confusion)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4 + 0.25 * len(classes), 12)
    figure.set_size_inches(side + 1, side)
    axes = figure.subplots()
    # Colouring before shrinking would take 32 bytes for each of a million cells.
    picture = axes.imshow(shares, "Blues", vmin=0, vmax=100, interpolation_stage="data")
    figure.colorbar(picture, label="% of the true class")
    axes.set(title=_short(entry.name, 48), xlabel="predicted", ylabel="true")
    if len(classes) <= _NAMED_CLASSES:
        names = [_short(name, 20) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize="small")
        axes.set_yticks(range(len(names)), names, fontsize="small")
    if len(classes) <= _COUNTED_CLASSES:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 55 else "black"
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=color, size=8
            )
