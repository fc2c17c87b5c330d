"""Ollama cuts a long prompt without a word: to its context or, in newer releases, to half of it."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.errors import RowError
from calibrant.models.base import Request

_DEFAULT_CONTEXT = 4096
"""For a server that does not list its models' own."""
_KEPT_TOKENS = 32
"""A cut prompt keeps its first few tokens too."""
_BYTES_PER_TOKEN = 5.5
"""Few whole prompts have more."""
_MORE = "\n1 2 3 4 5 6 7 8"


class Truncation:
    def __init__(
        self, name: str, complete: Callable[[Request], Awaitable[str]], get: Callable[[str], Awaitable[Any]]
    ) -> None:
        self._name, self._complete, self._get = name, complete, get
        self._context_length: int | None = None

    async def refuse_if_cut(self, request: Request, body: str) -> None:
        if '"fp_ollama"' not in body or not (used := _prompt_tokens(body)):
            return
        *before, user = request["messages"]
        context = await self._context(request["model"])
        size = sum(len(as_text(each["content"]).encode()) for each in request["messages"])
        is_cut = context - 1 <= used <= context
        # A whole prompt can have half the context's length too, but only a cut one stays as long when text is added.
        at_a_half = abs(used - context / 2) <= _KEPT_TOKENS or (used > 1000 and (used + 1) % 1024 <= _KEPT_TOKENS)
        if not is_cut and size > min(context, 2 * used) and (at_a_half or size > _BYTES_PER_TOKEN * used):
            more = _MORE if isinstance(user["content"], str) else [{"type": "text", "text": _MORE}]
            longer = [*before, user | {"content": user["content"] + more}]
            is_cut = _prompt_tokens(await self._complete(request | {"messages": longer, "max_tokens": 1})) == used
        if is_cut:
            raise RowError(
                "prompt_too_long",
                f"The row does not fit {self._name}'s context, so Ollama cut it to {used:,} tokens. "
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.",
            )

    async def _context(self, model_id: str) -> int:
        import openai

        if self._context_length is None:
            try:
                lengths = {model["name"]: model["context_length"] for model in (await self._get("/api/ps"))["models"]}
                self._context_length = lengths.get(model_id) or lengths[f"{model_id}:latest"]
            except (openai.APIError, LookupError, TypeError):
                self._context_length = 0
        return self._context_length or _DEFAULT_CONTEXT


def _prompt_tokens(body: str) -> int | None:
    used = re.search(r'"prompt_tokens":\s*(\d{1,9})', body)
    return int(used[1]) if used else None
