"""One's own password and tokens, and the admin's page of users."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.responses import Response

from calibrant.core.accounts import Role, TokenKind
from calibrant.project.accounts import SHORTEST_PASSWORD
from calibrant.server.access import Visitor, requires
from calibrant.server.pages import redirect, render
from calibrant.server.sign_in import accounts_of, address_of, hashing, signed_in


async def _in_person(visitor: Annotated[Visitor, Depends(requires("annotate"))]) -> str:
    """A leaked token must not be able to make another token, or an account."""
    if visitor.by_token or visitor.name is None:
        raise HTTPException(403, "A token may not manage accounts or tokens. Sign in with a browser.")
    return visitor.name


Me = Annotated[str, Depends(_in_person)]
Typed = Annotated[str, Form()]

router = APIRouter(include_in_schema=False, dependencies=[Depends(_in_person)])
_ADMIN = [Depends(requires("administer"))]


@router.get("/account")
def account_page(request: Request, me: Me, changed: bool = False) -> Response:
    accounts = accounts_of(request)
    user, tokens = accounts.user(me), accounts.tokens(me)
    return render(request, "account.html", user=user, tokens=tokens, changed=changed, shortest=SHORTEST_PASSWORD)


@router.post("/account/password")
async def change_password(request: Request, me: Me, current: Typed, password: Typed) -> Response:
    await hashing(request, accounts_of(request).change_password, me, current, password, address_of(request))
    return await signed_in(request, me, password, "/account?changed=1")


@router.post("/account/tokens")
def create_token(
    request: Request,
    me: Me,
    name: Typed,
    kind: Annotated[TokenKind, Form()],
    days: Annotated[int, Form(ge=0, le=36_500)] = 0,
) -> Response:
    accounts = accounts_of(request)
    secret = accounts.create_token(me, name, kind, days)
    return render(request, "account_tokens.html", tokens=accounts.tokens(me), secret=secret)


@router.post("/account/tokens/revoke")
def revoke_own_token(request: Request, me: Me, token: Typed) -> Response:
    accounts_of(request).revoke_token(token, me)
    return redirect(request, "/account")


@router.get("/users", dependencies=_ADMIN)
def users_page(request: Request) -> Response:
    accounts = accounts_of(request)
    return render(request, "users.html", users=accounts.users(), tokens=accounts.tokens(), shortest=SHORTEST_PASSWORD)


@router.post("/users", dependencies=_ADMIN)
async def add_user(request: Request, name: Typed, role: Annotated[Role, Form()], password: Typed) -> Response:
    await hashing(request, accounts_of(request).add, name, role, password)
    return redirect(request, "/users")


@router.post("/users/role", dependencies=_ADMIN)
def set_role(request: Request, me: Me, name: Typed, role: Annotated[Role, Form()]) -> Response:
    accounts_of(request).set_role(name, role)
    return redirect(request, "/account" if name == me else "/users")


@router.post("/users/password", dependencies=_ADMIN)
async def reset_password(request: Request, name: Typed, password: Typed) -> Response:
    await hashing(request, accounts_of(request).set_password, name, password)
    return render(request, "account_notice.html", message=f"{name} has a new password, and is signed out everywhere.")


@router.post("/users/remove", dependencies=_ADMIN)
def remove_user(request: Request, name: Typed) -> Response:
    accounts_of(request).remove(name)
    return redirect(request, "/users")


@router.post("/users/tokens/revoke", dependencies=_ADMIN)
def revoke_token(request: Request, token: Typed) -> Response:
    accounts_of(request).revoke_token(token)
    return redirect(request, "/users")
