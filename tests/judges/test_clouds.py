"""Bedrock, Vertex AI and Entra ID through their SDKs, with credentials that only the loopback servers know."""

import json
import os
import time

import anthropic
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion

from calibrant import CalibrantError, GEval, evaluate
from support.project import rows
from support.provider import KEY, by_the_mark
from support.servers import LoopbackServer

RATED = GEval(name="Rated", criteria="It is polite.")
AWS = Credentials("AKIDEXAMPLE", "aws-secret-0123456789")


@pytest.fixture(autouse=True)
def no_credentials(folder, provider, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUD"))]:
        if name not in ("AWS_EC2_METADATA_DISABLED", *provider.environment):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder.root))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    for name in (
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_BEDROCK_BASE_URL",
        "ANTHROPIC_VERTEX_BASE_URL",
        "GOOGLE_VERTEX_BASE_URL",
    ):
        monkeypatch.setenv(name, provider.url)


def assert_judges(judge, provider):
    run = evaluate(RATED, rows("Thanks!", "BAD"), judge=judge)
    assert [each.score for each in run.results] == [1, 0]
    assert not any(KEY in str(seen.headers) for seen in provider.seen)
    return run.metrics["Rated"]


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("global.anthropic.claude-haiku-5-5", "/model/global.anthropic.claude-haiku-5-5/invoke"),
        ("openai.gpt-5.4", "/chat/completions"),
    ],
)
def test_bedrock_requests_are_signed(provider, monkeypatch, model, path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS.secret_key)
    summary = assert_judges(f"bedrock/{model}", provider)
    for seen in provider.seen:
        parts = dict(part.split("=") for part in seen.headers["authorization"].partition(" ")[2].split(", "))
        _, _, region, service, _ = parts["Credential"].split("/")
        signed = {name: seen.headers[name] for name in parts["SignedHeaders"].split(";")}
        request, signer = AWSRequest("POST", provider.url + path, signed, seen.raw), SigV4Auth(AWS, service, region)
        request.context["timestamp"] = seen.headers["x-amz-date"]
        assert parts["Signature"] == signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        assert (seen.path, region) == (path, "eu-west-1")
    assert "claude" not in model or summary.spending.cost > 0


@pytest.mark.parametrize("model", ["us.anthropic.claude-haiku-5-5", "openai.gpt-5.4"])
def test_bedrock_takes_a_bearer_token(provider, monkeypatch, model):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-0123456789")
    assert_judges(f"bedrock/{model}", provider)
    assert provider.seen[0].headers["authorization"] == "Bearer bedrock-0123456789"


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("claude-haiku-5-5", "anthropic/models/claude-haiku-5-5:rawPredict"),
        ("gemini-3.8-flash", "google/models/gemini-3.8-flash:generateContent"),
    ],
)
def test_vertex_signs_in_with_a_service_account(folder, provider, monkeypatch, model, path):
    async def issue(request):
        assert (await request.post())["assertion"]
        return web.json_response({"access_token": "google-token", "expires_in": 3600})

    issuer, key = LoopbackServer(issue), rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {
        "type": "service_account",
        "client_email": "a@shop.test",
        "private_key": pem.decode(),
        "token_uri": issuer.url,
    }
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder.write("account.json", account)))
    # Google's library would also ask its own servers where the account may be used.
    monkeypatch.setenv("HTTPS_PROXY", issuer.url)
    try:
        assert assert_judges(f"vertex/{model}", provider).spending.cost > 0
    finally:
        issuer.close()
    assert provider.seen[0].headers["authorization"] == "Bearer google-token"
    assert provider.seen[0].path.endswith(f"/projects/shop/locations/global/publishers/{path}")


def test_azure_signs_in_to_entra_once(folder, provider, monkeypatch):
    token = json.dumps({"accessToken": "entra-token", "expires_on": int(time.time()) + 3600})
    folder.write("bin/az", f"#!/bin/sh\necho \"$@\" >> {folder.root}/asked\necho '{token}'\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder.root}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    assert_judges("azure/gpt-6-luna", provider)
    assert {seen.headers["authorization"] for seen in provider.seen} == {"Bearer entra-token"}
    assert folder.read("asked").count("https://ai.azure.com") == 1


@pytest.mark.parametrize("judge", ["azure/a", "bedrock/claude", "bedrock/openai.a", "vertex/claude", "vertex/gemini"])
def test_without_credentials_the_run_stops_and_says_how_to_sign_in(folder, provider, monkeypatch, judge):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.setenv("PATH", str(folder.root))
    monkeypatch.setenv("AWS_REGION", "eu-west-2")  # The SDK remembers a region's credentials.
    with pytest.raises(CalibrantError, match=r"(?s)could not sign in.*\nSet "):
        evaluate(RATED, rows("a", "b"), judge=judge)
    assert not provider.seen


@pytest.mark.parametrize(
    ("judge", "kind"),
    [
        ("openai/gpt-6-luna", ChatCompletion),
        ("anthropic/claude", anthropic.types.Message),
        ("gemini/g", GenerateContentResponse),
    ],
)
def test_the_stand_ins_replies_have_the_sdks_own_types(provider, judge, kind):
    [result] = evaluate(RATED, rows("a"), judge=judge).results
    assert result.passed, result.reason
    seen = provider.seen[0]
    assert kind.model_validate(provider.envelope(seen, by_the_mark(seen)))
