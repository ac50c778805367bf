"""A retried request gets its first answer, which was stored with the thing that it made."""

import hashlib
from datetime import timedelta

from sqlalchemy import delete
from sqlalchemy.orm import Session

from fernery.errors import InvalidInputError
from fernery.service.records import Idempotency, Record
from fernery.store.tables import Reply, now

_KEPT_FOR = timedelta(days=7)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def replay(session: Session, once: Idempotency | None, kind: type[Record]) -> Record | None:
    if once is None or (reply := session.get(Reply, _digest(once.key))) is None:
        return None
    if reply.fingerprint != _digest(kind.__name__ + once.fingerprint):
        raise InvalidInputError(
            "This Idempotency-Key was used for another request. Use a new one for each.",
            code="idempotency_key_reused",
        )
    return kind.model_validate(reply.record)


def remember(session: Session, once: Idempotency | None, record: Record) -> Record:
    if once is not None:
        session.execute(delete(Reply).where(Reply.created_at < now() - _KEPT_FOR))
        fingerprint = _digest(type(record).__name__ + once.fingerprint)
        answer = record.model_dump(mode="json")
        session.add(Reply(key=_digest(once.key), fingerprint=fingerprint, record=answer))
    return record
