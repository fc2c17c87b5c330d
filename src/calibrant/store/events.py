"""A monitor's events: the queue that they wait in, their results, and the tallies by day."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    Text,
    bindparam,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    type_coerce,
    update,
)

from calibrant.core.case import Case
from calibrant.core.days import DAY, day_of
from calibrant.core.hashing import digest
from calibrant.core.result import Result, Status
from calibrant.store.database import Database, Repository
from calibrant.store.results import detail_of, result_from
from calibrant.store.schema.base import to_json
from calibrant.store.schema.monitors import (
    monitor_counts,
    monitor_events,
    monitor_exports,
    monitor_queue,
    monitor_results,
    monitor_tallies,
)

_events, _queue, _results, _counts = monitor_events.c, monitor_queue.c, monitor_results.c, monitor_counts.c
_EVENT = (_events.number, _events.key, _events.received_at, _events.row_id, _events.fields)
_RESULT = (_results.metric, _results.contract, _results.status, _results.score, _results.detail)
_DELETE_AT_ONCE = 2000


@dataclass(frozen=True)
class EventFilter:
    status: str = ""
    """That of some result, or `pass` for all. Or `waiting`, or `unscored` for an event that was not sampled."""
    metric: str = ""
    containing: str = ""


class Arrival(NamedTuple):
    key: str
    """A hash of the id."""
    row_id: str
    fields: str
    """As ASCII JSON."""


@dataclass(frozen=True, slots=True)
class Event:
    number: int
    key: str
    received_at: float
    case: Case
    failures: int = 0
    """How often the judge was out of reach for it, or its worker died."""


class Tally(NamedTuple):
    metric: str
    contract: str
    kind: str
    subject: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    event: Event
    scored: bool
    """Every metric saw it."""
    over_budget: bool = False
    results: Sequence[tuple[Result, bool]] = ()
    """Each names its metric by key, and comes with whether it counts towards the pass rate."""
    tallies: Sequence[Tally] = ()


@dataclass(frozen=True)
class Counts:
    received: int = 0
    waiting: int = 0
    scored: int = 0
    over_budget: int = 0


@dataclass(frozen=True)
class Days:
    """The events that arrived from the day `first` until before the day `past`."""

    monitor: str
    first: int
    past: int
    conditions: tuple[Any, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        span = (_events.received_at >= float(self.first * DAY), _events.received_at < float(self.past * DAY))
        object.__setattr__(self, "conditions", (_events.monitor == self.monitor, *span))


class Events(Repository):
    def counts(self, monitor: str) -> Counts:
        return next(iter(self._db.records(Counts, monitor_counts, monitor=monitor)), Counts())

    def add(self, monitor: str, arrivals: Sequence[Arrival], now: float, max_backlog: int) -> int | None:
        """Store and queue those whose ids are new, and give their number. With a full backlog: none, and None."""
        rows = [{"monitor": monitor, "received_at": now, **each._asdict()} for each in arrivals]
        with self._db.writing() as connection:
            if _lock(connection, monitor) >= max_backlog:
                return None
            adding = self._db.insert(monitor_events).on_conflict_do_nothing().returning(_events.number)
            numbers = connection.scalars(adding, rows).all() if rows else []
            if numbers:
                place = {"monitor": monitor, "free_at": 0.0, "holder": "", "failures": 0}
                connection.execute(insert(monitor_queue), [{"event": number, **place} for number in numbers])
                _count(connection, monitor, received=len(numbers), waiting=len(numbers))
            return len(numbers)

    def claim(self, monitor: str, holder: str, limit: int, now: float) -> list[Event]:
        """Take the oldest events that nobody holds. Any that `holder` has come first: its process died on them."""
        mine = (_queue.monitor == monitor, _queue.holder == holder)
        with self._db.writing() as connection:
            if not connection.execute(update(monitor_queue).where(*mine).values(failures=_queue.failures + 1)).rowcount:
                oldest = _free(monitor, now).order_by(_queue.event).limit(limit).with_for_update(skip_locked=True)
                taken = update(monitor_queue).where(_queue.event.in_(connection.scalars(oldest).all()))
                connection.execute(taken, {"holder": holder})
        query = select(*_EVENT, _queue.failures).join(monitor_queue).where(*mine)
        return [_event(*row) for row in self._db.read(query.order_by(_queue.event))]

    def has_free(self, monitor: str, now: float) -> bool:
        return self._exists(_free(monitor, now))

    def has_waiting(self, days: Days) -> bool:
        return self._exists(select(_queue.event).join(monitor_events).where(*days.conditions))

    def release(self, monitor: str, holder: str, failed: int | None = None, free_at: float = 0.0) -> None:
        """Put back all that the holder has, or the one event that `failed`."""
        held = update(monitor_queue).where(_queue.monitor == monitor, _queue.holder == holder)
        if failed is not None:
            held = held.where(_queue.event == failed).values(failures=_queue.failures + 1, free_at=free_at)
        self._db.write(held.values(holder=""))

    def drop_waiting(self, monitor: str, tallies: Sequence[Tally]) -> None:
        """They stay stored, but are not scored. Each counts in those tallies."""
        waiting = select(_events.received_at).join(monitor_queue).where(_queue.monitor == monitor)
        with self._db.writing() as connection:
            _lock(connection, monitor)
            days = [*map(day_of, connection.scalars(waiting))]
            connection.execute(delete(monitor_queue).where(_queue.monitor == monitor))
            add_tallies(self._db, connection, monitor, Counter((day, tally) for day in days for tally in tallies))
            _count(connection, monitor, waiting=-len(days))

    def are_held_by(self, monitor: str, holder: str) -> bool:
        return self._exists(select(_queue.event).where(_queue.monitor == monitor, _queue.holder == holder))

    def finish(self, monitor: str, outcomes: Sequence[Outcome], destinations: Sequence[str] = ()) -> int:
        """Take the events off the queue and store what became of them. An event's first outcome stands."""
        leaving = delete(monitor_queue).where(_queue.event.in_([each.event.number for each in outcomes]))
        with self._db.writing() as connection:
            _lock(connection, monitor)
            left = set(connection.scalars(leaving.returning(_queue.event)))
            outcomes = [each for each in outcomes if each.event.number in left]
            results = [
                {"event": each.event.number, "metric": result.metric, "contract": result.contract, "sampled": sampled}
                | {"status": result.status, "score": result.score, "detail": detail_of(result)}
                for each in outcomes
                for result, sampled in each.results
            ]
            if results:
                connection.execute(insert(monitor_results), results)
            if results and destinations:
                place = {"monitor": monitor, "send_at": 0.0, "tries": 0}
                exports = [{"event": each["event"], "metric": each["metric"], **place} for each in results]
                connection.execute(
                    insert(monitor_exports), [each | {"destination": to} for each in exports for to in destinations]
                )
            tallies = Counter((day_of(each.event.received_at), tally) for each in outcomes for tally in each.tallies)
            add_tallies(self._db, connection, monitor, tallies)
            scored, over_budget = sum(each.scored for each in outcomes), sum(each.over_budget for each in outcomes)
            _count(connection, monitor, waiting=-len(left), scored=scored, over_budget=over_budget)
        return len(left)

    def tallies(self, monitor: str, first_day: int = 0) -> dict[int, Counter[Tally]]:
        columns = monitor_tallies.c
        query = select(columns.day, columns.amount, *(columns[name] for name in Tally._fields))
        days: dict[int, Counter[Tally]] = {}
        for day, amount, *tally in self._db.read(
            query.where(columns.monitor == monitor, columns.day >= first_day).order_by(columns.day)
        ):
            days.setdefault(day, Counter())[Tally(*tally)] += amount
        return days

    def first_day(self, monitor: str, since: int) -> int | None:
        """The first day from `since` on which an event arrived."""
        query = select(func.min(_events.received_at)).where(
            _events.monitor == monitor, _events.received_at >= float(since * DAY)
        )
        moment = self._db.read(query).scalar()
        return None if moment is None else day_of(moment)

    def some(self, days: Days, limit: int) -> list[Event]:
        """A uniform sample: those with the lowest hashes."""
        picked = select(_events.number).where(*days.conditions).order_by(_events.key.concat("")).limit(limit)
        return [_event(*row) for row in self._db.read(select(*_EVENT).where(_events.number.in_(picked)))]

    def some_judged(
        self, days: Days, metric: str, contract: str, status: Status, limit: int
    ) -> tuple[list[tuple[Event, Result]], int]:
        """A uniform sample of the results with that status, and the number of all such."""
        wanted = (_results.metric == metric, _results.contract == contract, _results.status == status, _results.sampled)
        found = select(_events.number).join(monitor_results).where(*days.conditions, *wanted)
        with self._db.reading() as connection:
            total = connection.scalar(select(func.count()).select_from(found.subquery())) or 0
            picked = connection.scalars(found.order_by(_events.key.concat("")).limit(limit)).all()
        return self.with_results(_events.number.in_(picked), _results.metric == metric), total

    def latest(
        self, monitor: str, limit: int | None, *, statuses: Sequence[Status] = (), key: str | None = None
    ) -> list[tuple[Event, Result]]:
        """The newest results, or those of the event with that key."""
        conditions = [_events.monitor == monitor]
        conditions += [_results.status.in_(statuses)] if statuses else []
        conditions += [_events.key == key] if key else []
        return self.with_results(*conditions, limit=limit)

    def page(
        self, monitor: str, wanted: EventFilter, limit: int, before: int | None = None
    ) -> list[tuple[Event, list[Result]]]:
        """From the newest back, each with all its results."""
        conditions = [_events.monitor == monitor, *([] if before is None else [_events.number < before])]
        has_result, is_waiting = (
            exists().where(_results.event == _events.number),
            exists().where(_queue.event == _events.number),
        )
        if wanted.metric:
            has_result = has_result.where(_results.metric == wanted.metric)
        if wanted.status in ("waiting", "unscored"):
            conditions += [is_waiting] if wanted.status == "waiting" else [~is_waiting, ~has_result]
        elif wanted.status == "pass":
            conditions += [has_result, ~has_result.where(_results.status != "pass")]
        elif wanted.status or wanted.metric:
            conditions.append(has_result.where(_results.status == wanted.status) if wanted.status else has_result)
        if wanted.containing:
            spelled = to_json(wanted.containing)[1:-1]
            columns = (_events.fields, type_coerce(_events.row_id, Text))
            conditions.append(or_(*(each.icontains(spelled, autoescape=True) for each in columns)))
        query = select(*_EVENT).where(*conditions).order_by(_events.number.desc()).limit(limit)
        events = {row.number: (_event(*row), list[Result]()) for row in self._db.read(query)}
        for event, result in self.with_results(_events.number.in_(events)):
            events[event.number][1].append(result)
        return list(events.values())

    def verdicts(self, monitor: str, metric: str, contract: str, after: int, limit: int) -> list[tuple[int, bool]]:
        """The latest passes and failures that count, oldest first, each with its event's number."""
        wanted = (
            _results.metric == metric,
            _results.contract == contract,
            _results.sampled,
            _results.score.is_not(None),
        )
        query = (
            select(_results.event, _results.status)
            .join(monitor_events)
            .where(_events.monitor == monitor, _results.event > after, *wanted)
        )
        return [
            (number, status == "pass")
            for number, status in self._db.read(query.order_by(_results.event.desc()).limit(limit))
        ][::-1]

    def last_arrival(self, monitor: str) -> float | None:
        return self._db.read(select(func.max(_events.received_at)).where(_events.monitor == monitor)).scalar()

    def newest(self, monitor: str, limit: int, *, before: int | None = None, after: int | None = None) -> list[Event]:
        """Events by their numbers, the nearest to that one first."""
        query = select(*_EVENT).where(_events.monitor == monitor).limit(limit)
        if after is not None:
            query = query.where(_events.number > after).order_by(_events.number)
        else:
            query = query.where(*([] if before is None else [_events.number < before])).order_by(_events.number.desc())
        return [_event(*row) for row in self._db.read(query)]

    def delete_older_than(self, monitor: str, moment: float) -> int:
        """Delete events with their results, in short transactions that let ingest go on."""
        old = select(_events.number).where(_events.monitor == monitor, _events.received_at < moment)
        deleted = 0
        while True:
            with self._db.writing() as connection:
                _lock(connection, monitor)
                numbers = connection.scalars(old.limit(_DELETE_AT_ONCE)).all()
                waiting = connection.execute(delete(monitor_queue).where(_queue.event.in_(numbers))).rowcount
                connection.execute(delete(monitor_events).where(_events.number.in_(numbers)))
                _count(connection, monitor, waiting=-waiting)
            deleted += len(numbers)
            if len(numbers) < _DELETE_AT_ONCE:
                return deleted

    def with_results(self, *conditions: Any, limit: int | None = None) -> list[tuple[Event, Result]]:
        query = select(*_EVENT, *_RESULT).join(monitor_results).where(*conditions)
        newest_first = query.order_by(_events.received_at.desc(), _events.number.desc(), _results.metric)
        rows = self._db.read(newest_first.limit(limit)).all()
        return [(_event(*row[: len(_EVENT)]), result_from(row.row_id, *row[len(_EVENT) :])) for row in rows]

    def _exists(self, query: Any) -> bool:
        return self._db.read(query.limit(1)).scalar() is not None


