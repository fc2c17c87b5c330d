"""Taking events in: checked as a dataset's rows are, redacted, and stored before they are acknowledged."""

import json
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS, as_text
from calibrant.core.errors import CalibrantError, UsageError
from calibrant.core.limits import MAX_EVENT_CHARACTERS, MAX_EVENTS_PER_REQUEST, MAX_INGEST_BYTES
from calibrant.datasets.columns import MESSAGES, Columns, Finder
from calibrant.datasets.dataset import structured, with_conversation
from calibrant.monitoring.monitor import SPAN_ID, Clock, Monitor, event_key
from calibrant.monitoring.redaction import PersonalDataRedactor
from calibrant.project.workspace import Workspace
from calibrant.store.events import Arrival
from calibrant.store.schema.base import to_json

RETRY_AFTER_SECONDS = 5
_LONGEST_ID = 200
_SOURCE = "The request"


class TooLargeError(UsageError):
    pass


class BacklogFullError(CalibrantError):
    pass


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int


def unpacked(body: bytes, encoding: str, limit: int = MAX_INGEST_BYTES) -> bytes:
    """The body without its `Content-Encoding`. It never unpacks more than the limit."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise UsageError(f"The encoding '{encoding[:40]}' is not supported. Send gzip, or no compression.")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = unpacker.decompress(body, limit + 1)
    except zlib.error:
        raise UsageError(f"The body is not valid {encoding}.") from None
    if len(plain) > limit:
        raise TooLargeError(f"Unpacked, the body is over {limit // 10**6} MB. Send smaller batches.")
    if not unpacker.eof or unpacker.unused_data:
        raise UsageError(f"The body is not one whole {encoding} stream.")
    return plain


def json_in(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not valid JSON: {error}.") from None


def events_in(body: bytes) -> list[Any]:
    sent = json_in(body)
    if not isinstance(sent, dict) or not isinstance(events := sent.get("events"), list):
        raise UsageError('The body must be {"events": [{"input": ..., "actual_output": ...}, ...]}.')
    return events


def ingest(workspace: Workspace, monitor: Monitor, events: Sequence[Any], clock: Clock = time.time) -> Receipt:
    """Store all the events, or none. Once this returns, they would survive the death of the process."""
    intake = Intake(monitor, len(events))
    try:
        arrivals = [intake.arrival(f"events[{index}]", event) for index, event in enumerate(events)]
    except UsageError as error:
        raise type(error)(error.message, "Nothing was stored.") from None
    return store_arrivals(workspace, monitor, arrivals, clock)


def store_arrivals(workspace: Workspace, monitor: Monitor, arrivals: Sequence[Arrival], clock: Clock) -> Receipt:
    distinct = list({each.key: each for each in reversed(arrivals)}.values())[::-1]
    accepted = workspace.store.events.add(monitor.name, distinct, clock(), monitor.live.max_backlog)
    if accepted is None:
        raise BacklogFullError(
            f"The backlog of '{monitor.name}' is full at {monitor.live.max_backlog:,} events, so nothing was stored. "
            "Send them again shortly. If this lasts, lower `sample` or add workers."
        )
    return Receipt(accepted, len(arrivals) - accepted)


class Intake:
    """Turns what one request sent into what is stored."""

    def __init__(self, monitor: Monitor, count: int) -> None:
        if count > MAX_EVENTS_PER_REQUEST:
            raise TooLargeError(f"A request holds at most {MAX_EVENTS_PER_REQUEST:,} events. Send smaller batches.")
        known = ("id", "group", *STANDARD_FIELDS, MESSAGES, *monitor.definition["wanted"])
        self._columns = Columns(REQUIRED_FIELDS, known, monitor.definition["columns"])
        self._redactor = PersonalDataRedactor(monitor.live.redact) if monitor.live.redact else None
        self._names: dict[tuple[str, ...], tuple[list[str], dict[str, Finder]]] = {}

    def arrival(self, place: str, event: Any) -> Arrival:
        where = f"{_SOURCE}, {place}"
        fields = structured(self._named(place, event), where)
        if MESSAGES in fields and "actual_output" not in fields:
            fields = with_conversation(fields, where)
        row_id = as_text(fields.pop("id", None)).strip() or secrets.token_hex(12)
        if len(row_id) > _LONGEST_ID:
            raise UsageError(f"{where}: the id is over {_LONGEST_ID} characters. Shorten it.")
        key, encoded = event_key(row_id), to_json(fields)
        if len(encoded) > MAX_EVENT_CHARACTERS and len(json.dumps(fields, ensure_ascii=False)) > MAX_EVENT_CHARACTERS:
            raise TooLargeError(f"{where}: the event is over {MAX_EVENT_CHARACTERS:,} characters. Shorten it.")
        if self._redactor is None:
            return Arrival(key, row_id, encoded)
        try:
            shown_id = (
                row_id if SPAN_ID.fullmatch(row_id) or self._redactor.text(row_id) == row_id else f"redacted-{key[:12]}"
            )
            return Arrival(key, shown_id, to_json(self._redactor.value(fields)))
        except TimeoutError:
            raise UsageError(f"{where}: a `redact` pattern takes too long on this event. Simplify it.") from None

    def redacted(self, value: Any) -> Any:
        return self._redactor.value(value) if self._redactor else value

    def _named(self, place: str, event: Any) -> dict[str, Any]:
        if not isinstance(event, dict):
            raise UsageError(f"{_SOURCE}, {place}: each event must be an object of named fields.")
        keys = tuple(event)
        if keys not in self._names:
            if lacking := [name for name in self._columns.lacking(keys) if name in REQUIRED_FIELDS]:
                wanted = self._columns.mapped.get(lacking[0], lacking[0])
                raise UsageError(f"{_SOURCE}, {place}: there is no '{wanted}'. Add it, or map it under `columns`.")
            names = self._columns.rename(keys)
            if len(set(names)) < len(names):
                twice = Counter(names).most_common(1)[0][0]
                raise UsageError(f"{_SOURCE}, {place}: two fields are named '{twice}'. Rename or remove one.")
            self._names[keys] = names, self._columns.derived(keys)
        names, derived = self._names[keys]
        fields = dict(zip(names, event.values(), strict=True))
        return fields | {name: find(event) for name, find in derived.items()} if derived else fields
