"""The rules of the `tool_calls` check."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import RowError
from calibrant.datasets.conversations import as_list, parsed, tool_call
from calibrant.metrics.checks.definitions import ToolCalls

Call = dict[str, Any]

_NAME = re.compile(r"[\w.:/-]+( [\w.:/-]+)*")


def broken_rules(check: ToolCalls, case: Case, validator: Callable[[str], Any]) -> Iterator[str]:
    made = _calls(case.value(check.field), check.field)
    if check.max_steps is not None and len(made) > check.max_steps:
        yield f"It makes {len(made)} calls; at most {check.max_steps} are allowed."
    called: set[str] = set()
    for step, call in enumerate(made, 1):
        name = call["name"]
        if name in check.forbidden:
            yield f"Step {step} calls {name}, which is forbidden."
        if lacking := [each for each in check.requires.get(name, ()) if each not in called]:
            yield f"Step {step} calls {name} before {', '.join(lacking)}."
        if name in check.schemas:
            arguments = {} if call["arguments"] is None else call["arguments"]
            if not isinstance(arguments, dict):
                yield f"Step {step}: the arguments of {name} are not a JSON object."
            elif problem := next(validator(json.dumps(check.schemas[name])).iter_errors(arguments), None):
                yield f"Step {step}: the arguments of {name} break its schema: {problem.message[:200]}."
        called.add(name)
    if check.expected is not None:
        yield from _mismatches(check, made, _expected(check, case))


def _calls(value: Any, field: str) -> list[Call]:
    """A cell may also list names, with commas, semicolons, bars or line breaks between them."""
    if isinstance(listed := parsed(value), str):
        listed = [name.strip() for name in re.split("[,;|\n]", listed) if name.strip()]
    calls = [tool_call(each) for each in as_list(listed)]
    if not all(_NAME.fullmatch(each["name"]) for each in calls):
        raise RowError("check_failed", f"{field} must list tools' names, or calls that each have a `name`.")
    return calls


def _expected(check: ToolCalls, case: Case) -> list[Call]:
    field = check.expected_field
    listed = case.value(field) if field else check.expected
    for each in as_list(parsed(listed)) if check.arguments else ():
        if (
            isinstance(each, dict)
            and tool_call(each)["arguments"] is None
            and any(isinstance(item, dict) for item in each.values())
        ):
            raise RowError(
                "check_failed", f"The expected call {tool_call(each)['name']} must hold its arguments in `arguments`."
            )
    return _calls(listed, field or "expected")


def _mismatches(check: ToolCalls, made: Sequence[Call], expected: Sequence[Call]) -> Iterator[str]:
    def fits(call: Call, wanted: Call) -> bool:
        compares = check.arguments and wanted["arguments"] is not None
        return call["name"] == wanted["name"] and (not compares or _same(call["arguments"], wanted["arguments"]))

    unexpected, missing = list(made), []
    # Those with arguments choose first, since a bare name takes any call of its tool.
    for wanted in sorted(expected, key=lambda each: each["arguments"] is None):
        if (at := next((at for at, call in enumerate(unexpected) if fits(call, wanted)), None)) is None:
            missing.append(wanted)
        else:
            del unexpected[at]
    if missing and check.match != "subset":
        yield f"Expected but not called: {_listed(missing, check)}."
    if unexpected and check.match in ("subset", "exact"):
        yield f"Called but not expected: {_listed(unexpected, check)}."
    left = iter(made)
    if (
        check.match in ("in_order", "exact")
        and not missing
        and not all(any(fits(call, each) for call in left) for each in expected)
    ):
        yield f"The calls are not in the expected order: {_listed(expected, check)}."


def _same(one: Any, other: Any) -> bool:
    """As JSON: 1 equals 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _listed(calls: Sequence[Call], check: ToolCalls) -> str:
    shown = [
        call["name"]
        + (
            f"({json.dumps(call['arguments'], ensure_ascii=False)[:120]})"
            if check.arguments and call["arguments"]
            else ""
        )
        for call in calls[:5]
    ]
    return ", ".join(shown) + f" and {len(calls) - 5} more" * (len(calls) > 5)
