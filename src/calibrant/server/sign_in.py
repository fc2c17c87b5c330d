"""Signing in and out, and turning away whoever has not."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Form, Query, Request
from fastapi.responses import Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from calibrant.core.errors import StoreError
from calibrant.project.accounts import SIGN_IN_SECONDS, Accounts, ThrottledError, WrongPasswordError
from calibrant.server.access import Visitor, requires
from calibrant.server.errors import error_response, store_failure
from calibrant.server.pages import is_fragment, redirect, render, url

T = TypeVar("T")

COOKIE = "calibrant_sign_in"
_OPEN_PATHS = re.compile(r"/sign-in|/healthz|/static/.*")
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_LONGEST_FORM = 20_000
_HASHES_AT_ONCE = 2
"""Each takes 64 MiB, and anyone can ask for one."""

router = APIRouter(include_in_schema=False)


def install(app: FastAPI) -> None:
    """It runs inside the Host, Origin and size checks."""
    app.state.accounts = Accounts(app.state.workspace)
    app.state.hashing = ThreadPoolExecutor(_HASHES_AT_ONCE, thread_name_prefix="hashing")
    app.include_router(router)
    app.add_middleware(_Doorkeeper)


def accounts_of(request: Request) -> Accounts:
    accounts: Accounts = request.app.state.accounts
    return accounts


async def hashing(request: Request, work: Callable[..., T], *arguments: Any) -> T:
    """Do what hashes a password off the event loop, and only a few at a time."""
    return await asyncio.get_running_loop().run_in_executor(request.app.state.hashing, work, *arguments)


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


async def signed_in(request: Request, name: str, password: str, destination: str) -> Response:
    secret = await hashing(request, accounts_of(request).sign_in, name, password, address_of(request))
    response = redirect(request, destination if _LOCAL_PATH.fullmatch(destination) else "/")
    # Behind a proxy that does not say so, the browser's own header shows that it uses TLS.
    is_tls = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(COOKIE, secret, max_age=SIGN_IN_SECONDS, httponly=True, samesite="lax", secure=is_tls)
    return response


@router.get("/sign-in")
async def sign_in_page(request: Request, destination: Annotated[str, Query(alias="next")] = "/") -> Response:
    return render(request, "sign_in.html", destination=destination, name="", problem="")


@router.post("/sign-in")
async def sign_in(
    request: Request,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    destination: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    form = {"destination": destination, "name": name}
    try:
        return await signed_in(request, name, password, destination)
    except WrongPasswordError as error:
        return render(request, "sign_in.html", status_code=401, problem=str(error), **form)
    except ThrottledError as error:
        response = render(request, "sign_in.html", status_code=429, problem=str(error), **form)
        response.headers["Retry-After"] = str(error.seconds)
        return response


@router.post("/sign-out", dependencies=[Depends(requires("annotate"))])
def sign_out(request: Request) -> Response:
    accounts_of(request).sign_out(request.cookies.get(COOKIE, ""))
    response = redirect(request, "/sign-in")
    response.delete_cookie(COOKIE)
    return response


class _Doorkeeper:
    """Refuses a stranger before any route is looked up or any body is read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        refusal = await _refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)


async def _refusal(request: Request) -> Response | None:
    if _OPEN_PATHS.fullmatch(request.scope["path"]):
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or not length.isdecimal() or int(length) > _LONGEST_FORM:
            return error_response(request, 413, "This is more than a name and a password.")
        return None
    try:
        visitor = await run_in_threadpool(_identify, request)
    except StoreError:
        return store_failure(request)
    if visitor:
        request.state.visitor = visitor
        return None
    if _bearer(request):
        problem = "This token is unknown, revoked or expired. Make a new one on your account page."
    elif request.method == "GET" and "text/html" in request.headers.get("accept", "") and not is_fragment(request):
        wanted = request.scope["raw_path"] + (b"?" + query if (query := request.scope["query_string"]) else b"")
        return redirect(request, url("sign-in", next=wanted.decode("latin-1")))
    elif is_fragment(request):
        problem = "You are signed out. Sign in in another tab, then try again here: what you typed is kept."
    else:
        problem = "Sign in, or send an API token as `Authorization: Bearer TOKEN`."
    return error_response(request, 401, problem, {"WWW-Authenticate": "Bearer"})


def _bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _identify(request: Request) -> Visitor | None:
    accounts = accounts_of(request)
    if (secret := _bearer(request)) and (token := accounts.valid_token(secret)):
        return Visitor.bearing(token)
    user = accounts.signed_in(request.cookies[COOKIE]) if COOKIE in request.cookies else None
    return Visitor.signed_in(user) if user else None
