"""What every page uses: the workspace, the templates, and redirects."""

import time
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment, PackageLoader

from calibrant.core.case import well_formed
from calibrant.files.reports import formats
from calibrant.files.reports.html import environment
from calibrant.web.access import visitor_of
from calibrant.workspace.workspace import Workspace


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


CurrentWorkspace = Annotated[Workspace, Depends(_workspace)]


def render(request: Request, template: str, /, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    """A page or a fragment. Templates also see `request`, `visitor` and `workspace_name`."""
    shared = {
        "request": request,
        "visitor": visitor_of(request),
        "workspace_name": request.app.state.workspace.root.name,
    }
    return HTMLResponse(well_formed(templates().get_template(template).render(shared | values)), status_code)


def redirect(request: Request, address: str) -> Response:
    """Send the browser to another page, whether a form or htmx asked."""
    if is_fragment(request):
        return Response(headers={"HX-Redirect": address})
    return RedirectResponse(address, 303)


def is_fragment(request: Request) -> bool:
    return "hx-request" in request.headers


def url(*segments: object, **query: object) -> str:
    """A path of this app, with each segment escaped. Empty query values are left out."""
    path = "/" + "/".join(quote(well_formed(str(segment)), safe="") for segment in segments)
    given = {key: well_formed(str(value)) for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


@cache
def templates() -> Environment:
    pages = environment(PackageLoader(__package__))
    pages.auto_reload = False
    pages.globals["url"] = url
    pages.filters |= {"ago": _ago, "moment": _moment, "thousands": "{:,}".format}
    return pages


def _moment(timestamp: float, pattern: str = "%d %b %Y, %H:%M UTC") -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime(pattern).lstrip("0")


def _ago(timestamp: float) -> str:
    seconds = time.time() - timestamp
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{formats.count(int(seconds // length), unit)} ago"
    return "just now"
