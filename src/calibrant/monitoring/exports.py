"""Sending a monitor's results on: as OpenTelemetry events, to Langfuse and to Phoenix."""

import base64
import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant.core.case import well_formed
from calibrant.core.errors import UsageError
from calibrant.core.formats import explained
from calibrant.core.hashing import digest
from calibrant.core.result import Result
from calibrant.core.secrets import Secrets
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.monitor import SPAN_ID
from calibrant.monitoring.webhooks import RETRY_SECONDS
from calibrant.project.alerts import timestamp
from calibrant.project.live import Destination, Langfuse, Phoenix
from calibrant.runs.addresses import ForbiddenAddressError, guarded_session
from calibrant.store.events import Event

_AT_ONCE = 100
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class _Score:
    id: str
    """The same at every try."""
    event: Event
    result: Result
    """Under its metric's name."""
    trace: str
    span: str

    @property
    def explanation(self) -> str:
        return explained(self.result).partition(". ")[2] if self.result.criteria else self.result.reason


def _otlp(scores: Sequence[_Score]) -> bytes:
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    request = ExportLogsServiceRequest()
    resource = request.resource_logs.add()
    resource.resource.attributes.add(key="service.name").value.string_value = "calibrant"
    logs = resource.scope_logs.add(scope={"name": "calibrant"})
    for each in scores:
        result, ids = each.result, {"trace_id": bytes.fromhex(each.trace), "span_id": bytes.fromhex(each.span)}
        record = logs.log_records.add(
            event_name="gen_ai.evaluation.result", time_unix_nano=int(each.event.received_at * 1e9), **ids
        )
        texts = {
            "log.record.uid": each.id,
            "gen_ai.evaluation.name": result.metric,
            "gen_ai.evaluation.score.label": "" if result.status == "error" else result.status,
            "gen_ai.evaluation.explanation": each.explanation,
            "gen_ai.response.id": "" if each.span else each.event.case.id,
            "error.type": result.error,
            "calibrant.contract": result.contract,
        }
        for key, text in ((key, text) for key, text in texts.items() if text):
            record.attributes.add(key=key).value.string_value = well_formed(text)
        if result.score is not None:
            record.attributes.add(key="gen_ai.evaluation.score.value").value.double_value = result.score
    return bytes(request.SerializeToString())


def _langfuse(scores: Sequence[_Score]) -> bytes:
    # The same id and timestamp update a score, where another timestamp would add one.
    return _json(
        [
            {"id": each.id, "timestamp": timestamp(each.event.received_at), "traceId": each.trace}
            | ({"observationId": each.span} if each.span else {})
            | {
                "name": each.result.metric,
                "value": each.result.score,
                "dataType": "NUMERIC",
                "comment": each.explanation,
            }
            | {"metadata": {"status": each.result.status, "contract": each.result.contract}}
            for each in scores
        ]
    )


def _phoenix(scores: Sequence[_Score]) -> bytes:
    annotations = [
        {
            "span_id": each.span,
            "name": each.result.metric,
            "identifier": each.id,
            "metadata": {"contract": each.result.contract},
        }
        | {"annotator_kind": "LLM" if (each.result.decided_by or "").startswith("judge") else "CODE"}
        | {"result": {"label": each.result.status, "score": each.result.score, "explanation": each.explanation}}
        for each in scores
    ]
    return _json({"data": annotations})


def _json(value: Any) -> bytes:
    return json.dumps(value).encode()


@dataclass(frozen=True)
class _Protocol:
    path: str
    encode: Callable[[Sequence[_Score]], bytes]
    needs: str = ""
    """The id without which a score has no place there."""
    content_type: str = "application/json"
    overwrites: bool = True
    """Whether sending a score twice leaves one."""


_PROTOCOLS = {
    "otlp": _Protocol("/v1/logs", _otlp, content_type="application/x-protobuf", overwrites=False),
    "langfuse": _Protocol("/api/public/scores", _langfuse, "trace"),
    "phoenix": _Protocol("/v1/span_annotations?sync=true", _phoenix, "span"),
}


