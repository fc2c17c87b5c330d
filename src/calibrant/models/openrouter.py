"""OpenRouter, which passes each request to one of several hosts."""

from dataclasses import replace
from typing import Any

from calibrant.models.base import Capabilities, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.hosted import NO_HOST_FOR_PARAMETERS
from calibrant.models.openai import OpenAIModel


class OpenRouterModel(OpenAIModel):
    def chat_request(self, prompt: ChatPrompt) -> Request:
        request = super().chat_request(prompt)
        return request | {"provider": {"only": [self.spec.host]}} if self.spec.host else request

    async def _complete(self, request: Request) -> str:
        """Unless told otherwise, it also routes to hosts that ignore a parameter."""
        routing = request.get("provider", {}) | {"require_parameters": True}
        return await super()._complete(request | {"provider": routing})

    def _served(self, reply: Any) -> str:
        """Hosts run different builds of one model."""
        model, host = super()._served(reply), reply.get("provider")
        return f"{model} via {host}" if model and host else model

    def _usage(self, reply: Any) -> Usage:
        cost = reply["usage"].get("cost")
        # With the account's own key for the host, the figure is OpenRouter's fee alone.
        is_whole = isinstance(cost, int | float) and 0 <= cost < 1e4 and not reply["usage"].get("is_byok")
        return replace(super()._usage(reply), cost=cost if is_whole else None)

    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        """It does not say which parameter no host takes, so they go in turn."""
        if NO_HOST_FOR_PARAMETERS in complaint:
            optional = ("logprobs", "response_format", "temperature", "reasoning_effort")
            complaint = next((name for name in optional if name in request), "")
        return super()._remedy(request, complaint)
