"""Models on Azure, Amazon Bedrock and Vertex AI, signed in to as each cloud's SDK does it."""

import asyncio
import os
import threading
from importlib.util import find_spec
from typing import Any

from calibrant.core.errors import CalibrantError, RunStoppedError, UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.models.anthropic import AnthropicModel
from calibrant.models.base import Capabilities, Model, Reply, Request
from calibrant.models.gemini import GeminiModel
from calibrant.models.hosted import HostedModel
from calibrant.models.openai import OpenAIModel

_ENTRA_SCOPE = "https://ai.azure.com/.default"


def bedrock(spec: ModelSpec) -> Model:
    return BedrockClaude(spec) if "claude" in spec.model else BedrockChat(spec)


def vertex(spec: ModelSpec) -> Model:
    return VertexClaude(spec) if "claude" in spec.model else VertexGemini(spec)


class _CloudModel(HostedModel):
    package: str
    """What its extra installs to sign in with."""
    sign_in_advice: str

    def _locate(self, address_variable: str, *key_variables: str) -> None:
        """In place of the variables of the model's own maker, whose key is not for the cloud."""
        self.address = self.spec.base_url or os.environ.get(address_variable, "")
        self._key_variables = [self.spec.api_key_env] if self.spec.api_key_env else key_variables

    @property
    def _needs_key(self) -> bool:
        return bool(self.spec.api_key_env)

    def check_ready(self) -> None:
        super().check_ready()
        if not self._key and not _is_installed(self.package):
            raise UsageError(f"{self.name} needs an extra to sign in: pip install 'calibrant[{self.provider}]'.")

    async def send(self, request: Request) -> Reply:
        try:
            return await super().send(request)
        except CalibrantError:
            raise
        except Exception as error:  # noqa: BLE001 - each source of credentials has errors of its own
            said = self._redact(" ".join(str(error).split())[:400])
            raise RunStoppedError(f"{self.name} could not sign in: {said}\n{self.sign_in_advice}") from None


class AzureModel(_CloudModel, OpenAIModel):
    package = "azure.identity"
    sign_in_advice = "Set AZURE_OPENAI_API_KEY, or sign in to Entra ID, as with `az login`."

    def check_ready(self) -> None:
        if not self.address:
            raise UsageError(f"{self.name} needs AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com.")
        if self._uses_entra and not _is_installed(self.package):
            raise UsageError(
                f"{self.name} needs AZURE_OPENAI_API_KEY or, for Entra ID, pip install 'calibrant[azure]'."
            )
        HostedModel.check_ready(self)

    @property
    def _uses_entra(self) -> bool:
        return not (self._key or self.spec.base_url or self.spec.api_key_env)

    def _connect(self) -> Any:
        if not self._uses_entra:
            return super()._connect()
        import openai
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        provider, one_at_a_time = get_bearer_token_provider(DefaultAzureCredential(), _ENTRA_SCOPE), threading.Lock()

        def token() -> str:
            with one_at_a_time:
                return provider()

        async def token_off_the_loop() -> str:
            return await asyncio.to_thread(token)

        return openai.AsyncOpenAI(api_key=token_off_the_loop, base_url=self.address, **self._client_options({}))

    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        """A deployment's name hides its model. Many that refuse these two take them once they are told not to think."""
        change = super()._remedy(request, complaint) or {}
        is_refused = change.get("top_logprobs") == 0 or change.get("thinks")
        if is_refused and not (self.capabilities["thinks"] or self.capabilities["reasoning_effort"]):
            return {"reasoning_effort": "none"}
        return change or None


class _OnBedrock(_CloudModel):
    package = "boto3"
    sign_in_advice = "Set AWS_REGION, and either AWS_BEARER_TOKEN_BEDROCK or credentials such as AWS_PROFILE."


class BedrockChat(_OnBedrock, OpenAIModel):
    def _connect(self) -> Any:
        import openai
        from openai import providers

        provider = providers.bedrock(base_url=self.address or None, api_key=self._key or None)
        return openai.AsyncOpenAI(provider=provider, **self._client_options({}))


class _CloudClaude(_CloudModel, AnthropicModel):
    async def _post_bytes(self, path: str, request: Request) -> Any:
        """The SDK moves the model into the URL only for a bare path and a body that is a dict."""
        return await self._client.post(path, cast_to=bytes, body=dict(request))


class BedrockClaude(_OnBedrock, _CloudClaude):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._locate("ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK")

    def _connect(self) -> Any:
        import anthropic

        options = self._client_options({})
        return anthropic.AsyncAnthropicBedrock(api_key=self._key or None, base_url=self.address or None, **options)


class _OnVertex(_CloudModel):
    package = "google.auth"
    sign_in_advice = "Set GOOGLE_CLOUD_PROJECT, and sign in, as with `gcloud auth application-default login`."


class VertexClaude(_OnVertex, _CloudClaude):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._locate("ANTHROPIC_VERTEX_BASE_URL")

    def _connect(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropicVertex(
            region=_first_set("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global",
            project_id=_first_set("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT") or anthropic.not_given,
            access_token=self._key or None,
            base_url=self.address or None,
            **self._client_options({}),
        )


class VertexGemini(_OnVertex, GeminiModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._locate("GOOGLE_VERTEX_BASE_URL")

    def _connect(self) -> Any:
        from google import genai

        if self._key:
            return genai.Client(enterprise=True, api_key=self._key, http_options=self._http_options())
        # Naming the location keeps the SDK from taking a Gemini API key that it finds in the environment.
        project, location = _first_set("GOOGLE_CLOUD_PROJECT"), _first_set("GOOGLE_CLOUD_LOCATION") or "global"
        return genai.Client(enterprise=True, project=project, location=location, http_options=self._http_options())


def _first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _is_installed(package: str) -> bool:
    return bool(find_spec(package.partition(".")[0]) and find_spec(package))
