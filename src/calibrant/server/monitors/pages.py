"""The monitors' pages."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from calibrant.core.days import DAY
from calibrant.core.figures import Figure
from calibrant.monitoring.events import STATUSES, EventList, latest_results
from calibrant.monitoring.overview import Period, overview
from calibrant.monitoring.registry import stored_monitors
from calibrant.project.alerts import date_of
from calibrant.runs.history import with_logs
from calibrant.server.access import requires
from calibrant.server.monitors.finding import current, registry_of
from calibrant.server.pages import CurrentWorkspace, download, render

router = APIRouter(dependencies=[Depends(requires("edit"))], include_in_schema=False)

_LATEST_SHOWN = 10
_PAGE = 50

Point = tuple[str, float | None, tuple[float, float] | None]


@router.get("/monitors")
def monitors(request: Request, workspace: CurrentWorkspace) -> Response:
    problems = registry_of(request).problems
    overviews = [overview(workspace, monitor) for monitor in stored_monitors(workspace).values()]
    return render(request, "monitors/list.html", overviews=overviews, problems=problems)


@router.get("/monitors/{name}")
def monitor(
    request: Request, workspace: CurrentWorkspace, name: str, by: Literal["window", "day"] = "window"
) -> Response:
    shown = overview(workspace, current(request, name), by_day=by == "day")
    return render(
        request,
        "monitors/monitor.html",
        overview=shown,
        by=by,
        broken=registry_of(request).problems.get(name),
        plotted={each.metric.key: _plotted(each.periods) for each in shown.metrics},
        latest=latest_results(workspace, name, _LATEST_SHOWN, statuses=("fail", "error")),
        titles={each.key: each.name for each in shown.monitor.metrics},
        day=_day,
    )


@router.get("/monitors/{name}/events")
def events(
    request: Request,
    workspace: CurrentWorkspace,
    name: str,
    status: str = "",
    metric: str = "",
    containing: str = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    to: Literal["csv", "xlsx", "jsonl"] | None = None,
) -> Response:
    listing = EventList(workspace, current(request, name).name, status, metric, containing)
    if to:
        return download(f"events.{to}", listing.save)
    shown, following = listing.page(_PAGE, before)
    filters = {"status": status, "metric": metric, "containing": containing}
    return render(
        request,
        "monitors/events.html",
        monitor=listing.monitor,
        events=shown,
        following=following,
        filters=filters,
        statuses=STATUSES,
    )


@router.get("/monitors/{name}/events/{key}")
def event(request: Request, workspace: CurrentWorkspace, name: str, key: str) -> Response:
    titles = {each.key: each.name for each in current(request, name).metrics}
    found = latest_results(workspace, name, None, key=key) if key.isalnum() else []
    if not found:
        raise HTTPException(404, "There is no such event. It may be past the retention period.")
    results = with_logs(workspace, [result for _, result in found])
    return render(request, "monitors/event.html", name=name, event=found[0][0], results=results, titles=titles)


def _day(first_day: int) -> str:
    return date_of(first_day * DAY).strftime("%d %b").lstrip("0")


def _plotted(periods: Sequence[Period]) -> dict[str, Any]:
    def points(figures: Sequence[Figure]) -> list[Point]:
        return [(_day(at.first_day), each.value, each.interval) for at, each in zip(periods, figures, strict=True)]

    failures = [period.criteria | period.checks for period in periods]
    return {
        "pass_rate": points([period.pass_rate for period in periods]),
        "corrected": points([period.corrected for period in periods]),
        "agreement": points([period.agreement for period in periods]),
        "failures": {
            text: points([Figure(each[text][0] / each[text][1] if text in each else None) for each in failures])
            for text in {text: None for each in reversed(failures) for text in each}
        },
    }
