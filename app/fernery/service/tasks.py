"""Doing a task: its parts that are not yet saved and, after the job's last part, the result."""

import logging
import math
from functools import partial

from pydantic import BaseModel
from sqlalchemy import select

from fernery import logs
from fernery.images.files import warm_decoding
from fernery.learning.classify.tables import capped_threads
from fernery.learning.progress import Progress, within
from fernery.learning.stages import run_here
from fernery.learning.warm import warm_training
from fernery.service import lifecycle
from fernery.service.inputs import Inputs, Pins
from fernery.service.messages import Task
from fernery.service.queue import Queue
from fernery.service.requests import JobRequest
from fernery.service.requests.base import NewModel, stored_parts
from fernery.service.short_jobs import doing_short_jobs
from fernery.service.staged import MoreParts, StagedWork
from fernery.settings import Settings
from fernery.store.failures import BlobGoneError
from fernery.store.presence import scratch_folder
from fernery.store.storage import Storage
from fernery.store.tables import Job, Part, now

logger = logging.getLogger(__name__)

_UNSAVED_SECONDS = 4
"""Staged work of less than this is done in one go: each stage would cost a poll of the queue."""
_MOST_STAGED = 3


class TaskRunner:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self._storage = Storage(settings, worker_id)
        self._scratch = scratch_folder(settings, worker_id)
        self._queue = Queue(self._storage.database)
        self._staged: dict[str, StagedWork[BaseModel | NewModel]] = {}

    def warm(self) -> None:
        warm_decoding()
        warm_training()

    def run(self, task: Task, progress: Progress) -> None:
        with self._storage.read() as session:
            active = set(session.scalars(select(Job.id).where(lifecycle.is_active)))
        kept = [*self._staged.items()][-_MOST_STAGED:]
        self._staged = {job_id: work for job_id, work in kept if job_id in active}
        with (
            self._storage.blobs.copied_to(self._scratch),
            doing_short_jobs(self._storage, self._run),
        ):
            self._run(task, progress)

    def _run(self, task: Task, progress: Progress) -> None:
        with self._storage.read() as session:
            if (job := lifecycle.active_job(session, task.job_id)) is None:
                return
            inputs = Inputs(self._storage, job.id, Pins.model_validate(job.inputs))
            saved = lifecycle.saved_parts(session, job.id)
        logs.request_id.set(job.request_id)
        request = JobRequest.kinds[job.kind].model_validate(job.request)
        left = sorted(set(task.parts) - saved)

        if request.staged and (inputs.pins.cost or math.inf) <= _UNSAVED_SECONDS:
            with capped_threads():
                self._finish(job, request, run_here(request.stages(inputs, progress)))
        elif request.staged:
            with capped_threads():
                self._run_stages(job, request, inputs, left, progress)
        elif job.parts == 1 and not request.files:  # nothing to save for later
            output = request.run_part(inputs, 0, progress)
            self._finish(job, request, request.finish(inputs, lambda: iter([output]), job.id))
        else:
            done = len(saved)
            for part in left:
                step = within(progress, done / job.parts, (done + 1) / job.parts)
                step(0, "reading")
                done = self._save(job, part, request.run_part(inputs, part, step))
            if done == job.parts:
                with self._storage.read() as session:
                    parts = stored_parts(session, self._storage.blobs, job.id)
                self._finish(job, request, request.finish(inputs, parts, job.id))

    def _run_stages(
        self, job: Job, request: JobRequest, inputs: Inputs, left: list[int], progress: Progress
    ) -> None:
        """Whoever saves the last part of a stage queues the next."""
        # It is taken out meanwhile, since a failure leaves it of no use.
        work = self._staged.pop(job.id, None) or StagedWork(
            request.stages(inputs, progress), partial(self._saved_part, job.id)
        )
        for part in left:
            self._save(job, part, work.run_part(part))
        with self._storage.read() as session:
            current = lifecycle.active_job(session, job.id)
            done = len(lifecycle.saved_parts(session, job.id))
        try:
            if current and done == current.parts:
                self._finish(job, request, work.finish(done))
                return
        except MoreParts as more:
            with self._storage.write() as session:
                if (current := lifecycle.active_job(session, job.id)) and current.parts == done:
                    current.parts = more.total
                    self._queue.add_job(session, job.id, range(done, more.total), more.seconds)
        self._staged[job.id] = work

    def _saved_part(self, job_id: str, number: int) -> bytes:
        with self._storage.read() as session:
            if (part := session.get(Part, (job_id, number))) is None:
                raise BlobGoneError(job_id)  # the job has ended
        return self._storage.blobs.get(part.blob)

    def _save(self, job: Job, part: int, output: bytes) -> int:
        """Returns how many parts are saved now."""
        with self._storage.draft() as draft:
            blob = draft.put(output)
            with self._storage.write() as session:
                if lifecycle.active_job(session, job.id) and not session.get(Part, (job.id, part)):
                    draft.give(session, job.id, [blob])
                    session.add(Part(job=job.id, number=part, blob=blob))
                done = len(lifecycle.saved_parts(session, job.id))
        logger.info("Part done.", extra={"job": job.id, "part": part})
        return done

    def _finish(self, job: Job, request: JobRequest, outcome: BaseModel | NewModel) -> None:
        """Two workers may get here together: the first to commit ends the job."""
        if isinstance(outcome, NewModel):
            self._register(job, request, outcome)
            return
        with self._storage.freeing() as session:
            if current := lifecycle.active_job(session, job.id):
                result = outcome.model_dump(mode="json")
                lifecycle.succeed(session, current, result, keep_parts=bool(request.files))

    def _register(self, job: Job, request: JobRequest, made: NewModel) -> None:
        assert request.registry and job.name and job.started_at
        registry = request.registry(self._storage)
        facts = made.facts | {"seconds": (now() - job.started_at).total_seconds()}
        with self._storage.draft() as draft:
            row = registry.prepare(draft, job.name, made.model, facts, made.seen)
            with self._storage.write() as session:
                if current := lifecycle.active_job(session, job.id):
                    record = registry.insert(session, draft, row)
                    lifecycle.succeed(session, current, record.model_dump(mode="json"))
