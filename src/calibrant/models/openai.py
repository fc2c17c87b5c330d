"""OpenAI's Chat Completions, and the servers that speak it: Azure, Ollama, vLLM and OpenRouter."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from calibrant.core.errors import RowError
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Answer, JudgeRequest
from calibrant.core.media import Media
from calibrant.models import completions
from calibrant.models.base import Capabilities, ParameterRefusedError, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import (
    CACHEABLE_CHARACTERS,
    NO_KEY,
    NO_SYSTEM_ROLE,
    THINKING_TOKENS,
    HostedModel,
    capabilities_for,
    text_part,
)
from calibrant.models.replies import score_probabilities
from calibrant.models.truncation import Truncation

_PLAIN: Capabilities = {
    "max_temperature": 2.0,
    "top_logprobs": 5,
    "reasoning_effort": None,
    "thinks": False,
    "system_role": True,
    "output_cap": "max_completion_tokens",
    "response_format": "json_schema",
}
_ALWAYS_REASONS: Capabilities = {"max_temperature": None, "top_logprobs": 0, "reasoning_effort": "low", "thinks": True}
_CAPABILITIES = (
    (r"gpt-6(\.\d+)?-astra|gpt-6\.\d+-sol|o\d", _ALWAYS_REASONS),
    (r"gpt-6|gpt-5\.[5-9]", {"reasoning_effort": "none"}),
)
_CAP_NAMES = ("max_completion_tokens", "max_tokens")
_CHARGES_FOR_CACHE_WRITES = re.compile(r"gpt-([6-9]|5\.[6-9])")


def _endpoint(provider: str) -> tuple[str, str | None]:
    """The provider's key variable and, unless it is OpenAI's own, its base URL."""
    env = os.environ.get
    match provider:
        case "azure":
            host = re.split(r"/openai(?:/|$)|\?", env("AZURE_OPENAI_ENDPOINT", "").strip())[0].rstrip("/")
            return "AZURE_OPENAI_API_KEY", host and f"{host}/openai/v1"
        case "ollama":
            host = (env("OLLAMA_BASE_URL") or env("OLLAMA_HOST") or "127.0.0.1").rstrip("/").removesuffix("/v1")
            if "://" not in host:
                host = f"http://{host}" if ":" in host else f"http://{host}:11434"
            return "OLLAMA_API_KEY", f"{host}/v1"
        case "vllm":
            return "VLLM_API_KEY", env("VLLM_BASE_URL") or "http://127.0.0.1:8000/v1"
        case "openrouter":
            return "OPENROUTER_API_KEY", env("OPENROUTER_BASE_URL") or "https://openrouter.ai/api/v1"
        case "bedrock":
            return "AWS_BEARER_TOKEN_BEDROCK", env("AWS_BEDROCK_BASE_URL")
    return "OPENAI_API_KEY", env("OPENAI_BASE_URL")


class OpenAIModel(HostedModel):
    def __init__(self, spec: ModelSpec) -> None:
        key_variable, base_url = _endpoint(spec.provider)
        super().__init__(spec, key_variables=[key_variable], base_url=base_url)
        self.capabilities = _PLAIN | capabilities_for(
            self.model_id.rpartition("/")[2].removeprefix("openai."), _CAPABILITIES
        )
        if effort := spec.reasoning_effort:
            if effort != "none":
                self.capabilities |= _ALWAYS_REASONS if self.capabilities["reasoning_effort"] else {"thinks": True}
            self.capabilities["reasoning_effort"] = effort
        if self.provider in ("ollama", "openrouter"):
            self.capabilities["output_cap"] = "max_tokens"
        if self.provider == "ollama":
            # Ollama queues what it cannot run at once, and the wait would count against the timeout.
            self.max_concurrency = 4
        self._context_length = math.inf
        self._has_thought = False
        self._truncation = Truncation(self.name, self._complete, self._get)
        self._sends_cache_hints = self.provider == "openai" and bool(_CHARGES_FOR_CACHE_WRITES.match(self.model_id))

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.capabilities["top_logprobs"])

    @property
    def _needs_key(self) -> bool:
        return super()._needs_key or (self.provider in ("azure", "openrouter") and not self.spec.base_url)

    def most_output_tokens(self, request: Request) -> int:
        """A model that turns out to think gets more room. That changes no answer, so the contract stays as it is."""
        needs_room = self._has_thought and not (self.capabilities["thinks"] or self.spec.max_tokens)
        return int(request.get("max_tokens") or request["max_completion_tokens"]) + THINKING_TOKENS * needs_room

    def chat_request(self, prompt: ChatPrompt) -> Request:
        capabilities = self.capabilities
        system = [{"role": "system", "content": prompt.system}]
        if not capabilities["system_role"]:
            system, prompt = [], replace(prompt, user=f"{prompt.system}\n\n{prompt.user}")
        request: Request = {
            "model": self.model_id,
            "messages": [*system, {"role": "user", "content": prompt.user_parts(text_part, _image_part)}],
            capabilities["output_cap"]: self._cap(prompt, thinks=capabilities["thinks"]),
        }
        if capabilities["response_format"] == "json_schema":
            schema = {"name": "judgement", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif capabilities["response_format"]:
            request["response_format"] = {"type": capabilities["response_format"]}
        if capabilities["max_temperature"] is not None:
            request["temperature"] = min(prompt.temperature, capabilities["max_temperature"])
        if capabilities["reasoning_effort"]:
            request["reasoning_effort"] = capabilities["reasoning_effort"]
        if prompt.logprobs:
            request |= {"logprobs": True, "top_logprobs": capabilities["top_logprobs"]}
        return request

    def _connect(self) -> Any:
        import openai

        key = self._key or NO_KEY
        options = self._client_options({"Authorization": f"Bearer {key}"})
        return openai.AsyncOpenAI(api_key=key, base_url=self.address or "https://api.openai.com/v1", **options)

    def _client_options(self, own_headers: Mapping[str, str]) -> dict[str, Any]:
        import openai

        accounts = ("OpenAI-Organization", "OpenAI-Project")
        return {
            "default_headers": self._headers(openai, "OPENAI_CUSTOM_HEADERS", own_headers, *accounts),
            "timeout": self.spec.timeout,
            "max_retries": 0,
            "http_client": openai.DefaultAioHttpClient(),
        }

    async def _post(self, request: Request) -> str:
        try:
            body = await self._within_context(self._with_cache_hints(request))
        except ParameterRefusedError as refusal:
            if "cache_hints" not in refusal.change:
                raise
            # The hints change no answer, so dropping them is safe at any point of a run.
            self._sends_cache_hints = False
            return await self._post(request)
        if status := completions.status_within(body):
            raise self._failure(request, status, {}, body)
        self._has_thought = self._has_thought or completions.shows_thinking(body)
        await self._truncation.refuse_if_cut(request, body)
        return body

    async def _complete(self, request: Request) -> str:
        import openai

        return await self._post_through(openai, "/chat/completions", request)

    async def _within_context(self, request: Request) -> str:
        """vLLM refuses a cap that does not fit beside the prompt. With none, it allows what does."""
        uncapped = {key: value for key, value in request.items() if key not in _CAP_NAMES}
        cap = self.most_output_tokens(request)
        if cap >= self._context_length:
            return await self._complete(uncapped)
        try:
            return await self._complete(request | {name: cap for name in _CAP_NAMES if name in request})
        except RowError as error:
            if error.code != "prompt_too_long" or not re.search(rf"\b{cap}\b", str(error)):
                raise
            if stated := re.search(r"(?:context length is |max_model_len=\D*)(\d+)", str(error)):
                self._context_length = int(stated[1])
        return await self._complete(uncapped)

    async def _get(self, path: str) -> Any:
        return await self._client.get(f"{self.address.rstrip('/').removesuffix('/v1')}{path}", cast_to=object)

    def _with_cache_hints(self, request: Request) -> Request:
        """Cache the rubric alone. Left to itself, OpenAI would charge for caching each row, read only once."""
        system, user = request["messages"][0], request["messages"][-1]
        if (
            system is user
            or not self._sends_cache_hints
            or len(system["content"]) + len(user["content"]) < CACHEABLE_CHARACTERS
        ):
            return request
        if self._worth_caching(system["content"]):
            marked = {"type": "text", "text": system["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
            system = {"role": "system", "content": [marked]}
        return request | {"messages": [system, user], "prompt_cache_options": {"mode": "explicit"}}

    def _usage(self, reply: Any) -> Usage:
        usage = reply["usage"]
        details = usage.get("prompt_tokens_details") or {}
        return Usage(
            int(usage["prompt_tokens"]),
            int(usage["completion_tokens"]),
            int(details.get("cached_tokens") or 0),
            int(details.get("cache_write_tokens") or 0),
        )

    def _text(self, reply: Any) -> str:
        return completions.answer_text(reply)

    def _answers(self, query: JudgeRequest, reply: Any) -> tuple[Answer, ...]:
        answers = super()._answers(query, reply)
        if query.wants != "probabilities":
            return answers
        tokens = (reply["choices"][0].get("logprobs") or {}).get("content") or ()
        chances = score_probabilities(tokens, answers[0].choice, query.questions[0].labels)
        if chances is None:
            raise ParameterRefusedError(f"{self.name} sent no probabilities for its score.", {"top_logprobs": 0})
        return (replace(answers[0], probabilities=chances),)

    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        named = re.search(r'"param":\s*"([^"]+)"', complaint)
        subject = named[1] if named else complaint
        stated = re.search(r"(?:less than or equal to|max allowed:|at most|<=|0 and|0 to) ([\d.]*\d)", complaint)
        ceiling = float(stated[1]) if stated else float("inf")
        if NO_SYSTEM_ROLE.search(complaint) and len(request["messages"]) > 1:
            return {"system_role": False}
        if "prompt_cache" in subject and "prompt_cache_options" in request:
            return {"cache_hints": False}
        if "logprobs" in subject and "logprobs" in request:
            return {"top_logprobs": int(ceiling) if 2 <= ceiling < request["top_logprobs"] else 0}
        if "temperature" in subject and "temperature" in request:
            if ceiling < request["temperature"]:
                return {"max_temperature": ceiling}
            # The models that refuse a temperature are those that think.
            return {"max_temperature": None, "thinks": True}
        if "reasoning_effort" in subject and "reasoning_effort" in request:
            lowest = "low" if request["reasoning_effort"] == "none" and "'low'" in complaint else None
            return {"reasoning_effort": lowest, "thinks": True}
        for cap, other in (("max_completion_tokens", "max_tokens"), ("max_tokens", "max_completion_tokens")):
            if cap in subject and cap in request and re.search("(?i)support|unknown|unrecogni|extra", complaint):
                return {"output_cap": other}
        if re.search("response_format|json_schema", subject) and "response_format" in request:
            return {"response_format": "json_object" if "json_schema" in request["response_format"] else None}
        return None


def _image_part(image: Media) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": image.url}}
