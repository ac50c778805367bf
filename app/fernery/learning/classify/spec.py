"""What a user can ask of a classifier. Whatever is left out is chosen for them."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fernery.engine.cells import Norm
from fernery.engine.members import Border
from fernery.learning.pooling import Pooling, Pyramid, RowsByColumns, pooling_of

Method = Literal["nn-l1", "nn-chi2", "svm", "lda", "ridge"]


def spelled(others: Mapping[str, str]) -> Callable[[Any], Any]:
    """A validator that takes a name in any case and punctuation, or one of its `others`."""

    def letters(name: str) -> str:
        return re.sub("[^a-z0-9]", "", name.lower())

    names = {letters(s): name for name, more in others.items() for s in (name, *more.split())}
    return lambda name: names.get(letters(name), name) if isinstance(name, str) else name


METHOD_SPELLING = BeforeValidator(
    spelled(
        {
            "auto": "",
            "nn-l1": "nn 1nn knn l1 nearest nearest-neighbor nearest-neighbour",
            "nn-chi2": "chi2 chi-square chi-squared nn-chi-square",
            "svm": "linear-svm svc",
            "lda": "shrinkage-lda",
            "ridge": "linear",
        }
    )
)


class PoolingOptions(BaseModel):
    """The fields of a Pooling, each of which may be left open."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    grid: RowsByColumns | None = None
    pyramid: Pyramid | None = None
    cell: RowsByColumns | None = None
    norm: Norm | None = Field(None, description="l1 for nearest neighbours, otherwise hellinger.")
    border: Border | None = None

    @model_validator(mode="before")
    @classmethod
    def _unnest(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("pooling"), dict):
            return fields["pooling"] | {k: v for k, v in fields.items() if k != "pooling"}
        return fields

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        self.pooling_for("ridge")
        return self

    @property
    def pooling_given(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in Pooling.model_fields}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def cells_given(self) -> bool:
        return any((self.grid, self.pyramid, self.cell))

    def pooling_for(self, method: Method, grid: tuple[int, int] = (1, 1)) -> Pooling:
        """With the norm that suits `method`, and `grid`, unless the user said otherwise."""
        defaults: dict[str, Any] = {"norm": "l1" if method.startswith("nn") else "hellinger"}
        defaults |= {} if self.cells_given else {"grid": grid}
        return pooling_of(**defaults | self.pooling_given)


class ClassifierSpec(PoolingOptions):
    method: Annotated[Literal["auto", Method], METHOD_SPELLING] = Field(
        "auto", description="auto is ridge, with all that is left open chosen by cross-validation."
    )
    reject_below: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Give no label to an image of lower familiarity. 0.5 is the edge of a class.",
    )
    seed: int = Field(0, ge=0, lt=2**63)
