"""Styles, scripts and the icon, all from inside the package."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from calibrant import reports


class _Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=Path(__file__).parent / "static")

    def lookup_path(self, path: str) -> Any:
        if path == "base.css":  # Shared with the standalone reports.
            shared = Path(reports.__file__).parent / "templates" / path
            return str(shared), shared.stat()
        return super().lookup_path(path)

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response


def install(app: FastAPI) -> None:
    app.mount("/static", _Assets(), name="static")
