import io
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from argon2 import PasswordHasher, profiles
from fastapi.testclient import TestClient
from sqlalchemy import select

from calibrant.core.case import Case
from calibrant.core.labels import CorpusRow
from calibrant.project import accounts
from calibrant.project.workspace import Workspace
from calibrant.server.app import create_app
from calibrant.store.schema import team as tables
from support.postgres import free_port

PASSWORD = "four unrelated words here"
HASHER, REAL_HASHER = "calibrant.project.accounts._hasher", accounts._hasher
BOTH_DATABASES = pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)


class Site:
    def __init__(self, project, workspace, monkeypatch):
        self.project = project
        self.workspace = workspace
        self.app = create_app(workspace, allowed_hosts=["*"], with_sign_in=True)
        self._monkeypatch = monkeypatch

    def command(self, *arguments, password=PASSWORD):
        self._monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        return self.project.run(*arguments)

    def browser(self, address="127.0.0.1", **options):
        return TestClient(self.app, follow_redirects=False, client=(address, 1), **options)

    def sign_in(self, name, password=PASSWORD, address="127.0.0.1", **form):
        return self.browser(address).post("/sign-in", data={"name": name, "password": password, **form})

    def signed_in(self, name, role=None):
        if role:
            assert self.command("users", "add", name, "--role", role).status == 0
        return self.browser(cookies=self.sign_in(name).cookies)

    def bearer(self, token):
        return self.browser(headers={"Authorization": f"Bearer {token.strip()}"})

    def advance(self, seconds):
        now = time.time
        self._monkeypatch.setattr(time, "time", lambda: now() + seconds)


@pytest.fixture
def site(project, monkeypatch, request):
    monkeypatch.setattr(HASHER, PasswordHasher.from_parameters(profiles.CHEAPEST))
    if getattr(request, "param", "") == "postgresql":
        monkeypatch.setenv("CALIBRANT_DATABASE_URL", request.getfixturevalue("database_url"))
    with closing(Workspace.find()) as workspace:
        site = Site(project, workspace, monkeypatch)
        assert site.command("users", "add", "Root", "--role", "admin").status == 0
        yield site


@BOTH_DATABASES
def test_the_store_holds_no_password_cookie_or_token(site, monkeypatch):
    monkeypatch.setattr(HASHER, REAL_HASHER)  # Signing in replaces the fixture's weak hash.
    browser = site.signed_in("ROOT ")
    made = browser.post("/account/tokens", data={"name": "<b>CI</b>", "kind": "api"})
    [token] = re.findall(r"calibrant_api_[\w-]+", made.text)
    assert site.bearer(token).get("/api/v1/runs").status_code == 200
    assert token not in (page := browser.get("/account").text)
    assert "&lt;b&gt;CI" in page
    with site.workspace.store.database.reading() as connection:
        stored = str(
            [connection.execute(select(each)).all() for each in (tables.users, tables.sign_ins, tables.tokens)]
        )
    assert "$argon2id$v=19$m=65536," in stored
    assert [secret for secret in (PASSWORD, token, *browser.cookies.values()) if secret in stored] == []


def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_http(site):
    form = {"name": "root", "password": PASSWORD}
    proxied = site.browser().post("/sign-in", data=form, headers={"Origin": "https://testserver"})
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(proxied.headers["set-cookie"].split("; "))
    forged = site.signed_in("root").post("/users/remove", data=form, headers={"Origin": "https://other.test"})
    assert forged.status_code == 403


def test_sign_in_goes_on_to_the_wanted_page_but_never_to_another_site(site):
    asked = site.browser().get("/runs?name=a%20b", headers={"Accept": "text/html"})
    assert 'value="/runs?name=a%20b"' in site.browser().get(asked.headers["location"]).text
    assert site.sign_in("root", next="/runs?name=a%20b").headers["location"] == "/runs?name=a%20b"
    for elsewhere in ("//other.test", "/\\other.test", "/\t/other.test", "https://other.test"):
        assert site.sign_in("root", next=elsewhere).headers["location"] == "/"


@BOTH_DATABASES
def test_guesses_are_throttled_even_when_sent_at_once(site):
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda n: site.sign_in("root", f"guess {n}\x00").status_code, range(8)))
    assert sorted(statuses) == [401] * 5 + [429] * 3
    refused = site.sign_in("root")
    assert (refused.status_code, 0 < int(refused.headers["retry-after"]) <= 900) == (429, True)
    assert site.sign_in("root", address="127.0.0.2").status_code == 303, "One address cannot lock the owner out."
    site.advance(901)
    assert site.sign_in("root").status_code == 303


def test_many_addresses_and_many_names_are_throttled_too(site):
    assert [site.sign_in("root", "guess", f"127.0.1.{n}").status_code for n in range(26)] == [401] * 25 + [429]
    site.command("users", "password", "root")
    assert site.sign_in("root").status_code == 303, "A new password lifts the throttle."
    site.command("users", "add", "other", "--role", "editor")
    statuses = [site.sign_in(("root", "other", *"abcdef")[n % 8], "guess").status_code for n in range(31)]
    assert statuses == [401] * 30 + [429]


