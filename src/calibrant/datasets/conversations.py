"""Conversations in OpenAI's two forms, Anthropic's, OpenTelemetry's, Vercel's and LangChain's, brought to one.

A turn has `role` and `content`, and perhaps `tool_calls`, each with `name` and `arguments`. Reasoning is left out.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.media import as_media

Turn = dict[str, Any]

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "gpt": "assistant",
    "developer": "system",
    "function": "tool",
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_BUILT_IN_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "computer_call")
_CALLS = (
    "tool_call",
    "tool-call",
    "tool_use",
    "server_tool_use",
    "server_tool_call",
    "function_call",
    "custom_tool_call",
    "mcp_call",
    "mcp_tool_use",
    *_BUILT_IN_CALLS,
)
_RESULTS = (
    "tool_call_response",
    "server_tool_call_response",
    "tool-result",
    "function_call_output",
    "custom_tool_call_output",
)
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")


def parsed(value: Any) -> Any:
    """Structures are often sent as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value, parse_constant=str)
        except (ValueError, RecursionError):
            pass
    return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return "role" in value or "lc" in value or kind in ("human", "ai", "system", "tool", *_CALLS, *_RESULTS, *_THOUGHTS)


def turns_of(messages: Any, role: str = "user") -> list[Turn]:
    """`role` is that of a message that names none."""
    turns: list[Turn] = []
    for turn in (each for message in as_list(messages) for each in _turns(message, role)):
        last = turns[-1] if turns else {}
        # The Responses API lists a text and its calls as items of their own.
        if last.get("role") == turn["role"] == "assistant" and not turn["content"]:
            last["tool_calls"] = [*last.get("tool_calls", ()), *turn.get("tool_calls", ())]
        else:
            turns.append(turn)
    return turns


def _turns(message: Any, role: str) -> Iterator[Turn]:
    """One message can hold several: a tool's result has a turn of its own."""
    if isinstance(message, dict) and "lc" in message and isinstance(message.get("kwargs"), dict):
        message = message["kwargs"]
    if not isinstance(message, dict):
        message = {"content": message}
    kind = as_text(message.get("type"))
    if "role" not in message and (kind in _CALLS or kind in _THOUGHTS or _is_result(kind)):
        message = {"role": "assistant", "content": [message]}
    named = as_text(message.get("role") or message.get("from")) or (
        kind if kind in (*_ROLES, "system", "tool") else role
    )
    role = _ROLES.get(named.lower(), named.lower())
    content = next(
        (message[key] for key in ("parts", "content", "value", "refusal") if message.get(key) is not None), None
    )
    if role == "tool" and not isinstance(content, list):
        content = as_text(content)
    parts: list[Any] = []
    calls: list[Any] = []
    is_empty = True
    # Anthropic splits one text into blocks wherever a citation begins or ends.
    is_cited = any(isinstance(part, dict) and part.get("citations") for part in as_list(content))
    for part in as_list(content):
        if not isinstance(part, dict) or as_media(part):
            parts.append(part)
        elif (kind := as_text(part.get("type", "text" if {"text", "content"} & part.keys() else ""))) in _TEXTS:
            parts.append(next((part[key] for key in ("content", "text", "refusal") if key in part), None))
            if is_cited and len(parts) > 1 and all(isinstance(each, str) for each in parts[-2:]):
                parts[-2:] = ["".join(parts[-2:])]
        elif kind == "document" and isinstance(part.get("source"), dict):
            parts.append(part["source"].get("data") or part["source"].get("content"))
        elif kind in _CALLS:
            calls.append(tool_call(part))
        elif _is_result(kind):
            if parts or calls:
                yield _turn(role, parts, calls)
            result = next((part[key] for key in ("response", "result", "output", "content") if key in part), None)
            texts = [each.get("text", each) if isinstance(each, dict) else each for each in as_list(result)]
            yield _turn("tool", texts, [])
            parts, calls, is_empty = [], [], False
        elif kind in _THOUGHTS:
            is_empty = False
        else:
            parts.append(f"[{as_text(part.get('modality') or kind)[:40]}]" if kind else part)
    listed = (*as_list(message.get("tool_calls")), *as_list(message.get("function_call")))
    # LangChain gives Anthropic's calls in both places.
    calls = [tool_call(each) for each in listed if isinstance(each, dict)] or calls
    if parts or calls or is_empty:
        yield _turn(role, parts, calls)


def _is_result(kind: str) -> bool:
    return kind in _RESULTS or kind.endswith("tool_result")


def _turn(role: str, parts: Sequence[Any], calls: Sequence[Any]) -> Turn:
    content: Any = "\n".join(filter(None, map(as_text, parts)))
    if any(map(as_media, parts)):
        content = [each if as_media(each) else as_text(each) for each in parts]
    return {"role": role, "content": content} | ({"tool_calls": list(calls)} if calls else {})


def tool_call(given: Any) -> dict[str, Any]:
    """Its name and arguments, from any of the forms that calls are written in. A plain text is a name."""
    if not isinstance(given, dict):
        return {"name": as_text(given), "arguments": None}
    inner = next((given[key] for key in ("function", "custom") if isinstance(given.get(key), dict)), given)
    keys = (
        "arguments",
        "args",
        "kwargs",
        "input",
        "input_parameters",
        "inputParameters",
        "parameters",
        "server_tool_call",
    )
    arguments = next((inner[key] for key in keys if key in inner), None)
    if inner.get("type") in _BUILT_IN_CALLS:
        asked = {key: inner[key] for key in ("action", "queries", "code") if key in inner}
        return {"name": inner["type"].removesuffix("_call"), "arguments": asked}
    return {"name": as_text(inner.get("name") or inner.get("toolName")), "arguments": parsed(arguments)}


def exchange(turns: Sequence[Turn], *, is_answered_elsewhere: bool = False) -> dict[str, Any]:
    """A row's fields. The output is the assistant's last text, and the input is all that came before it.

    Where the row gets its output from elsewhere, a last question that has no answer yet is part of the input.
    """
    said = [each for each in turns if each["role"] != "system"]
    texts = (
        at
        for at, each in enumerate(said)
        if each["role"] == "assistant" and (each["content"] or "tool_calls" not in each)
    )
    last = max(texts, default=None)
    if is_answered_elsewhere and any(each["role"] == "user" for each in said[last or 0 :]):
        last = None
    instructions = "\n\n".join(as_text(each["content"]) for each in turns if each["role"] == "system")
    return {
        "input": as_input(said[:last] or [each for each in turns if each["role"] == "system"]),
        "actual_output": None if last is None else said[last]["content"],
        "tools_called": [call for each in said for call in each.get("tool_calls", ())],
        **({"system_instructions": instructions} if instructions else {}),
    }


def as_input(turns: Sequence[Turn]) -> Any:
    """One message's content, or else the conversation."""
    return "" if not turns else turns[0]["content"] if len(turns) == 1 and "tool_calls" not in turns[0] else list(turns)
