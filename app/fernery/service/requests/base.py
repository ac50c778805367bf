"""What a kind of job must say: how it splits into parts, how one is done, and how they join."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from sqlalchemy import select
from sqlalchemy.orm import Session

from fernery.learning.progress import Progress
from fernery.learning.stages import Staged
from fernery.service.inputs import Inputs
from fernery.service.registry import Registry
from fernery.store.blobs import Blobs
from fernery.store.tables import Json, Part

Parts = Callable[[], Iterator[bytes]]
"""Reads the parts' outputs, in order and one at a time."""


def stored_parts(session: Session, blobs: Blobs, job_id: str) -> Parts:
    keys = session.scalars(select(Part.blob).where(Part.job == job_id).order_by(Part.number)).all()
    return lambda: map(blobs.get, keys)


@dataclass(frozen=True)
class Plan:
    parts: int
    cost: float
    """Rough CPU seconds."""
    output_bytes: int = 0


@dataclass(frozen=True)
class NewModel:
    """The outcome of a job that adds to the registry."""

    model: Any
    facts: Json
    seen: Sequence[str] = ()
    """The pixel keys of what it learned from."""


class JobRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kinds: ClassVar[dict[str, type["JobRequest"]]] = {}
    kind: ClassVar[str]
    registry: ClassVar[type[Registry[Any, Any]] | None] = None
    """Where the result goes, under the request's `name`, if it is a model."""
    staged: ClassVar[bool] = False
    """Its later parts depend on earlier ones: it has `stages`, and not `run_part` and `finish`."""
    files: ClassVar[tuple[str, ...]] = ()
    """What `write_file` can make. The parts are then kept until the job is deleted."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        JobRequest.kinds[cls.kind] = cls

    @abstractmethod
    def plan(self, inputs: Inputs) -> Plan:
        """Refuse what can be known to fail, quickly. Every input must be asked for here."""

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        """The same output on any worker, and on a second run."""
        raise NotImplementedError

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> BaseModel | NewModel:
        raise NotImplementedError

    def stages(self, inputs: Inputs, progress: Progress) -> Staged[BaseModel | NewModel]:
        raise NotImplementedError

    def write_file(self, name: str, parts: Parts, result: Json) -> Iterator[bytes]:
        raise NotImplementedError
