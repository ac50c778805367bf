"""Parsed models in memory, so that an encode costs no query."""

import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

Loaded = TypeVar("Loaded")

TRUSTED_SECONDS = 0.5
"""How long a name is served before the database is asked whether it still means that model."""


class Served(NamedTuple, Generic[Loaded]):
    id: str
    model: Loaded


class _Entry(NamedTuple, Generic[Loaded]):
    blob: str
    served: Served[Loaded]
    size: int
    trusted_until: float


class ModelCache(Generic[Loaded]):
    def __init__(
        self,
        look_up: Callable[[str], tuple[str, str]],
        fetch: Callable[[str], tuple[Loaded, int]],
        max_bytes: int,
    ) -> None:
        """`look_up(ref)` queries the id and blob; `fetch(blob)` gives the model and its size."""
        self._look_up = look_up
        self._fetch = fetch
        self._max_bytes = max_bytes
        self._entries: dict[str, _Entry[Loaded]] = {}  # the longest unchecked first
        self._changing = threading.Lock()
        self._fetching = threading.Lock()

    def peek(self, ref: str) -> Served[Loaded] | None:
        entry = self._entries.get(ref)
        return entry.served if entry and time.monotonic() < entry.trusted_until else None

    def load(self, ref: str) -> Served[Loaded]:
        trusted_until = time.monotonic() + TRUSTED_SECONDS
        id, blob = self._look_up(ref)
        if (entry := self._with_blob(blob)) is None:
            with self._fetching:  # many requests for a new model parse it once
                if (entry := self._with_blob(blob)) is None:
                    model, size = self._fetch(blob)
                    entry = _Entry(blob, Served(id, model), size, trusted_until)
                self._put(ref, entry._replace(trusted_until=trusted_until))
        else:
            self._put(ref, entry._replace(trusted_until=trusted_until))
        return entry.served

    def forget(self, blob: str) -> None:
        with self._changing:
            self._entries = {ref: e for ref, e in self._entries.items() if e.blob != blob}

    def _with_blob(self, blob: str) -> _Entry[Loaded] | None:
        with self._changing:
            return next((entry for entry in self._entries.values() if entry.blob == blob), None)

    def _put(self, ref: str, entry: _Entry[Loaded]) -> None:
        with self._changing:
            self._entries.pop(ref, None)
            size = entry.size + sum(other.size for other in self._entries.values())
            while self._entries and size > self._max_bytes:
                size -= self._entries.pop(next(iter(self._entries))).size
            self._entries[ref] = entry
