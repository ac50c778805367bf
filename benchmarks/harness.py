"""Timing one call, and tables of timings beside their peers."""

import timeit
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


def seconds(call: Callable[[], object], budget: float = 0.25) -> float:
    """The best time of a warm call, from repeats that take about `budget` seconds in all."""
    call()
    once = timeit.timeit(call, number=1)
    number = max(1, int(0.002 / once))
    repeat = max(2, int(budget / (once * number)))
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def duration(time: float) -> str:
    unit, size = ("s", 1) if time >= 1 else ("ms", 1e-3) if time >= 1e-3 else ("µs", 1e-6)
    return f"{time / size:.3g} {unit}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


class Race(NamedTuple):
    """Our time and a peer's for the same work."""

    work: str
    ours: float
    peer: float
    floor: float | None = None
    goal: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def cells(self) -> list[str]:
        missed = " (below the floor)" if self.floor and self.ratio < self.floor else ""
        targets = [f"{target:.3g}x" if target else "" for target in (self.floor, self.goal)]
        ratio = f"**{self.ratio:.3g}x**{missed}"
        return [self.work, duration(self.ours), duration(self.peer), ratio, *targets]


def race_table(races: Iterable[Race]) -> str:
    return table(["Work", "Fernery", "Peer", "Ratio", "Floor", "Goal"], map(Race.cells, races))
