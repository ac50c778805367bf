"""How evenly a member's codes are used."""

from typing import Any

import numpy as np

from fernery.engine.arrays import Array


def code_usage(counts: Array, bins: int) -> dict[str, Any]:
    """From how often each code occurred. `evenness` is 1 where all occur equally often."""
    shares = counts[counts > 0] / max(counts.sum(), 1)
    bits = float((shares * np.log2(1 / shares)).sum())
    return {
        "codes": bins,
        "used": len(shares),
        "entropy_bits": round(bits, 3),
        "evenness": round(bits / float(np.log2(max(bins, 2))), 4),
        "largest_share": round(float(shares.max(initial=0)), 4),
    }
