"""Taking events in as OpenTelemetry traces. A trace's spans wait in the store until it is whole."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from calibrant.core.case import well_formed
from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_SPANS_PER_TRACE
from calibrant.datasets.dataset import json_value
from calibrant.datasets.traces.assembly import assemble
from calibrant.datasets.traces.reasons import FAULTS, REASONS
from calibrant.datasets.traces.spans import decode
from calibrant.datasets.traces.steps import Step, step_of
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.ingest import BacklogFullError, Intake, json_in, store_arrivals
from calibrant.monitoring.monitor import Clock, Monitor
from calibrant.project.workspace import Workspace
from calibrant.store.events import Arrival

_AFTER_THE_ROOT_SECONDS = 2
"""Other services' exporters may be a little behind."""
_QUIET_SECONDS = 30
"""After which a trace whose root has not come gives the answers that it has."""
_CONTENT = ("asked", "answered", "documents", "calls", "fields")
_CODES = {
    400: code_pb2.INVALID_ARGUMENT,
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
}


def ingest_traces(
    workspace: Workspace, monitor: Monitor, body: bytes, *, as_json: bool, clock: Clock = time.time
) -> bytes:
    """Store what the spans tell, and give OTLP's reply. A span that cannot be read is rejected alone."""
    store, intake, now = workspace.store, Intake(monitor, 0), clock()
    wanted = (*monitor.definition["wanted"], *monitor.definition["columns"].values())
    traces: dict[str, list[Step]] = {}
    for span in decode(json_in(body) if as_json else body):
        traces.setdefault(span.trace, []).append(step_of(span, wanted))
    held = store.traces.sizes(monitor.name, list(traces))
    rejected, left_out, arrivals, waiting = Counter[str](), Counter[str](), list[Arrival](), []
    for trace, steps in traces.items():
        if trace not in held and all(each.kind == "other" for each in steps):
            continue
        is_too_long = held.get(trace, 0) + len(steps) > MAX_SPANS_PER_TRACE
        if is_too_long:
            lost = Counter(
                "endless" for each in steps[MAX_SPANS_PER_TRACE - held.get(trace, 0) :] if each.kind == "model"
            )
            rejected, left_out = rejected + lost, left_out + lost
            steps = steps[: max(0, MAX_SPANS_PER_TRACE - held.get(trace, 0))]
        rejected.update(each.problem for each in steps if each.problem in FAULTS)
        if trace not in held and len(steps) == 1 and steps[0].is_root and steps[0].kind in ("model", "own"):
            found, reasons = _arrivals(monitor, intake, trace, steps)
            arrivals, left_out = [*arrivals, *found], left_out + reasons
        elif steps:
            has_ended = is_too_long or any(each.is_root for each in steps)
            waiting.append((trace, [_without_personal_data(intake, each) for each in steps], has_ended))
    if waiting and store.traces.count(monitor.name) >= monitor.live.max_backlog:
        raise BacklogFullError(
            f"'{monitor.name}' has {monitor.live.max_backlog:,} traces waiting. Send these again shortly."
        )
    store_arrivals(workspace, monitor, arrivals, clock)
    store.traces.add(monitor.name, waiting, now, (_AFTER_THE_ROOT_SECONDS, _QUIET_SECONDS))
    store.traces.count_left_out(monitor.name, left_out, now)
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans = rejected.total()
        reply.partial_success.error_message = " ".join(
            ["Some spans were left out.", *map(REASONS.__getitem__, rejected)]
        )
    return _encoded(reply, as_json)


def refusal(status: int, message: str, *, as_json: bool) -> bytes:
    """The body that OTLP gives an error."""
    code = _CODES.get(status, code_pb2.RESOURCE_EXHAUSTED if status in (413, 429) else code_pb2.UNAVAILABLE)
    return _encoded(status_pb2.Status(code=code, message=well_formed(message)), as_json)


async def assemble_traces(context: MonitorContext) -> int:
    """Turn the traces that are due into events. Doing so again adds none, since an event's id is its span's."""
    monitor, store, now = context.monitor, context.store, context.clock()
    intake, due = Intake(monitor, 0), store.traces.due(monitor.name, now)
    arrivals, left_out = list[Arrival](), Counter[str]()
    for each in due:
        found, reasons = _arrivals(monitor, intake, each.trace, [Step(**step) for step in each.steps])
        arrivals += found
        left_out.update(reasons if each.is_over else {})
    try:
        store_arrivals(context.workspace, monitor, arrivals, context.clock)
    except BacklogFullError:
        return 0
    store.traces.settle(monitor.name, due)
    store.traces.count_left_out(monitor.name, left_out, now)
    return len(due)


def _arrivals(
    monitor: Monitor, intake: Intake, trace: str, steps: Sequence[Step]
) -> tuple[list[Arrival], Counter[str]]:
    assembled, mapped, arrivals = assemble(trace, steps, monitor.live.operations), monitor.definition["columns"], []
    for row in assembled.rows:
        # A field that the plan maps to an attribute takes that attribute, where the span has it.
        event = {mapped.get(name, name): value for name, value in row.items() if mapped.get(name) not in row}
        try:
            arrivals.append(intake.arrival(f"span {row['id']}", event))
        except (UsageError, RecursionError):
            assembled.left_out["unreadable"] += 1
    return arrivals, assembled.left_out


def _without_personal_data(intake: Intake, step: Step) -> dict[str, Any]:
    try:
        return vars(step) | {name: intake.redacted(json_value(getattr(step, name), "A span")) for name in _CONTENT}
    except (TimeoutError, UsageError):
        return vars(Step(step.id, step.parent, step.is_root, step.start, step.end, step.kind, problem="unreadable"))


def _encoded(message: Any, as_json: bool) -> bytes:
    return json_format.MessageToJson(message, indent=None).encode() if as_json else bytes(message.SerializeToString())
