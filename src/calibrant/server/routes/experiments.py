"""/experiments: an experiment's variants, or several runs, side by side."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_VARIANTS
from calibrant.labels.sheets import write_sheet
from calibrant.runs import history
from calibrant.runs.experiments import tables_of
from calibrant.runs.grid import Grid
from calibrant.server.access import requires
from calibrant.server.pages import CurrentWorkspace, download, render
from calibrant.server.routes.runs import Page

router = APIRouter(prefix="/experiments", dependencies=[Depends(requires("edit"))])
_ROWS_PER_PAGE = 20


@router.get("")
def grid(
    request: Request,
    workspace: CurrentWorkspace,
    run: Annotated[list[str], Query(max_length=MAX_VARIANTS)],
    metric: str = "",
    only: Literal["", "worse", "better", "errors"] = "",
    variant: str = "",
    page: Page = 1,
    to: Literal["csv", "xlsx", "jsonl"] | None = None,
) -> Response:
    runs = [history.required_report(workspace, history.get_run(workspace, each)).run for each in dict.fromkeys(run)]
    runs.sort(key=lambda each: each.created_at)
    if not (tables := tables_of(workspace, runs)):
        raise UsageError("There is nothing to set side by side: no metric scored two of these runs or variants.")
    table = next((each for each in tables if each.metric == metric), tables[0])
    ids, shown = table.changed(only, variant) if only else table.ids, Grid(workspace, runs, table)
    if to:
        return download(f"variants.{to}", lambda path: write_sheet(path, list(shown.records(ids)), exact=False))
    start = (page - 1) * _ROWS_PER_PAGE
    return render(
        request,
        "experiment.html",
        runs=runs,
        tables=tables,
        table=table,
        filters={"run": [each.id for each in runs], "metric": table.metric, "only": only, "variant": variant},
        rows={row_id: shown.cells(row_id) for row_id in ids[start : start + _ROWS_PER_PAGE]},
        matching=len(ids),
        page=page,
        more=start + _ROWS_PER_PAGE < len(ids),
    )
