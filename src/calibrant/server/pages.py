"""What every page uses: the workspace, the templates, and redirects."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from jinja2 import Environment, PackageLoader
from starlette.background import BackgroundTask

from calibrant.calibration.status import statuses_of
from calibrant.core import formats, placeholders
from calibrant.core.case import Case, well_formed
from calibrant.core.names import fold
from calibrant.project.workspace import Workspace
from calibrant.reports.html import environment
from calibrant.runs import history
from calibrant.server.access import visitor_of
from calibrant.server.forms import metric_fields, plan
from calibrant.server.remedies import for_a_page

_SHORT_VALUE = 80


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


CurrentWorkspace = Annotated[Workspace, Depends(_workspace)]


def render(request: Request, template: str, /, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    """A page or a fragment. Templates also see `request`, `visitor`, `workspace_name` and `title_of(run)`."""
    shared = {
        "request": request,
        "visitor": visitor_of(request),
        "workspace_name": request.app.state.workspace.root.name,
        "statuses_of": partial(statuses_of, request.app.state.workspace),
        "title_of": partial(history.title, request.app.state.workspace),
    }
    return HTMLResponse(well_formed(templates().get_template(template).render(shared | values)), status_code)


def redirect(request: Request, address: str) -> Response:
    """Send the browser to another page, whether a form or htmx asked."""
    if is_fragment(request):
        return Response(headers={"HX-Redirect": address})
    return RedirectResponse(address, 303)


def download(file_name: str, write: Callable[[Path], object]) -> Response:
    """Send a file that `write` makes at the path it is given."""
    with ExitStack() as cleanup:
        path = Path(cleanup.enter_context(TemporaryDirectory())) / file_name
        write(path)
        return FileResponse(path, filename=file_name, background=BackgroundTask(cleanup.pop_all().close))


def is_fragment(request: Request) -> bool:
    return "hx-request" in request.headers


def url(*segments: object, **query: object) -> str:
    """A path of this app, with each segment escaped. Empty query values are left out."""
    path = "/" + "/".join(quote(well_formed(str(segment)), safe="") for segment in segments)
    listed = ((key, each) for key, value in query.items() for each in (value if isinstance(value, list) else [value]))
    given = [(key, well_formed(str(value))) for key, value in listed if value not in (None, "")]
    return f"{path}?{urlencode(given)}" if given else path


@cache
def templates() -> Environment:
    pages = environment(PackageLoader(__package__))
    pages.auto_reload = False
    pages.globals |= {"url": url, "forms": metric_fields, "plan_forms": plan}
    pages.globals["is_calibration"] = history.is_calibration
    pages.filters |= {
        "advice": for_a_page,
        "fold": fold,
        "filled": _filled,
        "paired": lambda names: [(each, each) for each in names],
    }
    pages.filters |= {"ago": _ago, "moment": _moment, "thousands": "{:,}".format}
    return pages


def _filled(text: str, case: Case) -> str:
    """A rubric with the row's short values in it. A long one is shown beside it instead."""

    def value(name: str) -> str:
        return case.text(name) if 0 < len(case.text(name)) <= _SHORT_VALUE else f"[{name}]"

    return placeholders.fill(text, value)


def _moment(timestamp: float, pattern: str = "%d %b %Y, %H:%M UTC") -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime(pattern).lstrip("0")


def _ago(timestamp: float) -> str:
    seconds = time.time() - timestamp
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{formats.count(int(seconds // length), unit)} ago"
    return "just now"
