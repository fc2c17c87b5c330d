"""/plans: the plans, each one's history, and starting a run."""

from fastapi import APIRouter, Depends, Request, Response

from calibrant.core.errors import UsageError
from calibrant.files.reports.run import pass_rate
from calibrant.web.access import requires
from calibrant.web.forms import fields
from calibrant.web.forms.fields import Field, by_key
from calibrant.web.forms.values import Submitted, Values, texts
from calibrant.web.pages import CurrentWorkspace, ServerRuns, redirect, render, url
from calibrant.workspace import browsing, planning, remote_edits
from calibrant.workspace.catalogue import Catalogue, ListedPlan
from calibrant.workspace.workspace import Workspace

router = APIRouter(prefix="/plans", dependencies=[Depends(requires("edit"))])

BUDGET = Field("max_cost", "Budget in US dollars", "number", "It stops before it would spend more.", placeholder="None")
_LAUNCH = by_key(
    Field("judge", "Judge for this run", "judge", placeholder="As planned"),
    Field("limit", "Only the first rows", "number", placeholder="All rows", whole=True),
    BUDGET,
    Field("fresh", "Ask the judge again, even where a reply is stored", "toggle"),
)
_RECENT_RUNS = 20


@router.get("")
def plans(request: Request, workspace: CurrentWorkspace) -> Response:
    listed = [each for each in Catalogue(workspace).plans if not each.is_monitor]
    latest = {each.key: run for each in listed for run in workspace.store.runs.recent(1, name=each.key)}
    reports = {key: browsing.settled_report(workspace, run) for key, run in latest.items()}
    return render(request, "plans.html", plans=listed, latest=latest, reports=reports)


@router.get("/{key}/history")
def history(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    listed = _listed(workspace, key)
    runs = workspace.store.runs.recent(_RECENT_RUNS, name=listed.key)
    return render(
        request,
        "plan.html",
        listed=listed,
        trend=planning.trend(workspace, listed.key),
        pass_rate=pass_rate,
        runs=[(run, browsing.settled_report(workspace, run)) for run in runs],
    )


@router.get("/{key}/run")
def launch_page(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    listed = _listed(workspace, key)
    assert listed.plan
    extra_fields = planning.extra_fields(workspace, listed.key, listed.plan)
    choices = {"judges": Catalogue(workspace).judge_choices()}
    return render(request, "launch.html", listed=listed, extra_fields=extra_fields, fields=_LAUNCH, choices=choices)


@router.post("/{key}/estimate")
def estimate(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted) -> Response:
    try:
        forecast = planning.forecast(workspace, _listed(workspace, key).key, _launch(workspace, values))
    except UsageError as error:
        return render(request, "estimate.html", problem=str(error), forecast=None)
    return render(request, "estimate.html", problem=forecast.obstacle, forecast=forecast)


@router.post("/{key}/run")
def start(request: Request, workspace: CurrentWorkspace, runs: ServerRuns, key: str, values: Submitted) -> Response:
    run = runs.start(planning.prepare_launch(workspace, key, _launch(workspace, values)))
    return redirect(request, url("runs", run.id))


def budget_of(values: Values) -> float | None:
    budget: float | None = fields.read(by_key(BUDGET), values).get("max_cost")
    if budget is not None and budget < 0:
        raise UsageError("The budget cannot be below 0.")
    return budget


def _listed(workspace: Workspace, key: str) -> ListedPlan:
    path = workspace.plan_path(key)
    listed = ListedPlan(path.stem, workspace.load_plan(path))
    if listed.is_monitor:
        raise UsageError(f"'{listed.name}' scores live traffic. See it under Monitors.")
    return listed


def _launch(workspace: Workspace, values: Values) -> planning.Launch:
    given = fields.read(_LAUNCH, values)
    if not isinstance(limit := given.get("limit", 1), int) or not 1 <= limit < 10**12:
        raise UsageError("The number of rows must be a whole number from 1.")
    return planning.Launch(
        extra_fields=texts(values, "extra_fields"),
        judge=remote_edits.chosen_judge(workspace, given.get("judge")),
        limit=given.get("limit"),
        fresh="fresh" in given,
        max_cost=budget_of(values),
    )
