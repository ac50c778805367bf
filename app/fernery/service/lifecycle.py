"""A job's changes of state, which the API, a worker and its trainer all make.

queued -> running -> succeeded | failed | cancelled
"""

import logging
from typing import Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fernery.store import holds
from fernery.store.tables import Job, Json, Part, now

logger = logging.getLogger(__name__)

is_active = Job.status.in_(("queued", "running"))


def active_job(session: Session, job_id: str) -> Job | None:
    return session.scalar(select(Job).where(Job.id == job_id, is_active))


def saved_parts(session: Session, job_id: str) -> set[int]:
    return set(session.scalars(select(Part.number).where(Part.job == job_id)))


def report(session: Session, job: Job, fraction: float, stage: str) -> None:
    """Progress never goes back, though several workers report and a part may start again."""
    job.progress = max(job.progress, round(min(fraction, 0.99), 3))
    job.status, job.stage, job.started_at = "running", stage, job.started_at or now()


def end(
    session: Session,
    job: Job,
    status: Literal["succeeded", "failed", "cancelled"],
    *,
    keep_parts: bool = False,
) -> None:
    """Let go of the job's inputs and its name."""
    job.status, job.stage, job.finished_at = status, status, now()
    if not keep_parts:
        session.execute(delete(Part).where(Part.job == job.id))
    kept = set(session.scalars(select(Part.blob).where(Part.job == job.id)))
    holds.release(session, job.id, holds.held_by(session, job.id) - kept)
    job.inputs = {}
    logger.info("Job ended.", extra={"job": job.id, "kind": job.kind, "status": status})


def succeed(session: Session, job: Job, result: Json, keep_parts: bool = False) -> None:
    job.result, job.progress = result, 1.0
    end(session, job, "succeeded", keep_parts=keep_parts)


def fail(session: Session, job_id: str, code: str, detail: str) -> None:
    if job := active_job(session, job_id):
        job.error = {"code": code, "detail": detail}
        end(session, job, "failed")
