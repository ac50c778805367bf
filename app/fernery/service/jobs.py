"""Submitting, watching and cancelling jobs."""

from collections.abc import Iterator

from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session, defer
from sqlalchemy.orm.attributes import set_committed_value

from fernery import logs
from fernery.errors import ConflictError, LimitError, NotFoundError, UnavailableError
from fernery.service import lifecycle
from fernery.service.idempotency import remember, replay
from fernery.service.inputs import Inputs
from fernery.service.lookup import find, page, rows_after
from fernery.service.queue import Queue
from fernery.service.records import Idempotency, JobRecord, Page, QueueStats
from fernery.service.requests.base import JobRequest, Plan, stored_parts
from fernery.settings import Settings
from fernery.store import holds
from fernery.store.failures import retried_on_change
from fernery.store.presence import worker_count
from fernery.store.storage import Storage
from fernery.store.tables import Job, new_id, now

_LISTED_RESULT_LENGTH = 16_384
"""In characters of JSON. An evaluation with hundreds of classes has a result of megabytes."""


class Jobs:
    def __init__(self, storage: Storage, settings: Settings) -> None:
        self._storage = storage
        self._settings = settings
        self._queue = Queue(storage.database)

    @retried_on_change
    def submit(self, request: JobRequest, once: Idempotency | None = None) -> JobRecord:
        name = vars(request)["name"] if request.registry else None
        with self._storage.read() as session:
            if first_answer := self._admit(session, request, name, once):
                return first_answer
        inputs = Inputs(self._storage)
        plan = request.plan(inputs)
        self._check_limits(plan)

        with self._storage.write() as session:
            if first_answer := self._admit(session, request, name, once):
                return first_answer
            job = Job(
                id=new_id("job"),
                kind=request.kind,
                name=name,
                request=request.model_dump(mode="json", exclude_unset=True),
                request_id=logs.request_id.get(),
                inputs=inputs.pins.model_dump() | {"cost": plan.cost},
                parts=plan.parts,
            )
            session.add(job)
            session.flush()
            holds.hold(session, job.id, inputs.pins.blobs)
            self._queue.add_job(session, job.id, range(plan.parts), plan.cost)
            return remember(session, once, _record(job))

    def get(self, job_id: str, kind: str | None = None) -> JobRecord:
        with self._storage.read() as session:
            return _record(find(session, Job, job_id, kind))

    def list(
        self,
        cursor: str | None = None,
        limit: int = 100,
        kind: str | None = None,
        status: str | None = None,
    ) -> Page[JobRecord]:
        """Newest first. A large result is left out, and only `get` gives it."""
        wanted = {"kind": kind, "status": status}
        query = select(Job).filter_by(**{key: value for key, value in wanted.items() if value})
        query = query.options(defer(Job.result))
        small_results = select(Job.id, Job.result).where(
            func.length(cast(Job.result, Text)) <= _LISTED_RESULT_LENGTH
        )
        with self._storage.read() as session:
            rows = rows_after(session, Job, query, cursor, limit, newest_first=True)
            listed = small_results.where(Job.id.in_([row.id for row in rows]))
            results = dict(session.execute(listed).all())
        for row in rows:
            set_committed_value(row, "result", results.get(row.id))
        return page([_record(row) for row in rows], limit)

    def cancel(self, job_id: str) -> JobRecord:
        """Its workers notice within a moment, and its queued tasks find nothing to do."""
        with self._storage.freeing() as session:
            job = find(session, Job, job_id)
            if job.finished_at is None:
                lifecycle.end(session, job, "cancelled")
            return _record(job)

    def delete(self, job_id: str, kind: str | None = None) -> None:
        """This stops it too. A model that it made stays."""
        with self._storage.freeing() as session:
            job = find(session, Job, job_id, kind)
            holds.release(session, job.id)
            session.delete(job)

    def open_file(self, job_id: str, name: str) -> Iterator[bytes]:
        with self._storage.read() as session:
            job = find(session, Job, job_id)
            parts = stored_parts(session, self._storage.blobs, job.id)
        request = JobRequest.kinds[job.kind].model_validate(job.request)
        if name not in request.files:
            raise NotFoundError(f"Job {job_id} makes no file {name!r}.")
        if job.result is None:
            raise ConflictError(
                f"Job {job_id} has no result: it is {job.status}.", code="not_ready"
            )
        return request.write_file(name, parts, job.result)

    def stats(self) -> QueueStats:
        with self._storage.read() as session:
            active = session.scalars(select(Job).where(lifecycle.is_active)).all()
            workers = worker_count(session)
        waits = [now() - job.created_at for job in active if job.status == "queued"]
        return QueueStats(
            queued=len(waits),
            running=len(active) - len(waits),
            oldest_queued_seconds=max(waits).total_seconds() if waits else 0,
            workers=workers,
        )

    def _admit(
        self, session: Session, request: JobRequest, name: str | None, once: Idempotency | None
    ) -> JobRecord | None:
        """Refuse a request that has no room or no free name, or give the job that it repeats."""
        if first_answer := replay(session, once, JobRecord):
            job = session.get(Job, first_answer.id)
            return _record(job) if job else first_answer
        if request.registry and name:
            request.registry(self._storage).require_free(session, name)
        waiting = session.execute(select(func.count()).where(Job.status == "queued")).scalar_one()
        if waiting >= self._settings.max_waiting_jobs:
            raise UnavailableError(
                f"{waiting:,} jobs are waiting, which is the limit (FERNERY_MAX_WAITING_JOBS).",
                code="queue_full",
            )
        return None

    def _check_limits(self, plan: Plan) -> None:
        if plan.cost > (limit := self._settings.max_job_cost):
            raise LimitError(
                f"This job would take about {plan.cost:,.0f} CPU seconds; the limit is "
                f"{limit:,g} (FERNERY_MAX_JOB_COST). Ask for fewer trees, patches or repeats."
            )
        if plan.output_bytes > (limit := self._settings.max_extraction_bytes):
            raise LimitError(
                f"The result would take {plan.output_bytes:,} bytes; the limit is {limit:,} "
                "(FERNERY_MAX_EXTRACTION_BYTES). Use a coarser grid or a smaller descriptor."
            )


def _record(job: Job) -> JobRecord:
    return JobRecord.model_validate(job, from_attributes=True)
