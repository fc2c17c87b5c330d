"""/plans: the plans, each one's history, and starting a run."""

from fastapi import APIRouter, Depends, Request, Response

from calibrant.authoring import remote_edits
from calibrant.core.errors import UsageError
from calibrant.metrics.forms import FormField, by_key
from calibrant.project.catalogue import Catalogue, ListedPlan
from calibrant.project.workspace import Workspace
from calibrant.runs import history, lifecycle, planning
from calibrant.runs.config import RunConfig
from calibrant.runs.metric_report import pass_rate
from calibrant.server.access import requires
from calibrant.server.forms import fields
from calibrant.server.forms.values import Submitted, Values, texts
from calibrant.server.pages import CurrentWorkspace, redirect, render, url

router = APIRouter(prefix="/plans", dependencies=[Depends(requires("edit"))])

BUDGET = FormField(
    "max_cost", "Budget in US dollars", "number", "It stops before it would spend more.", placeholder="None"
)
_LAUNCH = by_key(
    FormField("judge", "Judge for this run", "judge", placeholder="As planned"),
    FormField("limit", "Only the first rows", "number", placeholder="All rows", whole=True),
    BUDGET,
    FormField("fresh", "Ask the judge again, even where a reply is stored", "toggle"),
)
_RECENT_RUNS = 20


@router.get("")
def plans(request: Request, workspace: CurrentWorkspace) -> Response:
    listed = [each for each in Catalogue(workspace).plans if not each.is_monitor]
    latest = {each.key: run for each in listed for run in history.recent_runs(workspace, 1, name=each.key)}
    reports = {key: history.settled_report(workspace, run) for key, run in latest.items()}
    return render(request, "plans.html", plans=listed, latest=latest, reports=reports)


@router.get("/{key}/history")
def plan_history(request: Request, workspace: CurrentWorkspace, key: str) -> Response:
    listed = _listed(workspace, key)
    recent = history.recent_runs(workspace, _RECENT_RUNS, name=listed.key)
    runs = [(run, history.settled_report(workspace, run)) for run in recent]
    trend = planning.trend(workspace, listed.key)
    return render(request, "plan.html", listed=listed, trend=trend, pass_rate=pass_rate, runs=runs)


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
def start(request: Request, workspace: CurrentWorkspace, key: str, values: Submitted) -> Response:
    run = lifecycle.start(
        workspace, planning.prepare_named(workspace, key, _launch(workspace, values)), background=True
    )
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


def _launch(workspace: Workspace, values: Values) -> RunConfig:
    given = fields.read(_LAUNCH, values)
    if not isinstance(limit := given.get("limit", 1), int) or not 1 <= limit < 10**12:
        raise UsageError("The number of rows must be a whole number from 1.")
    return RunConfig(
        extra_fields=texts(values, "extra_fields"),
        judge=remote_edits.chosen_judge(workspace, given.get("judge")),
        limit=given.get("limit"),
        fresh="fresh" in given,
        max_cost=budget_of(values),
    )
