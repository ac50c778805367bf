"""The service, as one object for the API to call."""

from typing import Self

from fernery.errors import UnavailableError
from fernery.service.datasets import Datasets
from fernery.service.jobs import Jobs
from fernery.service.records import Health
from fernery.service.registry import Classifiers, Descriptors
from fernery.settings import Settings
from fernery.store.presence import Presence, worker_count
from fernery.store.storage import Storage


class Service:
    """Thread-safe and synchronous. Call `migrate` first, and use it as a context manager."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._storage = Storage(settings)
        self._presence = Presence(self._storage, settings)
        self.datasets = Datasets(self._storage, settings.limits)
        self.descriptors = Descriptors(self._storage, settings.model_cache_bytes)
        self.classifiers = Classifiers(self._storage, settings.model_cache_bytes)
        self.jobs = Jobs(self._storage, settings)

    def __enter__(self) -> Self:
        self._presence.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._presence.__exit__()
        self._storage.database.close()

    def health(self) -> Health:
        """Ready means that both stores can be written, and not only that they answer."""
        try:
            with self._storage.read() as session:
                workers, database = worker_count(session), not self._presence.last_beat_failed
        except UnavailableError:
            workers, database = 0, False
        try:
            self._storage.blobs.probe()
            blobs = True
        except UnavailableError:
            blobs = False
        return Health(ready=database and blobs, database=database, blobs=blobs, workers=workers)
