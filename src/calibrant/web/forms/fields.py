"""A form's fields, described once for showing, for hiding and for reading."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from calibrant.core.errors import UsageError
from calibrant.web.forms.values import Values

Kind = Literal["line", "exact", "prose", "lines", "number", "numbers", "choice", "flag", "toggle", "json", "judge"]
AS_IN_THE_FILE = "(as set in the file)"
"""Stands for a judge with settings, which a form can keep or replace but neither show nor write."""


@dataclass(frozen=True)
class Field:
    key: str
    label: str
    kind: Kind = "line"
    hint: str = ""
    _: KW_ONLY
    placeholder: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    initial: str = ""
    whole: bool = False
    """A count, in which a full stop can only be a thousands mark."""
    when: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that other fields must have for this one to apply."""
    path: tuple[str, ...] | None = None
    """Where it is in the definition, if not at its key. Empty for a field that only the form has."""

    @property
    def steps(self) -> tuple[str, ...]:
        return (self.key,) if self.path is None else self.path

    def applies(self, values: Mapping[str, Any]) -> bool:
        return all(values.get(key, "") in allowed for key, allowed in self.when.items())


Fields = Mapping[str, Field]


def by_key(*fields: Field) -> Fields:
    return {each.key: each for each in fields}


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


def _text_of(each: Field, value: Any) -> str:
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


def _value_of(each: Field, typed: str) -> Any:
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


def _number(each: Field, typed: str) -> float:
    try:
        if math.isfinite(number := float(typed)):
            return int(number) if number.is_integer() else number
    except ValueError:
        pass
    raise UsageError(f"{each.label}: '{typed.strip()}' is not a number.")
