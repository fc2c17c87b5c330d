"""Anthropic's Messages API. It has no token probabilities and takes no temperature."""

import os
from collections.abc import Mapping
from typing import Any

from calibrant.core.judge_spec import ModelSpec
from calibrant.core.media import Media
from calibrant.models.base import Capabilities, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import NO_KEY, HostedModel, capabilities_for, text_part, unfinished

_CAPABILITIES = ((r"([\w.-]+\.)?claude-(haiku|sonnet)-4-5", {"effort": None}),)


class AnthropicModel(HostedModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(
            spec,
            key_variables=["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            base_url=os.environ.get("ANTHROPIC_BASE_URL"),
        )
        self.capabilities = {"effort": "low", "schema": True} | capabilities_for(self.model_id, _CAPABILITIES)
        if effort := spec.reasoning_effort:
            self.capabilities["effort"] = "low" if effort in ("none", "minimal") else effort

    def most_output_tokens(self, request: Request) -> int:
        return int(request["max_tokens"])

    def chat_request(self, prompt: ChatPrompt) -> Request:
        output: dict[str, Any] = {}
        if self.capabilities["schema"]:
            output["format"] = {"type": "json_schema", "schema": prompt.schema}
        if self.capabilities["effort"]:
            output["effort"] = self.capabilities["effort"]
        return {
            "model": self.model_id,
            "max_tokens": self._cap(prompt),
            "system": prompt.system,
            "messages": [{"role": "user", "content": prompt.user_parts(text_part, _image_part)}],
            **({"output_config": output} if output else {}),
        }

    def _connect(self) -> Any:
        import anthropic

        key = self._key or NO_KEY
        is_token = key == os.environ.get("ANTHROPIC_AUTH_TOKEN")
        own = {"Authorization": f"Bearer {key}"} if is_token else {"X-Api-Key": key}
        return anthropic.AsyncAnthropic(
            api_key=None if is_token else key,
            auth_token=key if is_token else None,
            base_url=self.address or "https://api.anthropic.com",
            **self._client_options(own),
        )

    def _client_options(self, own_headers: Mapping[str, str]) -> dict[str, Any]:
        import anthropic

        return {
            "timeout": self.spec.timeout,
            "max_retries": 0,
            "default_headers": self._headers(anthropic, "ANTHROPIC_CUSTOM_HEADERS", own_headers),
            "http_client": anthropic.DefaultAioHttpClient(),
            # In a traced application, the judge's own calls would come back as events to judge.
            "open_telemetry": False,
        }

    async def _post(self, request: Request) -> str:
        import anthropic

        if self._worth_caching(request["system"]):
            marked = {"type": "text", "text": request["system"], "cache_control": {"type": "ephemeral"}}
            request = request | {"system": [marked]}
        return await self._post_through(anthropic, "/v1/messages", request)

    def _usage(self, reply: Any) -> Usage:
        usage = reply["usage"]
        read = int(usage.get("cache_read_input_tokens") or 0)
        written = int(usage.get("cache_creation_input_tokens") or 0)
        total = int(usage["input_tokens"]) + read + written
        return Usage(total, int(usage["output_tokens"]), read, written)

    def _text(self, reply: Any) -> str:
        if (reason := reply["stop_reason"]) != "end_turn":
            raise unfinished(
                (reply.get("stop_details") or {}).get("category") or reason,
                cut_off=reason in ("max_tokens", "model_context_window_exceeded"),
                blocked=reason == "refusal",
            )
        return "".join(block["text"] for block in reply["content"] if block["type"] == "text")

    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        output = request.get("output_config", {})
        if "effort" in complaint and "effort" in output:
            return {"effort": None}
        if "format" in output and any(word in complaint for word in ("output_config", "format", "schema", "grammar")):
            return {"schema": False}
        return None


def _image_part(image: Media) -> dict[str, Any]:
    if inline := image.inline:
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": image.url}}
