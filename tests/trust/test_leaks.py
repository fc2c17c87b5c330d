"""A secret that is echoed, in any spelling, reaches no stored byte, report or output."""

import base64
import html
import json
from urllib.parse import quote

import pytest
from aiohttp import web

from support.project import JUDGE, rows
from support.provider import Fails, Raw

SECRET = 'Zq7xK/p+w "r9Tm&Vb2Lc'
SPELLINGS = {
    "plain": str,
    "json": lambda text: json.dumps(text).replace("/", "\\/"),
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "unicode escapes": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "percent": lambda text: quote(text, safe=""),
    "html": html.escape,
    "base64": lambda text: base64.b64encode(f"user:{text}".encode()).decode(),
}
REPORTS = [f"--out=r.{suffix}" for suffix in ("md", "xml", "html", "csv", "jsonl")]
POLITE = {"base": "custom_eval", "evaluation_criteria": ["Polite."]}


def all_that_is_kept(project, **plan):
    project.write("rows.jsonl", rows("Hi"))
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [POLITE], **plan})
    outputs = [project.run("run", "p", *REPORTS), project.run("show", "--all", "--json"), project.run("show", "--all")]
    files = [path.read_bytes().decode("latin-1") for path in project.root.rglob("*") if path.is_file()]
    return "".join([*files, *(each.out + each.err for each in outputs)])


def assert_absent(kept, spelled):
    assert ("[secret]" in kept, "Zq7xK" in kept, "Vb2Lc" in kept) == (True, False, False)
    assert spelled[8:-4] not in kept.replace("\\\\", "\\")


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_connectors_echo_is_removed(project, bot, monkeypatch, spelling, status):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", SECRET)
    spelled = SPELLINGS[spelling](SECRET)
    body = json.dumps({"reply": {"text": spelled}, "metadata": {"score": 1}}) if status == 200 else f"No: {spelled}"
    bot.override = lambda request: web.Response(text=body, status=status)
    project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector()}})
    assert_absent(all_that_is_kept(project, connector="bot"), spelled)


@pytest.mark.parametrize("reply", ["explanation", "unreadable", 400, 401])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_judges_echo_is_removed(project, provider, monkeypatch, spelling, reply):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    spelled = SPELLINGS[spelling](SECRET)
    replies = {"explanation": {"explanation_1": spelled, "verdict_1": "none"}, "unreadable": Raw(f"Key {spelled}")}
    provider.script = lambda seen: replies.get(reply) or Fails(reply, {"message": f"Bad key {spelled}"})
    assert_absent(all_that_is_kept(project), spelled)


def test_a_secret_that_is_echoed_as_a_number_is_removed(project, bot, monkeypatch):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", "8675309421")
    bot.override = lambda request: web.json_response({"reply": {"text": "Hi"}, "metadata": {"score": 8675309421}})
    project.write("calibrant.yaml", {"judge": JUDGE, "connectors": {"bot": bot.connector()}})
    assert "8675309421" not in all_that_is_kept(project, connector="bot")


@pytest.mark.parametrize("place", ["header", "query", "judge"])
def test_a_key_that_is_written_out_is_refused_and_never_kept(project, bot, provider, place):
    changes = {
        "header": {"headers": {"Authorization": "Bearer Zq7xKpw9"}},
        "query": {"url": f"{bot.server.url}/?api_key=Zq7xKpw9"},
    }
    judge = {"model": JUDGE, "base_url": provider.url.replace("//", "//user:Zq7xKpw9@")} if place == "judge" else JUDGE
    project.write("calibrant.yaml", {"judge": judge, "connectors": {"bot": bot.connector(**changes.get(place, {}))}})
    project.write("rows.jsonl", rows("Hi"))
    project.write("plans/p.yaml", {"data": "rows.jsonl", "metrics": [POLITE], "connector": "bot"})
    ran = project.run("run", "p")
    assert (ran.status, "variable" in ran.err, "Zq7xK" in ran.err, bot.requests) == (2, True, False, [])


def test_a_providers_own_headers_go_to_no_other_server(project, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: for-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "for-openai")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "for-openai")
    project.write("calibrant.yaml", {"judge": {"model": JUDGE, "base_url": f"{provider.url}/v1"}})
    all_that_is_kept(project)
    assert [name for name, value in provider.seen[0].headers.items() if value == "for-openai"] == []
