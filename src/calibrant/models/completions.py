"""Reading a chat completion, in the dialects of the servers that imitate OpenAI."""

import json
import re
from typing import Any

from calibrant.models.hosted import unfinished

_CUT_OFF = ("length", "max_tokens", "model_length")
_BROKEN = ("error", "abort", "cancelled", "insufficient_system_resource")
_THINKING = re.compile(
    r""""reasoning_tokens":\s*[1-9]|"(?:reasoning|reasoning_content|thinking)":\s*(?:"[^"]|\[\s*\{)|</?think>"""
)


def answer_text(reply: Any) -> str:
    """Servers have many words for a reply that ended by itself, so the words for one that did not are listed."""
    choice = reply["choices"][0]
    message, reason = choice["message"], str(choice.get("finish_reason")).lower()
    blocked = bool(message.get("refusal")) or reason == "content_filter"
    if blocked or reason in (*_CUT_OFF, *_BROKEN):
        raise unfinished(message.get("refusal") or reason, cut_off=reason in _CUT_OFF, blocked=blocked)
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type", "text") in ("text", "output_text"))
    if not content.strip():
        # A server that sees no end to the thinking files the answer under it. One that is followed by more is a draft.
        thought = (message.get("reasoning_content") or message.get("reasoning") or "").strip()
        return thought if thought.rstrip("`\n").endswith("}") else ""
    return str(content)


def shows_thinking(body: str) -> bool:
    return bool(("think" in body or "reasoning" in body) and _THINKING.search(body))


def status_within(body: str) -> int | None:
    """Of a failure that came with status 200."""
    if '"error"' not in body:
        return None
    try:
        reply = json.loads(body)
        error = reply.get("error") or reply["choices"][0].get("error")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    if not error:
        return None
    stated = re.search(r'"(?:code|status|status_code)": "?([45]\d\d)\b', text := json.dumps(error))
    return int(stated[1]) if stated else 429 if re.search("(?i)rate.?limit|too many requests", text) else 502
