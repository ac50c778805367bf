import threading

import pytest

from fernery.service import overseer
from fernery.service.messages import Failure, Task
from tests.service.helpers import two_classes, uploads
from tests.service.test_jobs import training

FULL = Failure("storage_full", "The disk is full.", lasting=False)


@pytest.mark.parametrize(("wait", "error"), [(3600, None), (0, "storage_full")])
def test_a_full_disk_fails_a_job_only_after_the_wait(service, settings, monkeypatch, wait, error):
    service.datasets.create("d", uploads(two_classes()))
    job = service.jobs.submit(training("m"))
    one_attempt = settings.model_copy(update={"max_job_attempts": 1})
    watcher = overseer.Overseer(service._storage, one_attempt, threading.Event())
    outcomes = iter([FULL, None])
    monkeypatch.setitem(overseer._WAIT_SECONDS, FULL.code, wait)
    monkeypatch.setattr(watcher, "_watch", lambda task: next(outcomes))

    assert watcher.see_through(Task(job.id, range(1)))
    ended = service.jobs.get(job.id)
    assert (ended.error and ended.error.code) == error
