"""A metric in the editor, and back."""

import json
import re
from collections.abc import Mapping
from typing import Any

from calibrant.core import placeholders
from calibrant.core.case import REQUIRED_FIELDS
from calibrant.core.errors import UsageError
from calibrant.core.metric import GEval, Metric
from calibrant.files.datasets import structured
from calibrant.files.definitions import DefinitionError
from calibrant.runs.job import written_in_full
from calibrant.web.forms import fields
from calibrant.web.forms.metric_fields import CHECK, CRITERION, KNOWN_ROW, METRIC
from calibrant.web.forms.values import Values, parts, text

_LABELS = {
    **{each.steps[-1]: each.label for group in (CHECK, CRITERION, METRIC) for each in group.values() if each.steps},
    **{"evaluation_criteria": "Criterion", "checks": "Check", "tests": "Known row", "metrics": "Metric", "text": ""},
    **{"name": "Name", "data": "Dataset", "url": "URL", "outputs": "Output field", "judge": "Judge", "path": ""},
}
_PLAINER = {
    "`evaluation_criteria` is missing.": "Write at least one criterion.",
    "`metrics` is missing.": "Choose at least one metric.",
    "a G-Eval metric needs `criteria` or `evaluation_steps`.": "Write the criteria, or the evaluation steps.",
    "`base: checks` needs at least one entry under `checks`.": "Add at least one check.",
}


def values_of(metric: Metric) -> Values:
    data = written_in_full(metric)
    if isinstance(metric, GEval) and metric.scale == "binary":
        data["anchors"] = {("fail", "pass")[int(point)]: anchor for point, anchor in metric.point_anchors.items()}
    return show(data)


def show(data: Mapping[str, Any]) -> Values:
    values = fields.shown(METRIC, data, {"consensus": "on" if "n_runs" in data else ""})
    criteria = [{"text": each} if isinstance(each, str) else each for each in data.get("evaluation_criteria") or [{}]]
    return values | {
        "evaluation_criteria": [fields.shown(CRITERION, each, values) for each in criteria],
        "checks": [fields.shown(CHECK, each) for each in data.get("checks", ())],
        "tests": [_shown_row(each) for each in data.get("tests", ())],
    }


def read(values: Values) -> dict[str, Any]:
    data = {key: value for key, value in fields.read(METRIC, values).items() if (key, value) != ("strategy", "verdict")}
    criteria = [fields.read(CRITERION, each, values) for each in parts(values, "evaluation_criteria")]
    lists = {
        "checks": [fields.read(CHECK, each) for each in parts(values, "checks")],
        "evaluation_criteria": [
            each["text"] if each.keys() == {"text"} else each
            for each in criteria
            if each and data.get("base") == "custom_eval"
        ],
        "tests": [_read_row(each) for each in parts(values, "tests")],
    }
    return data | {key: items for key, items in lists.items() if items}


def with_row_fields(values: Values) -> Values:
    """Give each known row a control for each field that the metric names."""
    rubric = {key: value for key, value in values.items() if key not in ("tests", "description", "name")}
    checked = (text(check, key) for check in parts(values, "checks") for key in ("field", "source"))
    cited = ("retrieval_context" for check in parts(values, "checks") if check.get("kind") == "citations")
    named = dict.fromkeys(filter(None, (*placeholders.names_in(rubric), *checked, *cited)))
    for row in parts(values, "tests"):
        held = {text(each, "name"): each for each in parts(row, "fields") if text(each, "value")}
        row["fields"] = [held.get(name, {"name": name}) for name in held | named if name not in REQUIRED_FIELDS]
    return values


def label_of(key: str) -> str:
    return {"evaluation_criteria": "Criteria", "checks": "Checks", "tests": "Known rows", "metrics": "Metrics"}.get(
        key
    ) or _LABELS.get(key, key.replace("_", " ").capitalize())


def in_words(error: UsageError) -> str:
    """An error with the form's labels in place of the file's keys."""
    if not isinstance(error, DefinitionError):
        return str(error)
    lines = []
    for problem in error.problems:
        place = " ".join(str(step + 1) if isinstance(step, int) else _LABELS.get(step, step) for step in problem.steps)
        message = _PLAINER.get(problem.message) or re.sub(
            r"`(\w+)`", lambda key: _LABELS.get(key[1]) or key[1], problem.message
        )
        lines.append(f"{place.strip()}: {message}" if place else message[0].upper() + message[1:])
    return "\n".join(lines)


def _shown_row(row: Mapping[str, Any]) -> Values:
    cells = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in row.items()
        if value is not None
    }
    extra = [{"name": name, "value": value} for name, value in cells.items() if name not in KNOWN_ROW]
    return fields.shown(KNOWN_ROW, cells) | {"fields": extra}


def _read_row(values: Values) -> dict[str, Any]:
    extra = {text(each, "name"): text(each, "value") for each in parts(values, "fields") if text(each, "value")}
    row = {name: text(values, name) for name in REQUIRED_FIELDS} | extra
    return structured(row, "A known row") | {"expect": text(values, "expect") or "pass"}
