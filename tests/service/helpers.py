"""Small uploads, and looking into a registry from outside."""

import io
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from obstore.store import from_url
from PIL import Image
from sqlalchemy import select

from fernery.formats.uploads import Upload
from fernery.samples import sample_archive
from fernery.service.core import Service
from fernery.service.messages import Task
from fernery.service.setup import migrate
from fernery.service.tasks import TaskRunner
from fernery.settings import Settings
from fernery.store.database import Database
from fernery.store.tables import Hold, Job


def settings_in(folder, **more):
    """Never the developer's own database or bucket, whatever the environment says."""
    return Settings(**{"data_dir": folder, "database_url": None, "blob_url": None, **more})


@contextmanager
def opened(settings):
    migrate(settings)
    with Service(settings) as service:
        yield service


def noise(seed, shape=(24, 24)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def uploads(files):
    return [Upload(name, io.BytesIO(data)) for name, data in files.items()]


def two_classes(each=3):
    return {f"{label}/{i}.png": png(noise([ord(label), i])) for label in "ab" for i in range(each)}


def samples(split="train"):
    return {"samples.zip": sample_archive(split)}


def query(settings, statement):
    with closing(Database(settings)) as database, database.read() as session:
        return session.scalars(statement).all()


def stored_blobs(settings):
    if settings.blob_url:
        return {entry["path"] for entry in from_url(settings.blob_url).list().collect()}
    return {path.name for path in Path(settings.data_dir, "blobs").iterdir()}


def orphans(settings):
    """Blobs in the store that no dataset, model or job holds."""
    held = query(settings, select(Hold.blob).where(~Hold.holder.startswith("proc")))
    return stored_blobs(settings) - set(held)


def work(service, job, parts=None):
    """Do a job's parts in this process, as a trainer would, and return the job."""
    runner = TaskRunner(service.settings, service._storage.process_id)
    with closing(runner._storage.database):
        with runner._storage.write() as session:
            row = session.get(Job, job.id)
            row.started_at = row.created_at
        done = 0
        while done < row.parts:  # a staged job gains parts as it goes
            runner.run(Task(job.id, parts or range(row.parts)), lambda fraction, stage: None)
            with runner._storage.read() as session:
                done, row = row.parts, session.get(Job, job.id) or row
    return service.jobs.get(job.id)
