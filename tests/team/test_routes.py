"""Every route of the app, tried by every kind of visitor. What each may use is written here, not read from the app."""

import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from calibrant.project.accounts import Accounts
from calibrant.project.workspace import Workspace
from calibrant.server.app import create_app
from calibrant.server.sign_in import COOKIE

ROLES = ("annotator", "editor", "admin")
PASSWORD = "four unrelated words here"


def holders(*roles, tokens=True):
    return {*roles, *(f"{role}'s token" for role in roles if tokens)}


OPEN = {"GET /sign-in", "POST /sign-in", "GET /healthz", "GET /static"}
# The first match decides. A route that matches nothing is for editors and admins.
MAY_USE = {
    r"\w+ /users.*": holders("admin", tokens=False),
    r"\w+ /account.*": holders(*ROLES, tokens=False),
    r"\w+ .*/(connectors?|judges?|settings)\b.*": holders("admin"),
    r"POST (/api/v1/monitors/{}/events|.*/v1/traces)": holders("editor", "admin") | {"ingest token"},
    r"GET /|POST /sign-out": holders(*ROLES),
    r"GET /labelling|(GET|POST) /labelling/{}/label|POST /labelling/{}/annotator": holders(*ROLES),
    r"GET /api/v1/metrics/{}/labels/next|(PUT|DELETE) /api/v1/metrics/{}/labels/{}": holders(*ROLES),
    r".*": holders("editor", "admin"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    (root / "calibrant.yaml").write_text("judge: openai/gpt-6-luna\n")
    with closing(Workspace(root)) as workspace:
        app = create_app(workspace, with_sign_in=True)
        with TestClient(app, "http://localhost", follow_redirects=False, raise_server_exceptions=False) as client:
            yield client, Accounts(workspace)


@pytest.fixture(scope="module")
def routes(server):
    found = {
        f"{method} {re.sub(r'{.*?}', '{}', route.path)}"
        for route in iter_route_contexts(server[0].app.routes)
        for method in route.methods or ["GET"]
    }
    assert found > OPEN | {"GET /users", "POST /api/v1/runs", "POST /api/v1/monitors/{}/events"}
    # Signing out comes last, because it ends the visitor's sign-in.
    return sorted(found - OPEN, key=lambda route: (route == "POST /sign-out", route))


@pytest.fixture(scope="module")
def visitors(server):
    accounts, headers = server[1], {}
    for role in ROLES:
        accounts.add(role, role, PASSWORD)
        headers[role] = {"Cookie": f"{COOKIE}={accounts.sign_in(role, PASSWORD, 'here')}"}
        headers[f"{role}'s token"] = {"Authorization": f"Bearer {accounts.create_token(role, 'test', 'api')}"}
    return headers | {"ingest token": {"Authorization": f"Bearer {accounts.create_token('admin', 'test', 'ingest')}"}}


def ask(server, route, headers):
    method, path = route.split()
    return server[0].request(method, path.replace("{}", "1"), headers=headers)


@pytest.mark.parametrize(
    "headers",
    [{}, {"HX-Request": "true"}, {"Cookie": f"{COOKIE}=made-up"}, {"Authorization": "Bearer calibrant_api_made-up"}],
)
def test_every_route_refuses_a_visitor_who_is_not_signed_in(server, routes, headers):
    assert {route: ask(server, route, headers).status_code for route in routes} == dict.fromkeys(routes, 401)


def test_every_page_sends_a_browser_to_sign_in(server, routes):
    for route in (each for each in routes if each.startswith("GET")):
        assert ask(server, route, {"Accept": "text/html"}).headers["location"].startswith("/sign-in?next="), route


@pytest.mark.parametrize("visitor", sorted(holders(*ROLES) | {"ingest token"}))
def test_every_route_admits_exactly_those_who_have_the_right(server, routes, visitors, visitor):
    words = {401: "unknown", 403: "refused"}
    found = {route: words.get(ask(server, route, visitors[visitor]).status_code, "admitted") for route in routes}
    may_use = {route: next(who for rule, who in MAY_USE.items() if re.fullmatch(rule, route)) for route in routes}
    assert found == {route: "admitted" if visitor in may_use[route] else "refused" for route in routes}


@pytest.mark.parametrize("path", ["/sign-in", "/healthz", "/static/app.css"])
def test_what_is_open_to_all(server, path):
    assert server[0].get(path).status_code == 200