async def send_results(context: MonitorContext) -> int:
    """Send one batch. Gives how many results it dealt with."""
    monitor, exports = context.monitor, context.store.exports
    name, due, tries = exports.due(monitor.name, context.clock(), _AT_ONCE)
    if not (destination := monitor.live.export.destinations.get(name)):
        exports.end(monitor.name, name, due, None)
        return len(due)
    protocol = _PROTOCOLS[name]
    # Only OTLP has a way to say "could not judge".
    scores = {
        index: _score(context, *pair) for index, pair in enumerate(due) if name == "otlp" or pair[1].score is not None
    }
    placed = {index: each for index, each in scores.items() if not protocol.needs or getattr(each, protocol.needs)}
    if not protocol.overwrites:  # A crash from here on must lose these, rather than double them.
        exports.end(monitor.name, name, due, None)
    outcomes = dict.fromkeys(placed, await _post(destination, protocol, [*placed.values()]) if placed else "sent")
    if len(placed) > 1 and "refused" in outcomes.values() and protocol.overwrites:  # One score may be the cause.
        outcomes = {index: await _post(destination, protocol, [each]) for index, each in placed.items()}
    can_retry = ("refused", "unavailable", *["unknown"] * protocol.overwrites) if tries < len(RETRY_SECONDS) else ()
    again = {index for index, outcome in outcomes.items() if outcome in can_retry}
    if again:
        exports.end(
            monitor.name, name, [due[index] for index in again], context.clock() + RETRY_SECONDS[tries], tries + 1
        )
    exports.end(monitor.name, name, [pair for index, pair in enumerate(due) if index not in again], None)
    if lost := len(scores) - len(again) - [*outcomes.values()].count("sent"):
        exports.count_unsent(monitor.name, name, lost, context.clock())
    return len(due)


def _score(context: MonitorContext, event: Event, result: Result) -> _Score:
    traced = SPAN_ID.fullmatch(event.case.id)
    ids = traced.groups() if traced else [event.case.text(name).lower() for name in ("trace_id", "span_id")]
    trace, span = (
        each if re.fullmatch(f"[0-9a-f]{{{size}}}", each) else "" for each, size in zip(ids, (32, 16), strict=True)
    )
    title = next((each.name for each in context.monitor.metrics if each.key == result.metric), result.metric)
    score_id = uuid.UUID(digest([context.monitor.name, event.key, result.metric], 32))
    return _Score(str(score_id), event, replace(result, metric=title), trace, span)


async def _post(destination: Destination, protocol: _Protocol, scores: Sequence[_Score]) -> str:
    """`sent`; `refused` or `unavailable`, where it surely was not taken; or `unknown`."""
    import aiohttp

    try:
        secrets = Secrets(destination.written(), "The export")
        url = secrets.fill(destination.url, str).rstrip("/").removesuffix(protocol.path) + protocol.path
        headers = {name: secrets.fill(value, str) for name, value in destination.headers.items()}
        if isinstance(destination, Langfuse):
            keys = secrets.fill(f"{destination.public_key}:{destination.secret_key}", str)
            headers["Authorization"] = f"Basic {base64.b64encode(keys.encode()).decode()}"
        elif isinstance(destination, Phoenix) and destination.api_key:
            headers["Authorization"] = secrets.fill(f"Bearer {destination.api_key}", str)
        options: dict[str, Any] = {
            "headers": headers | {"Content-Type": protocol.content_type},
            "data": protocol.encode(scores),
        }
        async with (
            guarded_session(url, _TIMEOUT_SECONDS) as client,
            client.post(url, allow_redirects=False, **options) as reply,
        ):
            if reply.status in (207, 400, 404, 422):
                return "refused"
            return "sent" if reply.status < 300 else "unknown" if reply.status == 504 else "unavailable"
    except (UsageError, ForbiddenAddressError, aiohttp.ClientConnectorError):
        return "unavailable"
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return "unknown"
