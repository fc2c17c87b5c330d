"""A form's fields, described once for showing, for hiding and for reading."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.metrics.forms import Fields, FormField
from calibrant.server.forms.values import Values

AS_IN_THE_FILE = "(as set in the file)"
"""Stands for a judge with settings, which a form can keep or replace but neither show nor write."""


def shown(fields: Fields, data: Mapping[str, Any], context: Values | None = None) -> Values:
    """The text of each field. One that others depend on is listed before them."""
    values: Values = {}
    for each in fields.values():
        value: Any = data if each.steps and each.applies((context or {}) | values) else None
        for step in each.steps:
            value = value.get(step) if isinstance(value, Mapping) else None
        values[each.key] = (context or {}).get(each.key, each.initial) if not each.steps else _text_of(each, value)
    return values


def read(fields: Fields, values: Values, context: Values | None = None) -> dict[str, Any]:
    """The definition's keys. A blank field, or one that does not apply, is left out."""
    data: dict[str, Any] = {}
    for each in fields.values():
        typed = values.get(each.key)
        if each.steps and isinstance(typed, str) and typed.strip() and each.applies((context or {}) | values):
            node = data
            for step in each.steps[:-1]:
                node = node.setdefault(step, {})
            node[each.steps[-1]] = _value_of(each, typed)
    return data


def _text_of(each: FormField, value: Any) -> str:
    if value is None:
        return each.initial
    match each.kind:
        case "lines":
            return "\n".join(str(item).strip().replace("\n", "\n  ") for item in value)
        case "numbers":
            return ", ".join(map(_digits, value))
        case "number":
            return _digits(value)
        case "flag":
            return str(value).lower()
        case "json" if not isinstance(value, str):
            return json.dumps(value, indent=2, ensure_ascii=False)
        case "judge" if not isinstance(value, str):
            return AS_IN_THE_FILE
    return str(value)


def _value_of(each: FormField, typed: str) -> Any:
    match each.kind:
        case "exact":
            return typed
        case "lines":
            # An indented line goes on with the item above it.
            return [item.replace("\n  ", "\n").strip() for item in re.split(r"\n(?!  )", typed) if item.strip()]
        case "numbers":
            return [_number(each, item) for item in typed.replace(",", " ").split()]
        case "number":
            if re.fullmatch(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*", typed) and (each.whole or "," in typed):
                plain = re.sub("[.,]", "", typed).strip()
                raise UsageError(
                    f"{each.label}: '{typed.strip()}' can be read in two ways. For thousands, type {plain}."
                )
            return _number(each, typed.replace(",", "."))
        case "flag":
            return typed == "true"
        case "json" if not re.fullmatch(r"\s*\{\{[^{}]*\}\}\s*", typed):
            try:
                return json.loads(typed, parse_constant=str)
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{each.label}: this is not valid JSON ({error}).") from None
    return typed.strip()


def _digits(number: float) -> str:
    return str(number).removesuffix(".0")


def _number(each: FormField, typed: str) -> float:
    try:
        if math.isfinite(number := float(typed)):
            return int(number) if number.is_integer() else number
    except ValueError:
        pass
    raise UsageError(f"{each.label}: '{typed.strip()}' is not a number.")
