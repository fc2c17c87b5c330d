"""Taking events in as OpenTelemetry traces, over OTLP/HTTP in protobuf or JSON."""

import base64
import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from calibrant.core.case import well_formed
from calibrant.core.errors import UsageError
from calibrant.monitoring.genai import fields_of
from calibrant.monitoring.ingest import Intake, json_in, store_arrivals
from calibrant.monitoring.monitor import Clock, Monitor
from calibrant.project.workspace import Workspace


def ingest_traces(
    workspace: Workspace, monitor: Monitor, body: bytes, *, as_json: bool, clock: Clock = time.time
) -> bytes:
    """Store each span that holds an answer, and give OTLP's reply. A span that cannot be read is rejected alone."""
    spans = list(_spans(_decoded(body, as_json)))
    intake = Intake(monitor, len(spans))
    arrivals, problems = [], []
    for span, shared in spans:
        span_id = f"{_hex(span.trace_id, 16)}-{_hex(span.span_id, 8)}".strip("-")
        try:
            if (event := _event(monitor, span, shared)) is not None:
                arrivals.append(intake.arrival(f"span {span_id}", {"id": span_id, **event}))
        except (UsageError, RecursionError) as error:
            problems.append(f"The span '{span.name[:80]}' was left out: {error}")
    store_arrivals(workspace, monitor, arrivals, clock)
    reply = ExportTraceServiceResponse()
    if problems:
        reply.partial_success.rejected_spans = len(problems)
        reply.partial_success.error_message = well_formed(problems[0][:1000])
    return json_format.MessageToJson(reply, indent=None).encode() if as_json else reply.SerializeToString()


def _decoded(body: bytes, as_json: bool) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    sent = json_in(body) if as_json else {}
    if not isinstance(sent, dict):
        raise UsageError('The body must be an OTLP trace request: {"resourceSpans": [...]}.')
    try:
        if as_json:
            # Cutting a value short can leave half a character, which protobuf refuses.
            json_format.Parse(well_formed(json.dumps(sent, ensure_ascii=False)), request, ignore_unknown_fields=True)
        else:
            request.ParseFromString(body)
    except (DecodeError, json_format.ParseError, RecursionError) as error:
        raise UsageError(f"The body is not an OTLP trace request: {str(error)[:300]}") from None
    return request


def _spans(request: ExportTraceServiceRequest) -> Iterator[tuple[Span, dict[str, Any]]]:
    for group in request.resource_spans:
        shared = _attributes(group.resource.attributes)
        yield from ((span, shared) for scope in group.scope_spans for span in scope.spans)


def _event(monitor: Monitor, span: Span, shared: dict[str, Any]) -> dict[str, Any] | None:
    attributes = _attributes(each for event in span.events for each in event.attributes) | _attributes(span.attributes)
    operations = monitor.live.operations
    if operations and attributes.get("gen_ai.operation.name") not in operations:
        return None
    fields = fields_of(attributes, failed=span.status.code == Status.STATUS_CODE_ERROR)
    if fields is None:
        return None
    # Other attributes are kept only if the plan names them.
    mapped = monitor.definition["columns"]
    named = (*monitor.definition["wanted"], *mapped.values())
    kept = {name: found[name] for found in (shared, attributes) for name in named if name in found}
    return kept | {mapped.get(name, name): value for name, value in fields.items() if mapped.get(name) not in kept}


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    return getattr(value, kind) if kind else None


def _hex(identifier: bytes, size: int) -> str:
    """OTLP's JSON writes ids in hex, which protobuf has read as base64, half as long again."""
    return base64.b64encode(identifier).decode().lower() if 2 * len(identifier) == 3 * size else identifier.hex()
