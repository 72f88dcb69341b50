"""Small shared values outside the log: settings and daily budgets."""

import json
from typing import Any

from sqlalchemy import bindparam, select

from thawline.store.database import Session
from thawline.store.schema import budgets, settings

_SETTING = select(settings.c.value).where(settings.c.name == bindparam("name"))
_BUDGET = budgets.c.name == bindparam("name"), budgets.c.day == bindparam("day")
_SPENT = select(budgets.c.spent).where(*_BUDGET)
_SINCE = select(budgets.c.name, budgets.c.spent).where(budgets.c.day >= bindparam("day"))
_FORGET = budgets.delete().where(*_BUDGET)


def get(session: Session, name: str, default: Any = None) -> Any:
    text = session.value(_SETTING, name=name)
    return default if text is None else json.loads(text)


def put(session: Session, name: str, value: Any) -> None:
    session.replace(settings, [(name, json.dumps(value))])


def spent(session: Session, name: str, day: str) -> float:
    return session.value(_SPENT, name=name, day=day) or 0.0


def spent_since(session: Session, day: str) -> list[tuple[str, float]]:
    return session.rows(_SINCE, day=day)


def spend(session: Session, name: str, day: str, amount: float, limit: float | None) -> bool:
    total = max(0.0, spent(session, name, day) + amount)
    if limit is not None and amount >= 0 and total > limit:
        return False
    session.run(_FORGET, name=name, day=day)
    session.insert(budgets, [(name, day, total)])
    return True
