"""Running totals, kept in the transaction of what they count. They name no study, and so outlive its deletion."""

import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import text
from sqlalchemy.orm import Session

COUNT, SUM, BEYOND = "count", "sum", "+Inf"

_ADD = text(
    "UPDATE tallies SET total = total + :amount, changed_at = :now WHERE (name, label, part) = (:name, :label, :part)"
)
_BEGIN = text(
    "INSERT INTO tallies (name, label, part, total, changed_at) VALUES (:name, :label, :part, 0, :now) "
    "ON CONFLICT DO NOTHING"
)
"""Only for a row that is missing: on PostgreSQL each try uses up an id."""


@dataclass(frozen=True)
class Counter:
    name: str
    description: str
    label: str

    def add(self, session: Session, label: str) -> None:
        _note(session, self.name, label, COUNT, 1)


@dataclass(frozen=True)
class Histogram:
    name: str
    description: str
    label: str
    bounds: tuple[float, ...]
    """Counts are stored under these, so other bounds need another name."""

    @property
    def buckets(self) -> list[str]:
        return [*(str(float(bound)) for bound in self.bounds), BEYOND]

    def observe(self, session: Session, label: str, value: float) -> None:
        value = max(value, 0)  # Two machines' clocks may differ.
        _note(session, self.name, label, self.buckets[bisect_left(self.bounds, value)], 1)
        _note(session, self.name, label, SUM, value)


def save_tallies(session: Session) -> None:
    """A transaction's last act. All writers share these rows, so they lock them last and in one order."""
    session.flush()
    for (name, label, part), amount in sorted(session.info.pop("tallies", {}).items()):
        values = {"name": name, "label": label, "part": part, "amount": amount, "now": time.time()}
        if not session.connection().execute(_ADD, values).rowcount:
            session.execute(_BEGIN, values)
            session.execute(_ADD, values)


def _note(session: Session, name: str, label: str, part: str, amount: float) -> None:
    session.info.setdefault("tallies", defaultdict(float))[name, label, part] += amount