_LOCK = select(_counts.waiting).where(_counts.monitor == bindparam("name")).with_for_update()


def _free(monitor: str, now: float) -> Any:
    return select(_queue.event).where(_queue.monitor == monitor, _queue.holder == "", _queue.free_at <= now)


def _lock(connection: Connection, monitor: str) -> int:
    """Gives the backlog."""
    waiting: int = connection.execute(_LOCK, {"name": monitor}).scalar_one()
    return waiting


def _count(connection: Connection, monitor: str, **changes: int) -> None:
    sums = {name: _counts[name] + change for name, change in changes.items()}
    connection.execute(update(monitor_counts).where(_counts.monitor == monitor).values(**sums))


def _event(number: int, key: str, received_at: float, row_id: str, fields: str, failures: int = 0) -> Event:
    return Event(number, key, received_at, Case(row_id, json.loads(fields)), failures)


def add_tallies(
    database: Database, connection: Connection, monitor: str, amounts: Mapping[tuple[int, Tally], int]
) -> None:
    rows = [
        {"monitor": monitor, "day": day, "key": digest(tally), "amount": amount, **tally._asdict()}
        for (day, tally), amount in amounts.items()
    ]
    if rows:
        adding = database.insert(monitor_tallies)
        summed = {"amount": monitor_tallies.c.amount + adding.excluded.amount}
        connection.execute(adding.on_conflict_do_update(index_elements=monitor_tallies.primary_key, set_=summed), rows)
