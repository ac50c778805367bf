"""Who needs which blob. A blob that nobody holds is erased, and can never be held again.

A process holds what it writes until a transaction passes it to its owner, and a job holds its
inputs. So a crash leaves no orphan, and deleting a dataset takes nothing from a running job.
"""

from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import delete, exists, insert, select
from sqlalchemy.orm import Session

from fernery.store.failures import BlobGoneError
from fernery.store.tables import Blob, Hold

_KEYS_A_STATEMENT = 1000


def _batches(keys: Collection[str]) -> Iterator[Sequence[str]]:
    listed = sorted(set(keys))
    for start in range(0, len(listed), _KEYS_A_STATEMENT):
        yield listed[start : start + _KEYS_A_STATEMENT]


def announce(session: Session, holder: str, keys: Collection[str]) -> None:
    """List new blobs, before they are written."""
    for batch in _batches(keys):
        session.execute(insert(Blob), [{"key": key} for key in batch])
        session.execute(insert(Hold), [{"holder": holder, "blob": key} for key in batch])


def hold(session: Session, holder: str, keys: Collection[str]) -> None:
    for batch in _batches(keys):
        if gone := set(batch) - set(session.scalars(select(Hold.blob).where(Hold.blob.in_(batch)))):
            raise BlobGoneError(min(gone))
        session.execute(insert(Hold), [{"holder": holder, "blob": key} for key in batch])


def release(session: Session, holder: str, keys: Collection[str] | None = None) -> None:
    """Let go of these blobs, or of all."""
    held = delete(Hold).where(Hold.holder == holder)
    if keys is None:
        session.execute(held)
    for batch in _batches(keys or ()):
        session.execute(held.where(Hold.blob.in_(batch)))


def held_by(session: Session, holder: str) -> set[str]:
    return set(session.scalars(select(Hold.blob).where(Hold.holder == holder)))


def unheld(session: Session) -> Sequence[str]:
    free = ~exists().where(Hold.blob == Blob.key)
    return session.scalars(select(Blob.key).where(free).limit(_KEYS_A_STATEMENT)).all()
