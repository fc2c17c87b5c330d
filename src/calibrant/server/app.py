"""The application: its routes, its middleware, and what runs beside it."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
from importlib.metadata import version

from fastapi import FastAPI

from calibrant.monitoring.registry import MonitorRegistry
from calibrant.project.workspace import Workspace
from calibrant.server import accounts, api, assets, errors, routes, sign_in
from calibrant.server.monitors import api as monitors_api
from calibrant.server.monitors import pages as monitor_pages
from calibrant.server.security import LOOPBACK_HOSTS, SecurityMiddleware
from calibrant.tasks.supervisor import Supervisor


def create_app(
    workspace: Workspace,
    *,
    allowed_hosts: Collection[str] = LOOPBACK_HOSTS,
    with_sign_in: bool = False,
    scores_runs: bool = True,
) -> FastAPI:
    # FastAPI's documentation pages load their scripts from another host.
    app = FastAPI(title="Calibrant", version=version("calibrant"), lifespan=_lifespan, openapi_url=None)
    app.state.workspace, app.state.scores_runs = workspace, scores_runs
    app.add_api_route("/healthz", _health, include_in_schema=False)
    assets.install(app)
    for module in (routes, api, monitors_api, monitor_pages):
        app.include_router(module.router)
    errors.install(app)
    app.state.sign_in = with_sign_in
    if with_sign_in:
        sign_in.install(app)
        app.include_router(accounts.router)
    app.add_middleware(SecurityMiddleware, allowed_hosts=allowed_hosts)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.monitors = MonitorRegistry(app.state.workspace)
    with closing(Supervisor(app.state.monitors, scores_runs=app.state.scores_runs)):
        yield


async def _health() -> dict[str, str]:
    return {"status": "ok"}
