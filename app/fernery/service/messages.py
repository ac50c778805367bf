"""What a worker and its trainer say to each other."""

from typing import NamedTuple


class Task(NamedTuple):
    job_id: str
    parts: range


class Stop(NamedTuple):
    """Give up the present task at its next report of progress."""


class Ready(NamedTuple):
    """Warm and idle: said after starting, and after a task that is done or given up."""


class Report(NamedTuple):
    fraction: float
    """Of the whole job."""
    stage: str


class Failure(NamedTuple):
    code: str
    detail: str
    lasting: bool
    """Another try would fail in the same way."""
