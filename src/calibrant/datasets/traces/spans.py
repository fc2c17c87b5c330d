"""OTLP trace requests, in protobuf or JSON, as plain spans."""

import base64
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags, Status

from calibrant.core.case import well_formed
from calibrant.core.errors import UsageError


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str
    is_root: bool
    """It has no parent in its own service."""
    name: str
    start: int
    end: int
    failed: bool
    attributes: dict[str, Any]
    """With those of its events."""
    resource: dict[str, Any]


def decode(sent: Any) -> list[Span]:
    """From protobuf's bytes, or from parsed JSON."""
    request = ExportTraceServiceRequest()
    if not isinstance(sent, dict | bytes):
        raise UsageError('This is not an OTLP trace request: {"resourceSpans": [...]}.')
    try:
        if isinstance(sent, dict):
            # Cutting a value short can leave half a character, which protobuf refuses.
            json_format.Parse(well_formed(json.dumps(sent, ensure_ascii=False)), request, ignore_unknown_fields=True)
        else:
            request.ParseFromString(sent)
    except (DecodeError, json_format.ParseError, RecursionError) as error:
        raise UsageError(f"This is not an OTLP trace request: {str(error)[:300]}") from None
    return [
        Span(
            _hex(span.trace_id, 16),
            _hex(span.span_id, 8),
            _hex(span.parent_span_id, 8),
            not span.parent_span_id or bool(span.flags & SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            span.status.code == Status.STATUS_CODE_ERROR,
            _attributes(each for event in span.events for each in event.attributes) | _attributes(span.attributes),
            resource,
        )
        for group in request.resource_spans
        for resource in [_attributes(group.resource.attributes)]
        for scope in group.scope_spans
        for span in scope.spans
    ]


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
    if kind == "double_value" and not math.isfinite(value.double_value):
        return None
    return getattr(value, kind) if kind else None


def _hex(identifier: bytes, size: int) -> str:
    """OTLP's JSON writes ids in hex, which protobuf has read as base64, half as long again."""
    return base64.b64encode(identifier).decode().lower() if 2 * len(identifier) == 3 * size else identifier.hex()
