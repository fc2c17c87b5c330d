"""From a span's attributes, named by the OpenTelemetry GenAI conventions, to an event's fields."""

import json
import re
from collections.abc import Mapping
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.errors import UsageError

_OWN_PREFIX = "calibrant."
_ANSWERING = ("chat", "generate_content", "text_completion", "invoke_agent", "invoke_workflow")
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.([0-9]{1,6})\.(role|content)")
_SIDES = {"input": "prompt", "output": "completion"}

Message = dict[str, Any]


def fields_of(attributes: Mapping[str, Any], *, failed: bool) -> dict[str, Any] | None:
    """None for a span that gives nobody an answer: a tool call, a failed request, or no GenAI span at all."""
    own = {name.removeprefix(_OWN_PREFIX): value for name, value in attributes.items() if name.startswith(_OWN_PREFIX)}
    if {"input", "actual_output"} <= own.keys():
        return own
    operation = attributes.get("gen_ai.operation.name")
    asked, answers = _messages(attributes, "input", "user"), _messages(attributes, "output", "assistant")
    if not (operation in _ANSWERING if operation else answers) or (failed and not answers):
        return None
    turns = [each for each in asked if each["role"] not in ("system", "developer")] or asked
    if not turns or not answers:
        raise UsageError("it lacks gen_ai.input.messages or gen_ai.output.messages. Turn on content capture.")
    answer = answers[0]  # The others are alternative choices,
    if operation in ("invoke_agent", "invoke_workflow"):
        answer = answers[-1]  # but an agent may list its steps.
    if answer.get("tool_calls") and (not answer["content"] or answer.get("goes_on")):
        return None
    calls = [call for message in (*asked, *answers) for call in message.get("tool_calls", ())]
    instructions = [
        _message({"parts": _parsed(attributes.get("gen_ai.system_instructions"))}, "system")["content"],
        *(each["content"] for each in asked if each["role"] in ("system", "developer")),
    ]
    optional = {
        "tools_called": calls,
        "retrieval_context": _parsed(attributes.get("gen_ai.retrieval.documents")),
        "system_instructions": "\n\n".join(filter(None, instructions)),
        "group": attributes.get("gen_ai.conversation.id"),
        "model": attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"),
    }
    return {
        "input": turns[0]["content"] if len(turns) == 1 else turns,
        "actual_output": answer["content"],
        **{name: value for name, value in optional.items() if value},
        **own,
    }


def _messages(attributes: Mapping[str, Any], side: str, role: str) -> list[Message]:
    """The current attribute, else the deprecated ones that many instrumentations still send."""
    name, older = f"gen_ai.{side}.messages", _SIDES[side]
    found = _parsed(attributes.get(name))
    if isinstance(found, str) and found.lstrip().startswith("[{"):
        raise UsageError(f"{name} is not whole JSON. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.")
    if not found:
        found = attributes.get(f"gen_ai.{older}")
        listed = _parsed(found)
        if isinstance(listed, list) and all(isinstance(each, dict) and "role" in each for each in listed):
            found = listed
        elif found is not None:
            found = as_text(found)
    if not found:
        indexed: dict[int, Message] = {}
        for key, value in attributes.items():
            if (match := _INDEXED.fullmatch(key)) and match[1] == older:
                indexed.setdefault(int(match[2]), {})[match[3]] = value
        found = [indexed[index] for index in sorted(indexed) if "content" in indexed[index]]
    return [_message(each, role) for each in _as_list(found)]


def _message(given: Any, role: str) -> Message:
    if not isinstance(given, dict):
        given = {"content": given}
    texts, calls = [], []
    for part in _as_list(given.get("parts", given.get("content"))):
        kind = part.get("type", "text") if isinstance(part, dict) else None
        if kind is None:
            texts.append(as_text(part))
        elif kind == "text":
            texts.append(as_text(part.get("content", part.get("text"))))
        elif kind in ("tool_call", "server_tool_call"):
            calls.append({"name": part.get("name"), "arguments": _parsed(part.get("arguments"))})
        elif kind == "tool_call_response":
            texts.append(as_text(part.get("response", part.get("result"))))
        elif kind != "reasoning":  # The user never saw that.
            texts.append(f"[{as_text(part.get('modality') or kind)[:40]}]")
    message: Message = {"role": as_text(given.get("role")) or role, "content": "\n".join(filter(None, texts))}
    if given.get("finish_reason") in ("tool_call", "tool_calls", "tool_use"):
        message["goes_on"] = True
    return message | ({"tool_calls": calls} if calls else {})


def _parsed(value: Any) -> Any:
    """Structured attributes are usually sent as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
