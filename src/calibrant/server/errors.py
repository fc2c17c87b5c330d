"""An error becomes JSON for the API, a notice for htmx, and a page otherwise."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from calibrant.core.case import well_formed
from calibrant.core.errors import STORE_FAILURE, CalibrantError, StoreError, UsageError
from calibrant.core.notices import notices
from calibrant.project.editing import StaleEditError
from calibrant.server.bodies import AnyJson
from calibrant.server.pages import is_fragment, render
from calibrant.server.security import TRACES_PATH, otlp_refusal

_JSON_PATHS = ("/api/", "/v1/")


def install(app: FastAPI) -> None:
    for kind in (CalibrantError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)


def error_response(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None, **about: Any
) -> Response:
    response: Response
    if request.url.path.endswith(TRACES_PATH):
        response = otlp_refusal(request.headers, status, message)
    elif request.url.path.startswith(_JSON_PATHS):
        response = AnyJson({"detail": well_formed(message), **about}, status)
    elif is_fragment(request):
        # The page stays as it is, so nothing that was typed is lost.
        response = render(request, "toast.html", status_code=status, message=message)
        response.headers.update({"HX-Retarget": "#toasts", "HX-Reswap": "innerHTML", "HX-Reselect": ".toast"})
    else:
        response = render(request, "error.html", status_code=status, title=_title(status), message=message)
    response.headers.update(headers or {})
    return response


def store_failure(request: Request) -> Response:
    """The error itself names the database, which is for the server's output alone."""
    return error_response(request, 503, STORE_FAILURE, {"Retry-After": "5"})


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = "There is nothing at this address." if error.detail == "Not Found" else error.detail
        return error_response(request, error.status_code, message, error.headers)
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:10])
        return error_response(request, 422, "\n".join(problems))
    if isinstance(error, StoreError):
        notices.warning("%s", error)
        return store_failure(request)
    assert isinstance(error, CalibrantError)
    about = {"code": error.code, "facts": error.facts}
    if not isinstance(error, UsageError):
        return error_response(request, 503, str(error), None, **about)
    if is_fragment(request):
        return error_response(request, 200, str(error))  # Feedback on a form is no fault for the browser to log.
    return error_response(request, 409 if isinstance(error, StaleEditError) else 400, str(error), None, **about)


def _title(status: int) -> str:
    return "That did not work" if status in (400, 422) else HTTPStatus(status).phrase.capitalize()
