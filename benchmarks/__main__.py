"""Fernery beside its peers, as Markdown tables. Run it on an otherwise idle machine.

Each table is the output of one benchmark in a process of its own, since the CPU path and the
thread count are fixed when a process starts.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil
from llvmlite import binding

from benchmarks.chart import draw

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

ONE_THREAD = {"FERNERY_THREADS": "1"}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+bmi2,+popcnt"}

TABLES: dict[str, tuple[str, dict[str, str]]] = {
    "engine": ("engine races", {}),
    "engine-avx2": ("engine races", AVX2),
    "kinds": ("engine kinds", {}),
    "sift": ("sift", ONE_THREAD),
    "http": ("http", {}),
    "kinds-avx2": ("engine kinds", AVX2),
    "sift-avx2": ("sift", ONE_THREAD | AVX2),
    "sizes": ("engine sizes", {}),
    "sizes-avx2": ("engine sizes", AVX2),
    "growth": ("engine growth", {}),
    "formats": ("http_formats", {}),
    "steady": ("http_steady", {}),
}
USUAL = list(TABLES)[:5]


def machine() -> str:
    packages = ("numba", "scikit-image", "opencv-contrib-python-headless", "scikit-learn")
    versions = ", ".join(f"{name.partition('-contrib')[0]} {version(name)}" for name in packages)
    return (
        f"{psutil.cpu_count()} cores of {platform.machine()} ({binding.get_host_cpu_name()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, {versions}."
    )


def measure(name: str) -> str:
    arguments, variables = TABLES[name]
    command = [sys.executable, "-m", *f"benchmarks.{arguments}".split()]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip()


def put_on_page(name: str, text: str) -> None:
    place = re.compile(rf"(<!-- {name} -->).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(place.sub(lambda old: f"{old[1]}\n\n{text}\n\n{old[2]}", PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"all, or some of: {', '.join(TABLES)}")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    options = parser.parse_args()
    names = list(TABLES) if options.tables == ["all"] else options.tables or USUAL
    if unknown := set(names) - set(TABLES):
        parser.error(f"there is no table {min(unknown)!r}")

    print(machine())
    for name in names:
        if name.endswith("avx2") and platform.machine() != "x86_64":
            continue
        print(f"\n## {name}\n\n{(text := measure(name))}", flush=True)
        if options.write:
            put_on_page(name, text)
    if options.write:
        put_on_page("machine", machine())
        draw(PAGE.read_text(), PAGE.with_suffix(".png"))


if __name__ == "__main__":
    main()