def test_an_unknown_name_is_refused_like_a_wrong_password(site):
    unknown, wrong = site.sign_in("nobody"), site.sign_in("root", "guess")
    assert (unknown.status_code, unknown.text.replace("nobody", "root")) == (wrong.status_code, wrong.text)
    assert site.sign_in("root", "x" * 30_000).status_code == 413


def test_a_sign_in_ends(site):
    first, second, third = (site.signed_in("root") for _ in range(3))
    copy = site.browser(cookies=dict(first.cookies))
    first.post("/sign-out")
    assert [each.get("/account").status_code for each in (copy, second)] == [401, 200]

    new = {"password": "another few words"}
    assert second.post("/account/password", data={"current": "guess", **new}).status_code == 400
    assert second.post("/account/password", data={"current": PASSWORD, **new}).status_code == 303
    assert [each.get("/account").status_code for each in (third, second)] == [401, 200]
    assert site.sign_in("root").status_code == 401

    site.advance(14 * 86_400 + 1)
    assert site.browser(cookies=dict(second.cookies)).get("/account").status_code == 401


@BOTH_DATABASES
def test_sign_ins_and_tokens_follow_their_account(site):
    admin = site.signed_in("root")
    admin.post("/users", data={"name": "Zoë", "role": "editor", "password": PASSWORD})
    browser = site.signed_in("zoë")
    program = site.bearer(site.command("tokens", "create", "CI", "--user", "zoë").out)

    def statuses():
        return {each.get("/api/v1/runs").status_code for each in (browser, program)}

    assert statuses() == {200}
    admin.post("/users/role", data={"name": "Zoë", "role": "annotator"})
    assert statuses() == {403}
    admin.post("/users/remove", data={"name": "Zoë"})
    site.command("users", "add", "Zoë", "--role", "editor")
    assert statuses() == {401}


def test_a_token_ends_when_it_expires_or_is_revoked_but_not_by_someone_else(site):
    lasting = site.bearer(site.command("tokens", "create", "CI", "--user", "root").out)
    brief = site.bearer(site.command("tokens", "create", "Trial", "--user", "root", "--days", 1).out)
    token_id = site.command("tokens", "list", "--json").json[0]["id"]
    assert site.signed_in("other", "editor").post("/account/tokens/revoke", data={"token": token_id}).status_code == 400
    assert [each.get("/api/v1/runs").status_code for each in (lasting, brief)] == [200, 200]
    site.advance(86_401)
    assert [each.get("/api/v1/runs").status_code for each in (lasting, brief)] == [200, 401]
    site.command("tokens", "revoke", token_id)
    assert lasting.get("/api/v1/runs").status_code == 401


@pytest.mark.parametrize(
    ("arguments", "password", "advice"),
    [
        (("users", "add", "new", "--role", "editor"), "short", "12 to"),
        (("users", "add", "new", "--role", "editor"), "a" * 20, "too easy"),
        (("users", "add", "ＲＯＯＴ", "--role", "editor"), PASSWORD, "already an account"),
        (("users", "add", "Adjudicated", "--role", "editor"), PASSWORD, "settles a disagreement"),
        (("users", "add", "a\x00\ud83d", "--role", "editor"), PASSWORD, "printable"),
        (("users", "remove", "root"), "", "only admin"),
        (("users", "role", "root", "editor"), "", "only admin"),
        (("tokens", "create", "CI", "--user", "rooot"), "", "Did you mean 'Root'?"),
    ],
)
def test_a_bad_change_is_refused(site, arguments, password, advice):
    ran = site.command(*arguments, password=password)
    assert (ran.status, advice in ran.err) == (2, True), ran.err
    assert [(each["name"], each["role"]) for each in site.command("users", "list", "--json").json] == [
        ("Root", "admin")
    ]


def test_a_label_carries_the_signed_in_name_whatever_the_request_says(site):
    site.project.write("metrics/tone.yaml", {"name": "Tone", "base": "g_eval", "criteria": "Warm and plain."})
    first, second = (CorpusRow(Case(name, input="Hi", actual_output=name)) for name in "ab")
    site.workspace.store.labels.save("tone", [first, second])
    browser = site.signed_in("Labeller One", "annotator")
    browser.post("/labelling/tone/label", data={"row": first.key, "action": "label:4", "annotator": "Root"})
    browser.put(f"/api/v1/metrics/tone/labels/{second.key}", json={"value": "2", "annotator": "Root"})
    labels = site.workspace.store.labels.labels("tone")
    assert [(each.annotator, each.value) for each in labels] == [("Labeller One", "4"), ("Labeller One", "2")]


@pytest.mark.parametrize(
    "options", [("--host", "127.0.0.2"), ("--host", "127.0.0.2", "--no-sign-in"), ("--sign-in",)], ids=" ".join
)
def test_serve_refuses_to_start_where_sign_in_is_needed_and_cannot_work(project, options):
    ran = project.run("serve", "--port", free_port(), *options)
    assert (ran.status, "sign-in" in ran.err.lower()) == (2, True)
