"""Monitors: their pages, their API, and the work that runs beside the server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from fastapi import APIRouter, FastAPI

from calibrant.web.monitors import api, pages
from calibrant.workspace.monitoring.background import BackgroundMonitors
from calibrant.workspace.monitoring.registry import Registry

router = APIRouter()
router.include_router(api.router)
router.include_router(pages.router)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.monitors = Registry(app.state.workspace)
    with closing(BackgroundMonitors(app.state.monitors)):
        yield
