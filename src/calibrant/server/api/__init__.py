"""The JSON API, /api/v1. It calls the same use cases as the pages and the command line."""

from typing import Any

from fastapi import APIRouter, Depends, Request

from calibrant.server.access import requires
from calibrant.server.api import alignment, calibration, definitions, runs

router = APIRouter(prefix="/api/v1")
for module in (definitions, runs, calibration, alignment):
    router.include_router(module.router)


@router.get("/openapi.json", include_in_schema=False, dependencies=[Depends(requires("edit"))])
def openapi(request: Request) -> Any:
    return request.app.openapi()
