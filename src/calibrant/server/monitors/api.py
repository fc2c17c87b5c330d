"""The monitors' API: events and traces in, figures out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_TRACE_BYTES
from calibrant.monitoring.events import EventList, latest_results
from calibrant.monitoring.ingest import BacklogFullError, TooLargeError, events_in, ingest, unpacked
from calibrant.monitoring.monitor import event_key
from calibrant.monitoring.overview import event_counts, overview
from calibrant.server.access import requires
from calibrant.server.bodies import AnyJson
from calibrant.server.monitors.finding import RETRY_AFTER, current, defined, registry_of
from calibrant.server.pages import CurrentWorkspace

router = APIRouter()

_INGEST = [Depends(requires("ingest"))]
_EDIT = [Depends(requires("edit"))]
_PROTOBUF = "application/x-protobuf"


async def _body(request: Request) -> bytes:
    return await request.body()


RawBody = Annotated[bytes, Depends(_body)]


@router.post("/api/v1/monitors/{name}/events", dependencies=_INGEST)
def post_events(request: Request, workspace: CurrentWorkspace, name: str, body: RawBody) -> Response:
    monitor = defined(request, name)
    with _refusals():
        events = events_in(unpacked(body, request.headers.get("content-encoding", "")))
        return AnyJson(asdict(ingest(workspace, monitor, events)))


@router.post("/api/v1/monitors/{name}/v1/traces", dependencies=_INGEST)
def post_traces(request: Request, workspace: CurrentWorkspace, name: str, body: RawBody) -> Response:
    from calibrant.monitoring.otlp import ingest_traces  # Protobuf is slow to import.

    monitor = defined(request, name)
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in (_PROTOBUF, "application/json"):
        raise HTTPException(415, f"Send OTLP over HTTP as {_PROTOBUF} or application/json.")
    with _refusals():
        plain = unpacked(body, request.headers.get("content-encoding", ""), MAX_TRACE_BYTES)
        return Response(ingest_traces(workspace, monitor, plain, as_json=kind != _PROTOBUF), media_type=kind)


@router.post("/v1/traces", dependencies=_INGEST)
def post_traces_to_the_only_monitor(request: Request, workspace: CurrentWorkspace, body: RawBody) -> Response:
    names = registry_of(request).names
    if len(names) != 1:
        raise HTTPException(
            404, f"There are {len(names)} monitors. Set the OTLP endpoint to /api/v1/monitors/NAME to choose one."
        )
    return post_traces(request, workspace, names[0], body)


@router.get("/api/v1/monitors", dependencies=_EDIT)
def get_monitors(request: Request, workspace: CurrentWorkspace) -> Response:
    problems = registry_of(request).problems
    counts = event_counts(workspace)
    return AnyJson({"monitors": counts, "problems": problems})


@router.get("/api/v1/monitors/{name}", dependencies=_EDIT)
def get_monitor(
    request: Request, workspace: CurrentWorkspace, name: str, by: Literal["window", "day"] = "window"
) -> Response:
    figures = overview(workspace, current(request, name), by_day=by == "day").as_dict()
    if problem := registry_of(request).problems.get(name):
        figures["problems"].append(problem)
    return AnyJson(figures)


@router.get("/api/v1/monitors/{name}/events", dependencies=_EDIT)
def get_events(
    request: Request,
    workspace: CurrentWorkspace,
    name: str,
    status: str = "",
    metric: str = "",
    containing: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    """From the newest back. Give `next` as `before` for the next page."""
    events, following = EventList(workspace, defined(request, name).name, status, metric, containing).page(
        limit, before
    )
    return AnyJson({"events": events, "next": following})


@router.get("/api/v1/monitors/{name}/events/{event_id:path}", dependencies=_EDIT)
def get_event(request: Request, workspace: CurrentWorkspace, name: str, event_id: str) -> Response:
    listing = EventList(workspace, defined(request, name).name)
    found = latest_results(workspace, name, None, key=event_key(event_id))
    if not found:
        raise HTTPException(404, f"'{event_id}' has no result: it is unknown, still waiting, or was not sampled.")
    return AnyJson(listing.as_dict(found[0][0], [result for _, result in found]))


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except BacklogFullError as error:
        raise HTTPException(429, str(error), RETRY_AFTER) from None
    except UsageError as error:
        raise HTTPException(413 if isinstance(error, TooLargeError) else 400, str(error)) from None
