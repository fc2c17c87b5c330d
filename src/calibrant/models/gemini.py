"""Gemini's generateContent. It has no token probabilities, and current models ignore temperature."""

import json
import mimetypes
import os
from typing import Any

from calibrant.core.errors import RowError
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.media import Media
from calibrant.core.network import tls_context
from calibrant.models.base import Capabilities, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import NO_KEY, HostedModel, capabilities_for, unfinished

_CAPABILITIES = ((r"gemini-[12]\.|gemma", {"temperature": True, "thinking_level": None}),)
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "IMAGE_SAFETY")


class GeminiModel(HostedModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(
            spec, key_variables=["GOOGLE_API_KEY", "GEMINI_API_KEY"], base_url=os.environ.get("GOOGLE_GEMINI_BASE_URL")
        )
        self.capabilities = {"temperature": False, "thinking_level": "LOW"} | capabilities_for(
            self.model_id, _CAPABILITIES
        )
        if effort := spec.reasoning_effort:
            self.capabilities["thinking_level"] = {"none": "minimal", "xhigh": "high", "max": "high"}.get(
                effort, effort
            ).upper()

    def most_output_tokens(self, request: Request) -> int:
        return int(request["config"]["max_output_tokens"])

    def chat_request(self, prompt: ChatPrompt) -> Request:
        config: dict[str, Any] = {
            "system_instruction": prompt.system,
            "response_mime_type": "application/json",
            "response_json_schema": prompt.schema,
            "max_output_tokens": self._cap(prompt),
        }
        if self.capabilities["temperature"]:
            config["temperature"] = prompt.temperature
        if self.capabilities["thinking_level"]:
            config["thinking_config"] = {"thinking_level": self.capabilities["thinking_level"]}
        return {"model": self.model_id, "contents": prompt.user_parts(_text_part, _image_part), "config": config}

    def _connect(self) -> Any:
        from google import genai

        version = "v1beta" if self.model_id.endswith("-latest") else None
        return genai.Client(enterprise=False, api_key=self._key or NO_KEY, http_options=self._http_options(version))

    def _http_options(self, version: str | None = None) -> Any:
        from google.genai import types

        return types.HttpOptions(
            base_url=self.address or None,
            api_version=version,
            headers=self._own_headers,
            timeout=round(self.spec.timeout * 1000),
            # Left unset, the SDK trusts certifi alone, and retries a failed connection after up to ten seconds.
            async_client_args={"ssl": tls_context()},
            retry_options=types.HttpRetryOptions(attempts=1),
        )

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


def _text_part(text: str) -> dict[str, Any]:
    return {"text": text}


def _image_part(image: Media) -> dict[str, Any]:
    if inline := image.inline:
        return {"inline_data": {"mime_type": inline[0], "data": inline[1]}}
    kind = mimetypes.guess_type(image.url.partition("?")[0])[0] or "image/jpeg"
    return {"file_data": {"file_uri": image.url, "mime_type": kind}}
