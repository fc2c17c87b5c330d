"""The spans of traces that are not whole yet, and the count of those that gave no event."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from calibrant.core.days import day_of
from calibrant.core.limits import MAX_TRACE_SECONDS
from calibrant.store.database import Repository
from calibrant.store.events import Tally, add_tallies
from calibrant.store.schema.monitors import monitor_spans

LEFT_OUT = "span_left_out"
"""The kind of their tallies, whose subject is the reason."""

_spans = monitor_spans.c
_AT_ONCE = 500
_LATE_SECONDS = 30
"""How long a trace is kept after its root, so that a late span still finds its parents."""


@dataclass
class WaitingTrace:
    trace: str
    ends_at: float
    is_over: bool = False
    """Its time is up."""
    batches: list[str] = field(default_factory=list)
    steps: list[Any] = field(default_factory=list)


class Traces(Repository):
    def sizes(self, monitor: str, traces: Sequence[str]) -> dict[str, int]:
        """How many spans are held of each that has any."""
        query = select(_spans.trace, func.sum(_spans.size)).where(_spans.monitor == monitor).group_by(_spans.trace)
        pages = (traces[at : at + _AT_ONCE] for at in range(0, len(traces), _AT_ONCE))
        return {
            trace: int(size) for page in pages for trace, size in self._db.read(query.where(_spans.trace.in_(page)))
        }

    def count(self, monitor: str) -> int:
        """Of the batches whose traces' roots have not come."""
        return self._db.read(select(func.count()).where(_spans.monitor == monitor, ~_spans.has_ended)).scalar() or 0

    def add(
        self, monitor: str, traces: Sequence[tuple[str, list[Any], bool]], now: float, waits: tuple[float, float]
    ) -> None:
        """Each comes with whether it has ended. `waits` are the seconds until it is due if so, and if not."""
        rows = [
            {"monitor": monitor, "trace": trace, "batch": secrets.token_hex(6), "size": len(steps), "steps": steps}
            | {"received_at": now, "has_ended": has_ended, "due_at": now + waits[not has_ended]}
            for trace, steps, has_ended in traces
        ]
        # A trace that goes on is put off, but only for so long.
        going = (
            _spans.monitor == monitor,
            _spans.trace == bindparam("going"),
            ~_spans.has_ended,
            _spans.due_at < now + waits[1],
        )
        young = _spans.received_at > now - MAX_TRACE_SECONDS
        if rows:
            with self._db.writing() as connection:
                later = update(monitor_spans).where(*going, young).values(due_at=now + waits[1])
                connection.execute(later, [{"going": row["trace"]} for row in rows])
                connection.execute(insert(monitor_spans), rows)

    def has_due(self, monitor: str, now: float) -> bool:
        return self._db.read(self._due(monitor, now).limit(1)).scalar() is not None

    def due(self, monitor: str, now: float) -> list[WaitingTrace]:
        names = self._db.read(self._due(monitor, now).order_by(_spans.due_at).limit(_AT_ONCE)).scalars().all()
        query = (
            select(monitor_spans).where(_spans.monitor == monitor, _spans.trace.in_(names)).order_by(_spans.received_at)
        )
        traces: dict[str, WaitingTrace] = {}
        for row in self._db.read(query):
            each = traces.setdefault(row.trace, WaitingTrace(row.trace, row.received_at + MAX_TRACE_SECONDS))
            if row.has_ended:
                each.ends_at = min(each.ends_at, row.received_at + _LATE_SECONDS)
            each.is_over = now >= each.ends_at
            each.batches.append(row.batch)
            each.steps += row.steps
        return list(traces.values())

    def settle(self, monitor: str, traces: Sequence[WaitingTrace]) -> None:
        """Forget those that are over. The others wait for more spans, or for their time to be up."""
        mine = (_spans.monitor == monitor, _spans.trace == bindparam("name"), _spans.batch == bindparam("part"))
        with self._db.writing() as connection:
            for statement, is_over in (
                (delete(monitor_spans), True),
                (update(monitor_spans).values(due_at=bindparam("at")), False),
            ):
                rows = [
                    {"name": each.trace, "part": batch} | ({} if is_over else {"at": each.ends_at})
                    for each in traces
                    for batch in each.batches
                    if each.is_over == is_over
                ]
                if rows:
                    connection.execute(statement.where(*mine), rows)

    def count_left_out(self, monitor: str, reasons: Mapping[str, int], now: float) -> None:
        if reasons:
            with self._db.writing() as connection:
                amounts = {(day_of(now), Tally("", "", LEFT_OUT, why)): spans for why, spans in reasons.items()}
                add_tallies(self._db, connection, monitor, amounts)

    def forget_older_than(self, monitor: str, moment: float) -> None:
        self._db.write(delete(monitor_spans).where(_spans.monitor == monitor, _spans.received_at < moment))

    def _due(self, monitor: str, now: float) -> Any:
        return select(_spans.trace).where(_spans.monitor == monitor, _spans.due_at <= now)
