"""What every kind of member offers, so that pooling and all that follows are written once."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from fernery.engine.arrays import Array
from fernery.engine.cells import Cells, CodeMap, Lattice, Size

Border = Literal["valid", "reflect", "edge", "wrap"]


class CodeTile(NamedTuple):
    """The same part of every member's code map, from position (top, left) of a lattice."""

    codes: Array
    """(members, rows, columns)."""
    top: int
    left: int
    lattice: Lattice


class Coder(Protocol):
    """Encodes several members that share the work of preparing an image.

    Images have passed `as_image`. A coder is used from many threads at once.
    """

    def positions(self, image_shape: Size) -> int:
        """No fewer than the positions in a member's code map."""

    def codes(self, image: Array, member: int, border: Border) -> Array:
        """The 2-D code map of one member, counted within this coder."""

    def code_maps(self, image: Array, border: Border) -> Sequence[tuple[int, CodeMap]]:
        """Every map with its member. A member has several if it looks at several lattices."""

    def code_tiles(self, image: Array, border: Border) -> Iterator[CodeTile]:
        """All of `code_maps`, a part at a time."""

    def count(self, image: Array, border: Border, cells: Cells) -> Array:
        """uint32 counts of shape (members, cells, bins)."""


class Member(Protocol):
    """One way from a position in an image to a code."""

    @property
    def bins(self) -> int:
        """Every code is below this."""

    @property
    def color(self) -> bool: ...

    @property
    def source(self) -> Hashable:
        """Members of one class with equal `source` and `bins` share a coder."""

    @classmethod
    def coder(cls, members: Sequence[Any]) -> Coder: ...
