"""How much an upload may hold. Each limit is checked before the memory is spent."""

from dataclasses import dataclass

from fernery.errors import TooLargeError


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
