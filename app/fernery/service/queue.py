"""Jobs on DBOS's queue, as tasks: each a run of one job's parts.

DBOS hands a task to one worker at a time. What has been done is in our own tables, so a task may
safely run twice, and a copy of the registry can queue its unfinished jobs afresh.
"""

import math
from collections.abc import Callable

from dbos import DBOS, DBOSClient, EnqueueOptions
from sqlalchemy.orm import Session

from fernery.store.database import Database, database_failures
from fernery.store.presence import worker_count

APPLICATION = "fernery"
VERSION = "1"
"""Pinned, or DBOS would strand the running jobs at each upgrade."""
WORKFLOW = "run_task"

_QUEUE = "tasks"
_TASK_SECONDS = 5
"""Taking up a task costs a poll of the queue and a load of the inputs: small parts share one."""
_MOST_TASKS = 100
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def create_tables(database: Database) -> None:
    with database_failures():
        DBOS.migrate(database.url.render_as_string(hide_password=False))


class Queue:
    """Unlike DBOS's own calls, these fail during an outage and do not wait for its end."""

    def __init__(self, database: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=database.engine,
            application_name=APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )

    def declare(self) -> None:
        with database_failures():
            self._client.register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=0.1)

    def add_job(self, session: Session, job_id: str, parts: range, cost: float = math.inf) -> None:
        """`cost` is in CPU seconds."""
        worthwhile = math.ceil(min(cost / _TASK_SECONDS, _MOST_TASKS))
        tasks = min(len(parts), max(worthwhile, worker_count(session), 1))
        for task in range(tasks):
            # Jobs take turns, so that a short one does not wait for all of a long one.
            first, stop = (parts.start + n * len(parts) // tasks for n in (task, task + 1))
            self.add_task(session, job_id, first, stop, turn=task)

    def add_task(self, session: Session, job_id: str, first: int, stop: int, turn: int = 0) -> None:
        options: EnqueueOptions = {
            "queue_name": _QUEUE,
            "workflow_name": WORKFLOW,
            "app_version": VERSION,
            "priority": turn + 1,
        }
        self._client.enqueue_in_transaction(session, options, job_id, first, stop)

    def busy_workers(self) -> set[str]:
        with database_failures():
            tasks = self._client.list_workflows(status="PENDING", load_input=False)
        return {task.executor_id for task in tasks if task.executor_id}

    def clear_ended(self, on_failure: Callable[[str, str], None]) -> None:
        """`on_failure(job_id, cause)` hears of each task that DBOS has given up on."""
        with database_failures():
            ended = self._client.list_workflows(status=_ENDED, limit=500)
            for task in ended:
                if task.status != "SUCCESS" and task.input:
                    cause = (
                        repr(task.error)
                        if task.status == "ERROR"
                        else "Its worker died on every try."
                    )
                    on_failure(task.input["args"][0], cause)
            if ended:
                self._client.delete_workflows([task.workflow_id for task in ended])
