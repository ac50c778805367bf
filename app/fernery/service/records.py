"""What the service says about the things that it stores."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from fernery.errors import InvalidInputError
from fernery.learning.evaluation import EvaluationResult

Record = TypeVar("Record", bound=BaseModel)
JobKind = Literal["descriptor", "classifier", "evaluation", "extraction"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

ID = re.compile(r"[a-z]+_[0-9a-f]{24}")
PATH_SEGMENT = re.compile(r"(?!\.\.?\Z)[^/\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,100}")


def check_name(name: str) -> str:
    """A name stands wherever an id can, in a URL too."""
    if not PATH_SEGMENT.fullmatch(name) or name != name.strip() or ID.fullmatch(name):
        raise InvalidInputError(
            "A name has 1 to 100 characters, with no slash, control character or space at an "
            "end. It cannot be '.', '..' or look like an id.",
            code="invalid_name",
        )
    return name


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(check_name)]


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: str
    """Of the request, to tell a retry from another use of the key."""


class Page(BaseModel, Generic[Record]):
    items: list[Record]
    next_cursor: str | None


class SkippedFile(BaseModel):
    file: str
    reason: str


class Repeat(BaseModel):
    file: str
    same_as: str
    exact: bool = Field(True, description="If not, mirrored, turned, saved again or cropped.")


class DatasetRecord(BaseModel):
    id: str
    name: str
    kind: Literal["images", "features"]
    items: int
    classes: dict[str, int]
    unlabelled: int
    groups: int
    splits: dict[str, int]
    bytes: int
    skipped: list[SkippedFile] = Field(description="The files left out of the latest upload.")
    repeats: list[Repeat] = Field(
        description="Its first 1,000 items that are copies of an earlier one. They are kept."
    )
    repeat_count: int
    created_at: datetime


class ItemRecord(BaseModel):
    id: int
    file: str
    label: str | None
    group: str | None
    split: str | None
    eyes: tuple[float, float, float, float] | None
    shape: list[int]
    dtype: str
    levels: tuple[float, float] | None = Field(description="If its file or its upload gave them.")


class DescriptorRecord(BaseModel):
    id: str
    name: str
    read_only: bool = False
    members: int
    bins: int = Field(description="Of all members together.")
    color: bool
    levels: dict[str, Any] | None = Field(None, description="What its thresholds were learned on.")
    spec: dict[str, Any] | None = None
    data: dict[str, Any] | None = Field(None, description="What it learned from.")
    usage: list[dict[str, Any]] | None = Field(
        None, description="How evenly each member uses its codes."
    )
    seconds: float | None = Field(None, description="How long learning took.")
    created_at: datetime | None = None


class ClassifierRecord(BaseModel):
    id: str
    name: str
    classes: list[str]
    color: bool
    levels: dict[str, Any] | None = Field(None, description="What it learned on.")
    method: str | None = None
    choice: dict[str, Any] | None = Field(None, description="What cross-validation chose.")
    accuracy: dict[str, Any] | None = None
    spec: dict[str, Any] | None = None
    data: dict[str, Any] | None = Field(None, description="What it learned from.")
    seconds: float | None = Field(None, description="How long fitting took.")
    created_at: datetime


class ExtractionResult(BaseModel):
    images: int
    length: int
    layout: dict[str, Any]
    npz: str
    csv: str


class JobError(BaseModel):
    code: str
    detail: str


class JobRecord(BaseModel):
    id: str
    kind: JobKind
    name: str | None
    status: JobStatus
    progress: float = Field(description="From 0 to 1.")
    stage: str
    request: dict[str, Any]
    result: DescriptorRecord | ClassifierRecord | EvaluationResult | ExtractionResult | None
    error: JobError | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.finished_at is not None


class Health(BaseModel):
    ready: bool
    database: bool
    blobs: bool
    workers: int


class QueueStats(BaseModel):
    queued: int
    running: int
    oldest_queued_seconds: float
    workers: int


class CopyReport(BaseModel):
    datasets: int
    descriptors: int
    classifiers: int
    jobs: int
    blobs: int
    bytes: int
