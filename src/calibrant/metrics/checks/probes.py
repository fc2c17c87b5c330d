"""What each check makes of fixed rows, so that a change to its logic changes the contracts that use it."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from calibrant.core.case import Case
from calibrant.metrics.arithmetic import changes
from calibrant.metrics.checks.definitions import Check
from calibrant.metrics.checks.running import run_check

_OUTPUTS = (
    "",
    " Yes ",
    '{"a": NaN}',
    '{"a": 1}',
    "See [7]. Dr. Ng’s 1,250 cats purr! [2]\n1. 猫がいる。",
    "CAT [ab-1]",
)
_CONTEXT = ["[2] It opens at 7 am.", "See ab-1."]
_CHECKS: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "non_empty": ("a73cf8", [{}]),
    "regex": ("a4b2b3", [{"pattern": r"\bcat"}]),
    "contains": ("9064c5", [{"values": [value]} for value in ("cat", "250", "猫", "ng's")]),
    "equals": ("e7b603", [{"value": "Yes"}, {"value": "yes"}]),
    "starts_with": ("e90023", [{"value": "Ye"}]),
    "ends_with": ("e90023", [{"value": "es"}]),
    "length": ("a21844", [{"max": 4}, {"max": 11, "unit": "words"}, {"max": 12, "unit": "words"}]),
    "valid_json": ("1b173b", [{}]),
    "json_schema": ("1b173b", [{"schema": {"required": ["a"]}}]),
    "sentence_fraction": ("926bb5", [{"pattern": r"\[\d\]"}]),
    "citations": ("85835d", [{"pattern": r"\[([\w-]+)\]"}]),
}


def check_arithmetic(kinds: Iterable[str]) -> dict[str, str]:
    return {part: outcome for kind in kinds if kind in _CHECKS for part, outcome in _changes(kind).items()}


@cache
def _changes(kind: str) -> dict[str, str]:
    first, settings = _CHECKS[kind]
    defined = TypeAdapter(list[Check]).validate_python([{"kind": kind} | each for each in settings])
    cases = [Case(actual_output=output, retrieval_context=_CONTEXT) for output in _OUTPUTS]
    return changes(kind, first, [run_check(check, case).value for check in defined for case in cases])
