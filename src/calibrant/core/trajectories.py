"""Tool calls as steps for a judge or a person to read. Checks get the structure itself."""

import json
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.media import named


def readable(value: Any) -> str:
    if isinstance(value, list) and value:
        if all(map(_is_call, value)):
            return "\n".join(f"{number}. {_step(call)}" for number, call in enumerate(value, 1))
        if all(isinstance(turn, dict) and "role" in turn for turn in value):
            return as_text([_with_steps(turn) for turn in value])
    return as_text(value)


def _is_call(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"name", "arguments"}


def _step(call: dict[str, Any]) -> str:
    """On one line, so that no argument can pose as another step."""
    arguments = "" if call["arguments"] is None else json.dumps(named(call["arguments"]), ensure_ascii=False)
    return as_text(f"{' '.join(as_text(call['name']).split())}({arguments})")


def _with_steps(turn: dict[str, Any]) -> dict[str, Any]:
    calls = turn.get("tool_calls")
    if not (isinstance(calls, list) and all(map(_is_call, calls))):
        return turn
    said = [as_text(turn.get("content")), *(f"[calls {_step(call)}]" for call in calls)]
    return turn | {"content": "\n".join(filter(None, said)), "tool_calls": None}
