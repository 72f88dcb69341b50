"""Enrolments and served lists from a time on, however many they are."""

from collections.abc import Iterator
from itertools import chain

from sqlalchemy import select

from thawline.domain.log import Exposure
from thawline.store import rows
from thawline.store.database import Row
from thawline.store.schema import enrolments, exposures
from thawline.store.store import Store


def assignments(store: Store, since: int) -> Iterator[Row]:
    with store.database.snapshot(no_timeout=True) as session:
        for page in session.stream(select(enrolments).where(enrolments.c.time >= since)):
            yield from page


def lists(store: Store, since: int, last_id: int) -> Iterator[Exposure]:
    # The `+ 0` makes the database page by id, and not sort the period's rows for each page.
    query = select(exposures).where(exposures.c.time + 0 >= since, exposures.c.id <= last_id)
    return map(rows.to_exposure, chain.from_iterable(store.exposures.database.pages(query, 0)))
