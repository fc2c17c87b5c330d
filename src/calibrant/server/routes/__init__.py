"""The pages, one module for each part of the app."""

from fastapi import APIRouter, Request, Response

from calibrant.server.pages import redirect
from calibrant.server.routes import alignment, calibration, experiments, labelling, plans, presets, review, runs, wizard

router = APIRouter(include_in_schema=False)
for module in (presets, wizard, plans, runs, experiments, review, labelling, calibration, alignment):
    router.include_router(module.router)


@router.get("/")
def home(request: Request, visitor: labelling.Annotator) -> Response:
    return redirect(request, "/custom-metrics" if visitor.can("edit") else "/labelling")
