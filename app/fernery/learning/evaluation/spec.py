"""What a user can ask of an evaluation."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from fernery.learning.classify.spec import METHOD_SPELLING, Method, PoolingOptions
from fernery.learning.evaluation.protocols import DrawnTests, Protocol
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.training import Spec


def _name_or_spec(entry: Any) -> str:
    return "name" if isinstance(entry, str) else "spec"


_Entry = Annotated[
    Annotated[str, Tag("name")] | Annotated[Spec, Tag("spec")], Discriminator(_name_or_spec)
]


class EvaluationSpec(PoolingOptions):
    descriptors: list[_Entry] = Field(
        [PatchSpec()], min_length=1, max_length=256, description="Names or specs."
    )
    method: Annotated[Method, METHOD_SPELLING] | None = Field(
        None, description="As in the first paper: nn-l1, or svm under the drawn protocol."
    )
    protocol: Protocol | None = Field(
        None, description="given if there is a test set or a split, and otherwise kfold."
    )
    repeats: int = Field(1, ge=1, le=1000)
    background: str | None = Field(
        None, description="A class that each other class is told from, on its own."
    )
    align: bool | None = Field(
        None, description="Align faces by their eyes to 64x64. By default, if all have eyes."
    )
    seed: int = Field(0, ge=0, lt=2**63)

    @property
    def names(self) -> list[str]:
        """The descriptors that the caller must look up."""
        return [entry for entry in self.descriptors if isinstance(entry, str)]

    @property
    def chosen_method(self) -> Method:
        return self.method or ("svm" if isinstance(self.protocol, DrawnTests) else "nn-l1")
