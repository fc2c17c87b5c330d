"""An application's reply that comes as server-sent events."""

import json
from collections.abc import Sequence
from typing import Any

_END = "[DONE]"
_FAILURES = ("error", "response.failed")


def events_in(body: bytes) -> list[Any]:
    """The data of each event. Raises `ValueError` if one reports a failure, since the text before it is not whole."""
    import httpx2

    # The blank line ends a last event that the server left open.
    response = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=body + b"\n\n", request=httpx2.Request("GET", "/")
    )
    events = [each for each in httpx2.EventSource(response, max_event_size=None) if each.data.strip() != _END]
    values = [_parsed(each.data) for each in events]
    for event, value in zip(events, values, strict=True):
        kind = value.get("type") if isinstance(value, dict) else None
        if event.event in _FAILURES or kind in _FAILURES or (isinstance(value, dict) and value.get("error")):
            raise ValueError(f"it reports an error: {event.data[:300]}")
    if (
        values
        and values[-1] is None
        and any(isinstance(value, dict) for value in values)
        and events[-1].data[:1] == "{"
    ):
        raise ValueError("it breaks off in the middle of an event.")
    # A piece of plain text, such as 42, may happen to be JSON too.
    are_quoted = all(isinstance(value, str | dict) for value in values)
    return [
        value if are_quoted or isinstance(value, dict) else event.data
        for event, value in zip(events, values, strict=True)
    ]


def joined(field: str, path: Any, events: Sequence[Any]) -> Any:
    """The pieces of the output make one text, and lists make one list. Any other field has its last value."""
    whole = path.search(list(events)) if path.expression.startswith("[") else [*map(path.search, events)]
    if not isinstance(whole, list):
        return whole
    found = [each for each in whole if each is not None]
    if not found:
        return None
    if field == "actual_output" and all(isinstance(each, str) for each in found):
        return "".join(found)
    if all(isinstance(each, list) for each in found):
        return [item for each in found for item in each]
    return found if path.expression.startswith("[") else found[-1]


def _parsed(data: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
