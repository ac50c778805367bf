"""How much an upload or a model may hold. Each limit is checked before the memory is spent."""

import os
from dataclasses import dataclass

from fernery.errors import LimitError, TooLargeError

MAX_MODEL_BYTES = 1 << 30


@dataclass(frozen=True)
class Limits:
    max_pixels: int = 250_000_000
    """Of one image."""
    max_file_bytes: int = 1 << 30
    """Of one file that is read whole: anything but an archive or a stack of patches."""
    max_unpacked_bytes: int = 20 << 30
    """Of one upload."""
    max_files: int = 200_000
    """Of one upload, with the members of its archives."""
    max_items: int = 1_000_000
    """Of one upload, where each page and each patch is an item."""

    def check(self, limit: str, amount: int, subject: str, unit: str) -> None:
        """Refuse an `amount` above the limit of that name."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise too_large(f"{subject} has {amount:,} {unit}", limit, allowed)


def too_large(finding: str, limit: str, allowed: int) -> TooLargeError:
    return TooLargeError(f"{finding}; the limit is {allowed:,} (FERNERY_{limit.upper()}).")


def check_model_bytes(size: int, way_out: str) -> None:
    """Refuse to make a model that could not be imported again. The library heeds the setting too.

    One below the default narrows only what may be imported, so that stored models still load.
    """
    setting = os.environ.get("FERNERY_MAX_MODEL_BYTES", "")
    allowed = max(int(setting) if setting.isdecimal() else 0, MAX_MODEL_BYTES)
    if size > allowed:
        raise LimitError(
            f"The model would take about {size:,} bytes; the limit is {allowed:,} "
            f"(FERNERY_MAX_MODEL_BYTES). {way_out}"
        )
