"""Jobs on DBOS's queue, as tasks: each a run of one job's parts.

DBOS hands a task to one worker at a time. What has been done is in our own tables, so a task may
safely run twice, and a copy of the registry can queue its unfinished jobs afresh.
"""

import math

from dbos import DBOS, DBOSClient, EnqueueOptions
from sqlalchemy.orm import Session

from fernery.store.database import Database, database_failures
from fernery.store.presence import worker_count

APPLICATION = "fernery"
VERSION = "1"
"""Pinned, or DBOS would strand the running jobs at each upgrade."""
QUEUE = "tasks"
WORKFLOW = "run_task"

_TASK_SECONDS = 5
"""Taking up a task costs a poll of the queue and a load of the inputs: small parts share one."""


def create_tables(database: Database) -> None:
    with database_failures():
        DBOS.migrate(database.url.render_as_string(hide_password=False))


class Queue:
    def __init__(self, database: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=database.engine, application_name=APPLICATION, lazy=True
        )

    def add_job(self, session: Session, job_id: str, parts: int, cost: float) -> None:
        """`cost` is in CPU seconds."""
        tasks = min(parts, max(math.ceil(cost / _TASK_SECONDS), worker_count(session), 1))
        for task in range(tasks):
            # Jobs take turns, so that a short one does not wait for all of a long one.
            first, stop = task * parts // tasks, (task + 1) * parts // tasks
            self.add_task(session, job_id, first, stop, turn=task)

    def add_task(self, session: Session, job_id: str, first: int, stop: int, turn: int = 0) -> None:
        options: EnqueueOptions = {
            "queue_name": QUEUE,
            "workflow_name": WORKFLOW,
            "app_version": VERSION,
            "priority": turn + 1,
        }
        self._client.enqueue_in_transaction(session, options, job_id, first, stop)
