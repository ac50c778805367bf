"""A worker takes tasks from the queue, one at a time, and takes over those of dead workers.

It imports no learning code: its trainer does the work, so a crash there costs only a retry.
"""

import logging
import signal
import threading
from contextlib import closing, suppress

from dbos import DBOS, DBOSConfig
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from fernery.errors import UnavailableError
from fernery.logs import configure_logging
from fernery.service import lifecycle, queue
from fernery.service.children import Link
from fernery.service.messages import Task
from fernery.service.overseer import Overseer
from fernery.service.setup import migrate
from fernery.settings import Settings
from fernery.store.database import database_failures
from fernery.store.failures import is_disk_full
from fernery.store.presence import Presence
from fernery.store.storage import Storage
from fernery.store.tables import Process

logger = logging.getLogger(__name__)

_UPKEEP_SECONDS = 1
_HAND_BACK_SECONDS = 5
_RETRY_SECONDS = 3
_DEATHS_AN_ATTEMPT = 4
"""A worker's death is seldom its job's fault, so a task may see more of them than of crashes."""


def run_worker(settings: Settings, stopping: threading.Event | None = None) -> None:
    """Work until SIGTERM or SIGINT, then hand the present task back."""
    stopping = stopping or threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread: the code that a signal interrupts may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    migrate(settings)
    storage = Storage(settings)
    overseer, tasks = Overseer(storage, settings, stopping), queue.Queue(storage.database)
    with closing(storage.database), Presence(storage, settings) as presence, closing(overseer):
        while not overseer.tend():  # take no task that a warm worker could do sooner
            if stopping.wait(0.05):
                return
        try:
            _launch(storage, settings, overseer, tasks)
            presence.takes_jobs = True
            presence.beat()
            logger.info("Worker ready.", extra={"worker": storage.process_id})
            while not stopping.is_set():
                with suppress(UnavailableError):
                    _keep_up(storage, tasks)
                overseer.tend()
                stopping.wait(_UPKEEP_SECONDS)
        finally:
            patience = _HAND_BACK_SECONDS if overseer.busy.locked() else 0
            stopping.set()
            DBOS.destroy(workflow_completion_timeout_sec=patience)


def main(link: Link, settings: Settings) -> None:
    """As a child of `fernery serve`."""
    configure_logging(settings.log_level)
    stopping = threading.Event()

    def stop_with_parent() -> None:
        link.poll(None)
        stopping.set()

    threading.Thread(target=stop_with_parent, name="listener", daemon=True).start()
    try:
        run_worker(settings, stopping)
    except UnavailableError as error:
        logger.error("The worker cannot start: %s", error)
        stopping.wait(_RETRY_SECONDS)  # it is replaced as soon as it ends


def _launch(storage: Storage, settings: Settings, overseer: Overseer, tasks: queue.Queue) -> None:
    @DBOS.step()
    def see_through(job_id: str, first: int, stop: int) -> None:
        if not overseer.see_through(Task(job_id, range(first, stop))):
            with storage.write() as session:
                tasks.add_task(session, job_id, first, stop)

    deaths = settings.max_job_attempts * _DEATHS_AN_ATTEMPT

    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=deaths - 1)
    def run_task(job_id: str, first: int, stop: int) -> None:
        try:
            see_through(job_id, first, stop)
        except OperationalError as error:
            if not is_disk_full(error):  # else the task is done, and only DBOS's note of it failed
                raise

    config: DBOSConfig = {
        "name": queue.APPLICATION,
        "system_database_url": storage.database.url.render_as_string(hide_password=False),
        "application_version": queue.VERSION,
        "executor_id": storage.process_id,
        "log_level": "WARNING",
        "sys_db_pool_size": 5,
        "run_migrations": False,  # `migrate` has run them
        # Both would leave state on a connection that a pooler shares, and we need neither.
        "use_listen_notify": False,
        "sys_db_idle_transaction_timeout_sec": 0,
    }
    tasks.declare()  # first: DBOS looks for new queues only once a second
    DBOS(config=config)
    DBOS.launch()


def _keep_up(storage: Storage, tasks: queue.Queue) -> None:
    """So that no job stays running forever."""
    busy = tasks.busy_workers()  # first, so that a new worker is never taken for a dead one
    with storage.read() as session:
        dead = sorted(busy - {storage.process_id, *session.scalars(select(Process.id))})
    if dead:
        logger.warning("Taking over from dead workers.", extra={"workers": dead})
        with database_failures():
            DBOS.recover_workflows(dead)

    def fail(job_id: str, cause: str) -> None:
        with storage.write() as session:
            lifecycle.fail(session, job_id, "crashed", cause)

    tasks.clear_ended(fail)
