"""The scoring code's part in a contract: what it makes of fixed answers and fixed rows.

A contract names only the parts whose outcomes differ from their first ones, so it outlasts changes to the others.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter

from calibrant.core.case import Case
from calibrant.core.checks import Check
from calibrant.core.hashing import digest
from calibrant.core.metric import VERDICTS, CustomEval, Metric
from calibrant.scoring.checks import run_check
from calibrant.scoring.composite import panel_grade
from calibrant.scoring.custom_eval import direct_score
from calibrant.scoring.g_eval import draws_wanted, expected_score, point_values
from calibrant.scoring.grade import Grade
from calibrant.scoring.tcva import tcva

_OUTPUTS = (
    "",
    " Yes ",
    '{"a": NaN}',
    '{"a": 1}',
    "See [7]. Dr. Ng’s 1,250 cats purr! [2]\n1. 猫がいる。",
    "CAT [ab-1]",
)
_CONTEXT = ["[2] It opens at 7 am.", "See ab-1."]
_CHECKS: dict[str, list[dict[str, Any]]] = {
    "non_empty": [{}],
    "regex": [{"pattern": r"\bcat"}],
    "contains": [{"values": [value]} for value in ("cat", "250", "猫", "ng's")],
    "equals": [{"value": "Yes"}, {"value": "yes"}],
    "starts_with": [{"value": "Ye"}],
    "ends_with": [{"value": "es"}],
    "length": [{"max": 4}, {"max": 11, "unit": "words"}, {"max": 12, "unit": "words"}],
    "valid_json": [{}],
    "json_schema": [{"schema": {"required": ["a"]}}],
    "sentence_fraction": [{"pattern": r"\[\d\]"}],
    "citations": [{"pattern": r"\[([\w-]+)\]"}],
}


@cache
def _findings(kind: str) -> list[float]:
    defined = TypeAdapter(list[Check]).validate_python([{"kind": kind} | each for each in _CHECKS[kind]])
    cases = [Case(actual_output=output, retrieval_context=_CONTEXT) for output in _OUTPUTS]
    return [run_check(check, case).value for check in defined for case in cases]


def _verdicts() -> list[float]:
    return [tcva(each, heat)[0] for each in (VERDICTS, VERDICTS[1:], VERDICTS[::4]) for heat in (0.2, 0.5, 0.9)]


@cache
def _ratings() -> list[float]:
    draws: tuple[list[float], ...] = (
        [],
        [1.0] * 5,
        [0.75] * 5,
        [1.0] * 4 + [0.75],
        [1.0] * 6 + [0.75] * 2,
        [0.0, 1.0] * 3,
    )
    wanted = [draws_wanted(values, threshold, 20) for values in draws for threshold in (0.58, 0.62)]
    return [expected_score({"1": 0.1, "2": 0.15, "3": 0.2, "4": 0.25, "5": 0.3}, point_values("12345")), *wanted]


def _direct() -> list[float]:
    return [direct_score(["1", "4", "9", "10"], how)[0] for how in ("mean", "median", "min")]


@cache
def _panel() -> list[float]:
    grade = panel_grade([Grade(0.1, under_floor=True), Grade(0.3, under_floor=True), Grade(0.4), Grade(1.0)])
    return [grade.score or 0, grade.under_floor]


_PROBES: dict[str, Callable[[], list[float]]] = {
    "verdict": _verdicts,
    "g_eval": _ratings,
    "direct": _direct,
    "panel": _panel,
    **{kind: partial(_findings, kind) for kind in _CHECKS},
}
_FIRST_OUTCOMES = {
    "verdict": "34bdd7",
    "g_eval": "9e105b",
    "direct": "ee37b2",
    "panel": "0be11f",
    "non_empty": "a73cf8",
    "regex": "a4b2b3",
    "contains": "9064c5",
    "equals": "e7b603",
    "starts_with": "e90023",
    "ends_with": "e90023",
    "length": "a21844",
    "valid_json": "1b173b",
    "json_schema": "1b173b",
    "sentence_fraction": "926bb5",
    "citations": "85835d",
}
"""Never update one: a difference from it is what gives users' metrics a new contract."""


def arithmetic_changes(metric: Metric, judge: str) -> dict[str, str]:
    parts = [metric.strategy if isinstance(metric, CustomEval) else metric.base, *(each.kind for each in metric.checks)]
    parts += ["panel"] * ("panel(" in judge)
    outcomes = {part: _outcome(part) for part in parts if part in _PROBES}
    return {part: outcome for part, outcome in outcomes.items() if outcome != _FIRST_OUTCOMES[part]}


def _outcome(part: str) -> str:
    return digest([round(float(value), 8) for value in _PROBES[part]()], 6)
