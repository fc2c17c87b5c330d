"""A submitted form as nested values. The control `a.0.b` is `values["a"][0]["b"]`; `c[]` gathers a list."""

import json
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

Values = dict[str, Any]
_MOST_CONTROLS = 50_000
_DEEPEST = 8


async def _submitted(request: Request) -> Values:
    tree: Values = {}
    for name, value in (await request.form(max_fields=_MOST_CONTROLS)).multi_items():
        *steps, last = name.split(".", _DEEPEST)
        value = value.replace("\r\n", "\n") if isinstance(value, str) else value
        try:
            node = tree
            for step in steps:
                node = node.setdefault(step, {})
            if last.endswith("[]"):
                node.setdefault(last[:-2], []).append(value)
            else:
                node[last] = value
        except (AttributeError, TypeError):
            raise HTTPException(400, f"The form's field '{name}' clashes with another. Reload the page.") from None
    return {key: _with_lists(value) for key, value in tree.items()}


Submitted = Annotated[Values, Depends(_submitted)]


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}


def text(values: Values, key: str) -> str:
    value = values.get(key)
    return value.strip() if isinstance(value, str) else ""


def texts(values: Values, key: str) -> list[str]:
    value = values.get(key)
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def part(values: Values, key: str) -> Values:
    value = values.get(key)
    return value if isinstance(value, dict) else {}


def parts(values: Values, key: str) -> list[Values]:
    value = values.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_opened(values: Values) -> Values:
    """The definition that the form was opened on. It is only ever compared with, never saved."""
    try:
        opened = json.loads(text(values, "opened") or "{}")
    except (ValueError, RecursionError):
        opened = None
    if not isinstance(opened, dict):
        raise HTTPException(400, "The form is damaged. Reload the page.")
    return opened


def at(values: Values, name: str) -> Values:
    """The group of controls whose names start with `name`."""
    node: Any = values
    try:
        for step in filter(None, name.split(".")):
            node = node[int(step) if isinstance(node, list) else step]
    except (LookupError, ValueError, TypeError):
        node = None
    if not isinstance(node, dict):
        raise HTTPException(400, "The form has changed. Reload the page.")
    return node


def change_list(values: Values, action: str, name: str) -> str:
    """Carry out `add` on a list or `remove` on an item. Gives the name of the added item, for the focus."""
    if action == "add":
        owner, _, key = name.rpartition(".")
        node = at(values, owner)
        node[key] = [*parts(node, key), {}]
        return f"{name}.{len(node[key]) - 1}"
    if action == "remove":
        item = at(values, name)
        owner, _, key = name.rpartition(".")[0].rpartition(".")
        node = at(values, owner)
        node[key] = [each for each in parts(node, key) if each is not item]
    return ""
