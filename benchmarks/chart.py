"""The chart of the benchmark page, from the page's own tables."""

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

_CHARTED = ("engine", "sift", "http")
_RATIO_AND_GOAL = re.compile(r"^\| ([^|]+) \|.*\*\*([\d.]+)x\*\*.*\| ([\d.]+)x \|$", re.MULTILINE)


def draw(page: str, path: Path) -> None:
    tables = (page.partition(f"<!-- {name} -->")[2].partition("<!--")[0] for name in _CHARTED)
    rows = [row for table in tables for row in _RATIO_AND_GOAL.findall(table)]
    places, ratios = range(len(rows)), [float(ratio) for _, ratio, _ in rows]

    figure = Figure(figsize=(9, 0.33 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    axes.barh(places, ratios, color="#7fb58a", tick_label=[work for work, _, _ in rows])
    goals = [float(goal) for _, _, goal in rows]
    axes.scatter(goals, places, marker="|", s=220, color="#222222", label="goal", zorder=3)
    for place, ratio, goal in zip(places, ratios, goals, strict=True):
        axes.text(max(ratio, goal) * 1.08, place, f"{ratio:g}x", va="center")
    axes.set(xscale="log", xlim=(1, 2.2 * max(ratios)), xlabel="Times as fast as the peer")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)
