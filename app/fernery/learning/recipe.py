"""The base of every spec: what a kind of descriptor needs, costs and does to be learned."""

from abc import abstractmethod

from pydantic import BaseModel, ConfigDict, Field

from fernery.engine.cells import Size
from fernery.errors import InvalidInputError
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress
from fernery.learning.sampling import too_small


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = Field(0, ge=0, lt=2**63)

    @property
    def needs_data(self) -> bool:
        return False

    @property
    def needs_labels(self) -> bool:
        return False

    @property
    def has_thresholds(self) -> bool:
        """Its codes depend on the scale of an image's levels, and not only on their order."""
        return False

    @property
    def reads_pixels(self) -> bool:
        return True

    @property
    def smallest_image(self) -> Size:
        """The height and width that one patch takes."""
        return 1, 1

    def check(self, examples: Examples | None) -> None:
        """Refuse what can be refused without reading an image."""
        if not self.needs_data:
            return
        if not examples:
            raise InvalidInputError("This spec learns from images: give a dataset.", code="no_data")
        if examples.features and self.reads_pixels:
            raise InvalidInputError(
                "This spec learns from pixels, but the dataset holds local features.",
                code="no_pixels",
            )
        height, width = self.smallest_image
        shapes = None if examples.features else examples.shapes
        if shapes and not any(shape[0] >= height and shape[1] >= width for shape in shapes):
            raise too_small(height, width)
        if self.needs_labels and len(examples.classes) < 2:
            found = f"only {examples.classes[0]!r}" if examples.classes else "no labels"
            raise InvalidInputError(
                f"This spec is supervised and needs labels of two classes or more, but the data "
                f"has {found}. Put each class in a folder, or choose an unsupervised spec.",
                code="labels_required",
            )

    def cost(self, examples: Examples | None) -> float:
        """Rough CPU seconds to learn."""
        return 0.0

    def rough_bins(self, examples: Examples | None) -> int:
        """Of all its members together."""
        return 256

    def part_count(self, examples: Examples | None) -> int:
        """How many parts can be learned apart, in any order and on any machine."""
        return 1

    @abstractmethod
    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        """Some of the members. Its info may hold their `usage`, one entry a member."""
