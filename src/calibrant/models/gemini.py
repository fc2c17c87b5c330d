"""Gemini's generateContent. It has no token probabilities, and current models ignore temperature."""

import json
import os
from typing import Any

from calibrant.core.errors import RowError
from calibrant.core.judge_spec import ModelSpec
from calibrant.models.base import Capabilities, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import NO_KEY, THINKING_TOKENS, HostedModel, capabilities_for, unfinished

_CAPABILITIES = ((r"gemini-[12]\.|gemma", {"temperature": True, "thinking_level": None}),)
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class GeminiModel(HostedModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(
            spec, key_variables=["GOOGLE_API_KEY", "GEMINI_API_KEY"], base_url=os.environ.get("GOOGLE_GEMINI_BASE_URL")
        )
        self.capabilities = {"temperature": False, "thinking_level": "LOW"} | capabilities_for(
            self.model_id, _CAPABILITIES
        )

    def most_output_tokens(self, request: Request) -> int:
        return int(request["config"]["max_output_tokens"])

    def chat_request(self, prompt: ChatPrompt) -> Request:
        config: dict[str, Any] = {
            "system_instruction": prompt.system,
            "response_mime_type": "application/json",
            "response_json_schema": prompt.schema,
            "max_output_tokens": prompt.answer_tokens + THINKING_TOKENS,
        }
        if self.capabilities["temperature"]:
            config["temperature"] = prompt.temperature
        if self.capabilities["thinking_level"]:
            config["thinking_config"] = {"thinking_level": self.capabilities["thinking_level"]}
        return {"model": self.model_id, "contents": prompt.user, "config": config}

    def _connect(self) -> Any:
        from google import genai

        options = genai.types.HttpOptions(
            base_url=self.address or None,
            api_version="v1beta" if self.model_id.endswith("-latest") else None,
            timeout=round(self.spec.timeout * 1000),
            # Left unset, the SDK retries a failed connection by itself, after up to ten seconds.
            retry_options=genai.types.HttpRetryOptions(attempts=1),
        )
        return genai.Client(vertexai=False, api_key=self._key or NO_KEY, http_options=options)

    async def _disconnect(self, client: Any) -> None:
        await client.aio.aclose()
        client.close()

    async def _post(self, request: Request) -> str:
        import aiohttp
        from google.genai import errors

        config = request["config"] | {
            "should_return_http_response": True,
            "automatic_continuation": False,
            "automatic_function_calling": {"disable": True},
        }
        try:
            response = await self._client.aio.models.generate_content(**request | {"config": config})
        except errors.APIError as error:
            headers = getattr(error.response, "headers", {})
            raise self._failure(request, error.code, headers, json.dumps(error.details, default=str)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(error, timed_out=isinstance(error, TimeoutError)) from None
        return str(response.sdk_http_response.body)

    def _served(self, reply: Any) -> str:
        return str(reply.get("modelVersion", ""))

    def _usage(self, reply: Any) -> Usage:
        usage = reply["usageMetadata"]
        output = int(usage.get("candidatesTokenCount", 0)) + int(usage.get("thoughtsTokenCount", 0))
        cached = int(usage.get("cachedContentTokenCount", 0))
        return Usage(int(usage["promptTokenCount"]), output, cached)

    def _text(self, reply: Any) -> str:
        if block := (reply.get("promptFeedback") or {}).get("blockReason"):
            raise RowError("blocked", f"The judge declined this row ({block}).")
        candidate = reply["candidates"][0]
        if (reason := candidate["finishReason"]) != "STOP":
            raise unfinished(reason, cut_off=reason == "MAX_TOKENS", blocked=reason in _BLOCKED)
        return "".join(part.get("text", "") for part in candidate["content"]["parts"] if not part.get("thought"))

    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        if "thinking" in complaint.lower() and "thinking_config" in request["config"]:
            return {"thinking_level": None}
        if "temperature" in complaint.lower() and "temperature" in request["config"]:
            return {"temperature": False}
        return None
