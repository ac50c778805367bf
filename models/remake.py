"""Remakes every shipped descriptor, and the table of cards in README.md: `make models`."""

from pathlib import Path
from typing import Any

from skimage import data

import fernery

FOLDER = Path(__file__).parent
CARDS_HEADING = "## Cards\n"

# CC0 or public domain, and inside scikit-image's wheel. README.md credits each.
PHOTOGRAPHS = ["astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket"]

SPECS: dict[str, dict[str, Any]] = {
    "natural-3x3-d8": {"support": 3},
    "natural-5x5-d8": {"support": 5},
    "natural-7x7-d8": {"support": 7},
    "natural-7x7-d10": {"support": 7, "depth": 10},
    "lbp-8-1": {"kind": "lbp", "radius": 1},
    "lbp-8-2": {"kind": "lbp", "radius": 2},
    "lbp-8-1-u2": {"kind": "lbp", "radius": 1, "mapping": "u2"},
    "lbp-8-2-u2": {"kind": "lbp", "radius": 2, "mapping": "u2"},
    "lbp-8-1-riu2": {"kind": "lbp", "radius": 1, "mapping": "riu2"},
    "lbp-16-2-riu2": {"kind": "lbp", "points": 16, "radius": 2, "mapping": "riu2"},
    "lbp-24-3-riu2": {"kind": "lbp", "points": 24, "radius": 3, "mapping": "riu2"},
    "brief-7x7-d8": {"kind": "brief"},
    "lpq-3x3": {"kind": "lpq", "support": 3},
    "lpq-7x7": {"kind": "lpq"},
    "lqp-5x5-256": {"kind": "lqp"},
    "bsif-7x7-d8": {"kind": "bsif"},
}


def main() -> None:
    images = [getattr(data, name)() for name in PHOTOGRAPHS]
    cards = ["| Name | Spec | Learned | Codes | Used | Evenness |", "|---|---|---|--:|--:|--:|"]
    for name, spec in SPECS.items():
        descriptor = fernery.train(images, **spec)
        descriptor.save(FOLDER / f"{name}.json")
        usage = descriptor.info["usage"][0]
        fields = ", ".join(f"{field}={value}" for field, value in spec.items())
        learned = "yes" if "data" in descriptor.info else "no"
        cards.append(
            f"| `{name}` | {fields} | {learned} "
            f"| {usage['codes']} | {usage['used']} | {usage['evenness']:.3f} |"
        )
    readme = FOLDER / "README.md"
    introduction = readme.read_text().partition(CARDS_HEADING)[0]
    readme.write_text("\n".join([introduction + CARDS_HEADING, *cards, ""]))


if __name__ == "__main__":
    main()
