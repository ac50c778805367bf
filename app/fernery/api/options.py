"""The options of calls that bring images, each from the query or from a form field."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from fernery.engine.cells import Norm
from fernery.engine.members import Border
from fernery.formats.outputs import FORMATS
from fernery.images.raster import ReadOptions
from fernery.learning.pooling import Pooling
from fernery.service.records import Name


def _formats(default: str, *names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([default, *names]))


CODE_FORMATS = _formats("npy", *(name for name, each in FORMATS.items() if each.codes))
HISTOGRAM_FORMATS = _formats("json", *(name for name, each in FORMATS.items() if each.histograms))
EVIDENCE_FORMATS = ("npy", "png")


def _one_of(names: tuple[str, ...]) -> Any:
    """A field for the name of a format. Left out, `Accept` decides."""

    def check(name: str) -> str:
        if name.lower() not in names:
            raise ValueError(f"Should be one of {', '.join(names)}")
        return name.lower()

    description = f"Without it `Accept` chooses, and without that it is `{names[0]}`."
    schema = WithJsonSchema({"type": "string", "enum": list(names)})
    return Annotated[str | None, BeforeValidator(check), schema, Field(description=description)]


class Options(BaseModel):
    """A mistyped option is refused: ignoring it would give a wrong result."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ReadingOptions(Options):
    levels: str | None = Field(
        None, description="The values of black and white, where the file does not say: `0-4095`."
    )
    bands: str | None = Field(None, description="Which to read, from 0: `2` or `3,2,1`.")

    @cached_property
    def reading(self) -> ReadOptions:
        return ReadOptions.of(self.levels, self.bands)

    @model_validator(mode="after")
    def _check_reading(self) -> Self:
        _ = self.reading
        return self


class ImageOptions(ReadingOptions):
    frame: int | None = Field(None, ge=0, description="Which page, of a file that has several.")
    features: bool = Field(False, description="Each `.npy` is N x D local features, not pixels.")


class CodeOptions(ImageOptions):
    member: int = Field(0, ge=0, description="Whose codes. `npz` holds those of every member.")
    border: Border = "valid"
    format: _one_of(CODE_FORMATS) = None  # type: ignore[valid-type]


class HistogramOptions(ImageOptions):
    grid: str | None = Field(None, description="Rows and columns of cells: `4x4`.")
    pyramid: str | None = Field(None, description="Several grids, joined: `1x1,2x2,4x4`.")
    cell: str | None = Field(None, description="Cells of this many pixels: `64x64`.")
    norm: Norm = "l1"
    border: Border = "valid"
    format: _one_of(HISTOGRAM_FORMATS) = None  # type: ignore[valid-type]

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling(**self.model_dump(include=set(Pooling.model_fields), exclude_unset=True))

    @model_validator(mode="after")
    def _check_pooling(self) -> Self:
        _ = self.pooling
        return self


class PredictionOptions(ImageOptions):
    reject_below: float | None = Field(
        None, ge=0, le=1, description="An image of less `familiarity` gets a null label."
    )


class EvidenceOptions(ImageOptions):
    label: str | None = Field(None, description="The class to argue for; else the predicted one.")
    format: _one_of(EVIDENCE_FORMATS) = None  # type: ignore[valid-type]


class PreviewOptions(ImageOptions):
    size: int = Field(512, ge=1, le=4096, description="The most pixels a side.")


class ImportOptions(Options):
    name: Name = Field(examples=["imported"])
