"""Names, ids and cursors."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from fernery.errors import InvalidInputError, NotFoundError
from fernery.service.records import ID, PATH_SEGMENT, Page, Record
from fernery.store.tables import Dataset, Job, Model

Row = TypeVar("Row", Dataset, Model, Job)


def find(session: Session, table: type[Row], ref: str, kind: str | None = None) -> Row:
    """By id or, except for a job, by name."""
    query = select(table).where(
        table.id == ref if table is Job else or_(table.id == ref, table.name == ref)
    )
    if kind:
        query = query.where(table.kind == kind)
    if PATH_SEGMENT.fullmatch(ref) and (row := session.scalar(query)):
        return row
    raise NotFoundError(f"There is no {kind or table.__name__.lower()} {ref[:100]!r}.")


def invalid_cursor() -> InvalidInputError:
    return InvalidInputError("Give the next_cursor of a page as the cursor.", code="invalid_cursor")


def rows_after(
    session: Session,
    table: type[Row],
    query: Select[Row],
    cursor: str | None,
    limit: int,
    newest_first: bool = False,
) -> Sequence[Row]:
    """One more than `limit` if there is a further page."""
    if cursor:
        if not ID.fullmatch(cursor):
            raise invalid_cursor()
        query = query.where(table.id < cursor if newest_first else table.id > cursor)
    order = table.id.desc() if newest_first else table.id
    return session.scalars(query.order_by(order).limit(limit + 1)).all()


def page(records: Sequence[Record], limit: int) -> Page[Record]:
    """`records` has more than `limit` if there is a further page."""
    last_id = str(vars(records[limit - 1])["id"]) if len(records) > limit else None
    return Page(items=list(records[:limit]), next_cursor=last_id)
