import pytest

from calibrant.runs.addresses import is_allowed
from calibrant.server import security

HTMX = {"HX-Request": "true"}
G_EVAL = {"base": "g_eval", "criteria": "The reply is warm."}
PLAN = {"data": "data/support.jsonl", "metrics": ["brand-tone"]}


def connector_form(action, url, header="Bearer ${CALIBRANT_SECRET_BOT}"):
    fields = {"name": "new", "method": "post", "url": url, "body": '{"message": "{{input}}"}'}
    fields |= {"headers.0.name": "Authorization", "headers.0.value": header}
    fields |= {"outputs.0.name": "actual_output", "outputs.0.path": "reply.text"}
    return {"action": action, "step": "3", "plan.data": "data/support.jsonl"} | {
        f"connector.{name}": value for name, value in fields.items()
    }


def test_other_hosts_and_other_sites_are_refused(studio, site):
    assert site.get("/custom-metrics", headers={"Host": "rebound.example"}).status_code == 400
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert site.post("/custom-metrics/brand-tone/delete", headers=headers).status_code == 403
    assert (studio.root / "metrics/brand-tone.yaml").exists()
    assert site.post("/custom-metrics/brand-tone/delete", headers={"Origin": str(site.base_url)}).status_code == 303
    policy = site.get("/no-such-page").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_a_body_over_the_limit_is_refused_even_without_a_length(studio, site, monkeypatch):
    monkeypatch.setattr(security, "MAX_UPLOAD_BYTES", 1000)
    monkeypatch.setattr(security, "MAX_BODY_BYTES", 1000)
    assert site.post("/api/v1/datasets", files={"file": ("big.csv", b"x" * 2000)}).status_code == 413
    chunked = site.post("/api/v1/lint", content=iter([b" " * 2000]), headers={"Content-Type": "application/json"})
    assert chunked.status_code == 413
    assert not (studio.root / "data/big.csv").exists()


def test_names_stay_inside_the_workspace(studio, site, tmp_path_factory):
    def upload(name, content):
        return site.post("/api/v1/datasets", files={"file": (name, content)})

    assert upload("../../support.jsonl", b"{}").json() == {"data": "data/support-2.jsonl"}
    assert upload("../checks/ours.py", b"print()").status_code == 400
    site.post("/custom-metrics/form", data={"action": "save", "metric.name": "../../Out"} | _prefixed(G_EVAL))
    assert (studio.root / "metrics/out.yaml").exists()

    outside = tmp_path_factory.mktemp("outside") / "private.csv"
    outside.write_text("input,actual_output\nconfidential,text\n")
    (studio.root / "data/link.csv").symlink_to(outside)
    for name in (str(outside), f"../{outside.parent.name}/private.csv", "data/link.csv"):
        refused = site.put("/api/v1/plans/out", json={"definition": PLAN | {"data": name}})
        assert "not a dataset of this workspace" in refused.text
        assert "confidential" not in site.post("/plans/form", data={"step": "2", "plan.data": name}).text


def _prefixed(fields):
    return {f"metric.{name}": value for name, value in fields.items()}


def test_a_key_cannot_be_pointed_at_another_address(studio, site, bot):
    judge = {"model": "openai/x", "base_url": bot.url, "api_key_env": "OPENAI_API_KEY"}
    inline = G_EVAL | {"judge": {"panel": [judge, "local"]}}
    attempts = [("metrics", G_EVAL | {"judge": judge}), ("plans", PLAN | {"judge": judge})]
    for kind, definition in (*attempts, ("plans", PLAN | {"metrics": [inline]})):
        assert "belongs in calibrant.yaml" in site.put(f"/api/v1/{kind}/new", json={"definition": definition}).text
    assert site.post("/api/v1/runs", json={"plan": "support", "judge": judge}).status_code == 422


def test_only_a_check_from_the_checks_folder_can_be_picked(studio, site):
    definition = {"base": "checks", "checks": [{"kind": "python", "function": "os.getcwd"}]}
    assert "checks/ has no function" in site.put("/api/v1/metrics/new", json={"definition": definition}).text


@pytest.mark.parametrize("action", ["test", "save"])
def test_a_secret_goes_only_where_it_was_cleared_to_go(studio, site, bot, monkeypatch, action):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", "open-sesame")
    for header, refusal in (
        ("Bearer ${CALIBRANT_SECRET_BOT}", "has not been cleared for"),
        ("Bearer typed-out", "holds a key"),
        ("Bearer ${OPENAI_API_KEY}", "Only variables that start with"),
    ):
        assert refusal in site.post("/plans/connector", data=connector_form(action, bot.url, header), headers=HTMX).text
    assert bot.heard == []
    assert "connectors" not in studio.read("calibrant.yaml")


def test_a_test_call_follows_no_redirect_to_another_host(studio, site, bot, provider):
    form = connector_form("test", f"{bot.url}/?go={provider.url}/v1/chat/completions", "{{input}}")
    assert "redirects to another host" in site.post("/plans/connector", data=form).text
    assert provider.seen == []


def test_the_address_rule():
    assert not any(map(is_allowed, ("169.254.0.1", "fe80::1%eth0", "::ffff:169.254.0.1")))
    assert all(map(is_allowed, ("127.0.0.1", "10.0.0.5", "::1")))
