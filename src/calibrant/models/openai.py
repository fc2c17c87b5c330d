"""OpenAI's Chat Completions, and the servers that speak it: Azure, Ollama, vLLM and OpenRouter."""

import json
import os
import re
from dataclasses import replace
from typing import Any

from calibrant.core.errors import RowError, UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Answer, JudgeRequest
from calibrant.models.base import Capabilities, ParameterRefusedError, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import (
    CACHEABLE_CHARACTERS,
    NO_KEY,
    THINKING_TOKENS,
    HostedModel,
    capabilities_for,
    unfinished,
)
from calibrant.models.replies import score_probabilities

_PLAIN: Capabilities = {
    "max_temperature": 2.0,
    "top_logprobs": 5,
    "reasoning_effort": None,
    "thinks": False,
    "output_cap": "max_completion_tokens",
    "response_format": "json_schema",
}
_ALWAYS_REASONS: Capabilities = {"max_temperature": None, "top_logprobs": 0, "reasoning_effort": "low", "thinks": True}
_CAPABILITIES = (
    (r"gpt-6(\.\d+)?-astra|gpt-6\.\d+-sol|o\d", _ALWAYS_REASONS),
    (r"gpt-6|gpt-5\.[5-9]", {"reasoning_effort": "none"}),
)
_OLLAMA_CONTEXT = 4096
"""Its default, for a server that does not list its models' own."""
_KEPT_TOKENS = 32
"""Ollama keeps a cut prompt's first few tokens too."""
_BYTES_PER_TOKEN = 5.5
"""Few whole prompts have more."""
_CHARGES_FOR_CACHE_WRITES = re.compile(r"gpt-([6-9]|5\.[6-9])")


def _endpoint(provider: str) -> tuple[str, str | None]:
    """The provider's key variable and, unless it is OpenAI's own, its base URL."""
    env = os.environ.get
    match provider:
        case "azure":
            host = env("AZURE_OPENAI_ENDPOINT", "").rstrip("/").removesuffix("/openai/v1")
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
    return "OPENAI_API_KEY", env("OPENAI_BASE_URL")


