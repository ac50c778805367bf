"""What a descriptor learned from, as hashes in its file, so that it is never scored on that."""

from typing import Annotated, Self

import numpy as np
import xxhash
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fernery.images.copies import SIGNATURE, may_hold_copies
from fernery.learning.examples import Examples

MOST_IMAGES = 20_000

_HASH_BYTES = 6
_SIGNED_IMAGES = 32


class Seen(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )

    hashes: Annotated[bytes, Field(description="Of each image, and of each class's groups.")]
    signatures: Annotated[bytes, Field(description="Of some images, to know copies of them by.")]

    @model_validator(mode="after")
    def _whole_entries(self) -> Self:
        if len(self.hashes) % _HASH_BYTES or len(self.signatures) % SIGNATURE.itemsize:
            raise ValueError("it is cut off")
        return self

    @classmethod
    def of(cls, examples: Examples) -> Self:
        some = examples.subset(np.argsort(examples.keys)[:_SIGNED_IMAGES])
        signatures = some.signatures[some.signatures["hash"] != 0]
        return cls(hashes=b"".join(sorted(_hashes(examples))), signatures=signatures.tobytes())

    @classmethod
    def of_keys(cls, keys: list[str]) -> Self:
        return cls(hashes=b"".join(map(_short, keys)), signatures=b"")

    def shares_images_with(self, examples: Examples) -> bool:
        """Or their groups. This reads no image if the keys are known."""
        starts = range(0, len(self.hashes), _HASH_BYTES)
        return not _hashes(examples).isdisjoint(self.hashes[i : i + _HASH_BYTES] for i in starts)

    def shares_copies_with(self, examples: Examples) -> bool:
        ours = np.frombuffer(self.signatures, SIGNATURE)
        return len(ours) > 0 and may_hold_copies(ours, examples.signatures)


def _hashes(examples: Examples) -> set[bytes]:
    pairs = set(zip(examples.labels or (), examples.groups or (), strict=False))
    groups = [
        xxhash.xxh3_128_hexdigest(ascii(pair).encode()) for pair in pairs if pair[1] is not None
    ]
    return set(map(_short, [*examples.keys, *groups]))


def _short(key: str) -> bytes:
    return bytes.fromhex(key[: 2 * _HASH_BYTES])
