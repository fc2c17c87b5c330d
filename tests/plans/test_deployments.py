"""Connectors to real deployments: HTTPS, proxies, addresses from the environment, streams and latency."""

import asyncio
import json
import ssl
import time
from contextlib import ExitStack

import pytest
import trustme
from aiohttp import web

from calibrant import CalibrantError, Checks, GEval, evaluate, score
from support.project import rows
from support.provider import KEY
from support.servers import LoopbackServer

TOKEN = "app-0123456789"


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def serve(handle, tls=None):
            server = LoopbackServer(handle, tls)
            servers.callback(server.close)
            return server.url

        yield serve


@pytest.fixture
def authority(tmp_path):
    """The file of a private authority, and a server's context that it has signed."""
    made, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    made.issue_cert("127.0.0.1").configure_cert(context)
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem"), context


def run(project, url, outputs="answer", checks=({"kind": "non_empty"},), inputs=("Hi",), **connector):
    outputs = {"actual_output": outputs} if isinstance(outputs, str) else outputs
    app = {"url": url, "body": {"q": "{{input}}"}, "outputs": outputs, **connector}
    project.write("calibrant.yaml", {"connectors": {"app": app}})
    project.write("rows.jsonl", [{"input": text} for text in inputs])
    project.write(
        "plans/p.yaml", {"data": "rows.jsonl", "connector": "app", "metrics": [{"base": "checks", "checks": checks}]}
    )
    return evaluate("p")


async def answer(request):
    await asyncio.sleep(0.6 * ((await request.json())["q"] == "slow"))
    return web.json_response({"answer": f"{request.path} {request.headers.get('Authorization') == f'Bearer {TOKEN}'}"})


def test_https_with_a_private_authority_and_a_secret(project, serve, authority, monkeypatch):
    url, headers = serve(answer, authority[1]), {"Authorization": "Bearer ${CALIBRANT_SECRET_APP}"}
    monkeypatch.setenv("CALIBRANT_SECRET_APP", TOKEN)
    assert "CERTIFICATE_VERIFY_FAILED" in run(project, url, headers=headers).results[0].reason
    monkeypatch.setenv("SSL_CERT_FILE", authority[0])
    assert run(project, url, headers=headers).cases[0].fields["actual_output"] == "/ True"


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m", "gemini/m"])
def test_every_judge_trusts_the_same_authority(folder, serve, authority, monkeypatch, model):
    async def refuse(_):
        return web.json_response({"error": {"code": 401, "message": "Reached."}}, status=401)

    monkeypatch.setenv("SSL_CERT_FILE", authority[0])
    with pytest.raises(CalibrantError, match="Reached"):
        score(GEval(criteria="Kind."), rows("a")[0], judge={"model": model, "base_url": serve(refuse, authority[1])})


def test_a_connector_goes_through_the_proxy(project, serve, monkeypatch):
    async def proxy(_):
        return web.json_response({"answer": "By proxy."})

    url = serve(answer) + "/chat"
    monkeypatch.setenv("http_proxy", serve(proxy))
    for exempt, output in (("elsewhere.test", "By proxy."), ("127.0.0.1", "/chat False")):
        monkeypatch.setenv("no_proxy", exempt)
        assert run(project, url).cases[0].fields["actual_output"] == output


@pytest.mark.parametrize("variable", ["PREVIEW_URL", "CALIBRANT_SECRET_URL"])
def test_the_address_comes_from_the_environment(project, serve, monkeypatch, variable):
    url = f"${{{variable}}}/chat"
    for value in ("", KEY):
        monkeypatch.setenv(variable, value)
        with pytest.raises(CalibrantError, match=f"needs {variable} to hold an address") as refusal:
            run(project, url)
        assert KEY not in str(refusal.value)
    monkeypatch.setenv(variable, serve(answer) + "/v2/")
    assert run(project, url).cases[0].fields["actual_output"] == "/v2/chat False"
    with pytest.raises(CalibrantError, match="cannot choose the host"):
        run(project, f"${{{variable}}}{{{{input}}}}")


def streaming(*events, breaks_off=False):
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        await response.prepare(request)
        for event in events:
            await response.write((event if isinstance(event, str) else f"data: {json.dumps(event)}\r\n\r\n").encode())
        if breaks_off:
            request.transport.abort()
        return response

    return stream


@pytest.mark.parametrize("path", ["delta", "[].delta"])
def test_a_stream_is_joined_and_a_secret_across_its_events_is_removed(project, serve, monkeypatch, path):
    monkeypatch.setenv("CALIBRANT_SECRET_APP", TOKEN)
    pieces = [{"delta": each} for each in ("Ça ", "va ", TOKEN[:6], TOKEN[6:])]
    url = serve(streaming(": ping\n\n", {"docs": ["a"]}, *pieces, {"docs": ["b"]}, "data: [DONE]\n\n"))
    fields = run(project, url, {"actual_output": path, "retrieval_context": "docs"}).cases[0].fields
    assert (fields["actual_output"], fields["retrieval_context"]) == ("Ça va [secret]", ["a", "b"])


def test_a_stream_of_plain_text_stays_text(project, serve):
    url = serve(streaming("data: It is\n\n", "data:  \n\n", "data: 1.50\n\n", "data: \ndata: null"))
    assert run(project, url, "@").cases[0].fields["actual_output"] == "It is 1.50\nnull"


@pytest.mark.parametrize(
    "stream",
    [
        streaming({"delta": "Half"}, breaks_off=True),
        streaming({"delta": "Half"}, "event: error\ndata: Overloaded\n\n"),
        streaming({"delta": "Half"}, {"error": {"message": "Overloaded"}}),
        streaming({"delta": "Half"}, {"type": "response.failed", "response": {"error": "Overloaded"}}),
        streaming({"delta": "Half"}, 'data: {"delta": " and th'),
        streaming({"other": "x"}),
    ],
)
def test_a_stream_that_is_not_whole_is_not_judged(project, serve, stream):
    assert run(project, serve(stream), "delta").results[0].status == "error"


def test_checks_can_use_the_latency(project, serve):
    slow = [{"kind": "range", "field": "latency", "min": 0.6}]
    assert run(project, serve(answer), checks=slow, inputs=["slow"]).passed
    assert not run(project, serve(answer), checks=[slow[0] | {"min": 60}]).passed
    assert evaluate(Checks(checks=slow), [{"input": "a"}], app=lambda row: time.sleep(0.6) or "b").passed


def test_a_range_needs_a_number(folder):
    within = Checks(checks=[{"kind": "range", "field": "n", "min": 1, "max": 2.5}])
    data = [{"input": "a", "actual_output": "b", "n": n} for n in (1, " 2.5", 2.51, "nan", True, "2 s")]
    assert [each.status for each in evaluate(within, data).results] == ["pass", "pass", "fail", *["error"] * 3]