class OpenAIModel(HostedModel):
    def __init__(self, spec: ModelSpec) -> None:
        key_variable, base_url = _endpoint(spec.model.partition("/")[0])
        super().__init__(spec, key_variables=[key_variable], base_url=base_url)
        self.capabilities = _PLAIN | capabilities_for(self.model_id.rpartition("/")[2], _CAPABILITIES)
        if self.provider in ("ollama", "openrouter"):
            self.capabilities["output_cap"] = "max_tokens"
        if self.provider == "ollama":
            # Ollama queues what it cannot run at once, and the wait would count against the timeout.
            self.max_concurrency = 4
        self._context_length: int | None = None
        self._sends_cache_hints = self.provider == "openai" and bool(_CHARGES_FOR_CACHE_WRITES.match(self.model_id))

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.capabilities["top_logprobs"])

    @property
    def _needs_key(self) -> bool:
        return super()._needs_key or (self.provider in ("azure", "openrouter") and not self.spec.base_url)

    def check_ready(self) -> None:
        if self.provider == "azure" and not self.address:
            raise UsageError(f"{self.name} needs AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com.")
        super().check_ready()

    def most_output_tokens(self, request: Request) -> int:
        return int(request.get("max_tokens") or request["max_completion_tokens"])

    def chat_request(self, prompt: ChatPrompt) -> Request:
        capabilities = self.capabilities
        request: Request = {
            "model": self.model_id,
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
            capabilities["output_cap"]: prompt.answer_tokens + THINKING_TOKENS * capabilities["thinks"],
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
        own = {"Authorization": f"Bearer {key}"}
        return openai.AsyncOpenAI(
            api_key=key,
            default_headers=self._headers(
                openai, "OPENAI_CUSTOM_HEADERS", own, "OpenAI-Organization", "OpenAI-Project"
            ),
            base_url=self.address or "https://api.openai.com/v1",
            timeout=self.spec.timeout,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(),
        )

    async def _post(self, request: Request) -> str:
        import openai

        try:
            body = await self._post_through(openai, "/chat/completions", self._with_cache_hints(request))
        except ParameterRefusedError as refusal:
            if "cache_hints" not in refusal.change:
                raise
            # The hints change no answer, so dropping them is safe at any point of a run.
            self._sends_cache_hints = False
            return await self._post(request)
        if self.provider == "openrouter" and (status := _status_within(body)):
            raise self._failure(request, status, {}, body)
        if '"fp_ollama"' in body and (used := _prompt_tokens(body)):
            await self._refuse_if_cut(request, used)
        return body

    async def _refuse_if_cut(self, request: Request, used: int) -> None:
        """Ollama cuts a long prompt without a word: to its context or, in newer releases, to half of it."""
        import openai

        system, user = request["messages"]
        context, size = await self._context(), len(f"{system['content']}{user['content']}".encode())
        is_cut = context - 1 <= used <= context
        # A whole prompt can have half the context's length too, but only a cut one stays as long when text is added.
        at_a_half = abs(used - context / 2) <= _KEPT_TOKENS or (used > 1000 and (used + 1) % 1024 <= _KEPT_TOKENS)
        if not is_cut and size > min(context, 2 * used) and (at_a_half or size > _BYTES_PER_TOKEN * used):
            longer = [system, user | {"content": f"{user['content']}\n1 2 3 4 5 6 7 8"}]
            again = await self._post_through(
                openai, "/chat/completions", request | {"messages": longer, "max_tokens": 1}
            )
            is_cut = _prompt_tokens(again) == used
        if is_cut:
            raise RowError(
                "prompt_too_long",
                f"The row does not fit {self.name}'s context, so Ollama cut it to {used:,} tokens. "
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.",
            )

    async def _context(self) -> int:
        import openai

        if self._context_length is None:
            try:
                listing = await self._client.get(
                    f"{self.address.rstrip('/').removesuffix('/v1')}/api/ps", cast_to=object
                )
                lengths = {model["name"]: model["context_length"] for model in listing["models"]}
                self._context_length = lengths.get(self.model_id) or lengths[f"{self.model_id}:latest"]
            except (openai.APIError, LookupError, TypeError):
                self._context_length = 0
        return self._context_length or _OLLAMA_CONTEXT

    def _with_cache_hints(self, request: Request) -> Request:
        """Cache the rubric alone. Left to itself, OpenAI would charge for caching each row, read only once."""
        system, user = request["messages"]
        if not self._sends_cache_hints or len(system["content"]) + len(user["content"]) < CACHEABLE_CHARACTERS:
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
        choice = reply["choices"][0]
        message, reason = choice["message"], choice["finish_reason"]
        if message.get("refusal") or reason != "stop":
            failure = unfinished(
                message.get("refusal") or reason,
                cut_off=reason == "length",
                blocked=bool(message.get("refusal")) or reason == "content_filter",
            )
            if reason == "length" and not self.capabilities["thinks"] and _thought(reply):
                raise ParameterRefusedError(str(failure), {"thinks": True})
            raise failure
        return str(message["content"] or "")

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


def _prompt_tokens(body: str) -> int | None:
    used = re.search(r'"prompt_tokens":\s*(\d{1,9})', body)
    return int(used[1]) if used else None


def _thought(reply: Any) -> bool:
    message = reply["choices"][0]["message"]
    details = (reply.get("usage") or {}).get("completion_tokens_details") or {}
    signs = (details.get("reasoning_tokens"), message.get("reasoning"), message.get("reasoning_content"))
    return any(signs) or (message.get("content") or "").lstrip().startswith("<think>")


def _status_within(body: str) -> int | None:
    """OpenRouter reports some failures inside a reply with status 200."""
    try:
        return int(json.loads(body)["error"]["code"])
    except (ValueError, LookupError, TypeError):
        return None
