"""Doing a task: its parts that are not yet saved and, after the job's last part, the result."""

import logging

from fernery import logs
from fernery.images.files import warm_decoding
from fernery.learning.progress import Progress
from fernery.learning.warm import warm_training
from fernery.service import lifecycle
from fernery.service.inputs import Inputs, Pins
from fernery.service.messages import Task
from fernery.service.requests import JobRequest
from fernery.service.requests.base import NewModel, Parts, stored_parts
from fernery.settings import Settings
from fernery.store.presence import scratch_folder
from fernery.store.storage import Storage
from fernery.store.tables import Job, Part, now

logger = logging.getLogger(__name__)


class TaskRunner:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self._storage = Storage(settings, worker_id)
        self._scratch = scratch_folder(settings, worker_id)

    def warm(self) -> None:
        warm_decoding()
        warm_training()

    def run(self, task: Task, progress: Progress) -> None:
        with self._storage.read() as session:
            if (job := lifecycle.active_job(session, task.job_id)) is None:
                return
            inputs = Inputs(self._storage, job.id, Pins.model_validate(job.inputs))
            saved = lifecycle.saved_parts(session, job.id)
        logs.request_id.set(job.request_id)
        request = JobRequest.kinds[job.kind].model_validate(job.request)

        with self._storage.blobs.copied_to(self._scratch):
            if job.parts == 1 and not request.files:  # nothing to save for later
                output = request.run_part(inputs, 0, progress)
                self._finish(job, request, inputs, lambda: iter([output]))
                return
            for part in sorted(set(task.parts) - saved):
                progress(0, "reading")
                self._save(job, part, request.run_part(inputs, part, progress))
            with self._storage.read() as session:
                if len(lifecycle.saved_parts(session, job.id)) < job.parts:
                    return
                parts = stored_parts(session, self._storage.blobs, job.id)
            self._finish(job, request, inputs, parts)

    def _save(self, job: Job, part: int, output: bytes) -> None:
        with self._storage.draft() as draft:
            blob = draft.put(output)
            with self._storage.write() as session:
                if lifecycle.active_job(session, job.id) and not session.get(Part, (job.id, part)):
                    draft.give(session, job.id, [blob])
                    session.add(Part(job=job.id, number=part, blob=blob))
        logger.info("Part done.", extra={"job": job.id, "part": part})

    def _finish(self, job: Job, request: JobRequest, inputs: Inputs, parts: Parts) -> None:
        """Two workers may get here together: the first to commit ends the job."""
        outcome = request.finish(inputs, parts, job.id)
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
