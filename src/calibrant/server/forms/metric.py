"""A metric in the editor, and back."""

import json
import re
from collections.abc import Mapping
from typing import Any

from calibrant.core import placeholders
from calibrant.core.case import REQUIRED_FIELDS
from calibrant.core.errors import UsageError
from calibrant.datasets.dataset import structured
from calibrant.files.definitions import DefinitionError
from calibrant.metrics.forms import by_key
from calibrant.metrics.metric import Metric, kinds
from calibrant.server.forms import fields
from calibrant.server.forms.metric_fields import CHECK, KNOWN_ROW, LISTS, METRIC
from calibrant.server.forms.values import Values, parts, text

_CONTROLS = (*CHECK.values(), *(each for listed in LISTS.values() for each in listed.item), *METRIC.values())
_LABELS = {
    **{each.steps[-1]: each.label for each in _CONTROLS if each.steps},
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
    return show(metric.form_data())


def show(data: Mapping[str, Any]) -> Values:
    values = fields.shown(
        METRIC, data, {each.key: data.get(each.key, "") for each in METRIC.values() if not each.steps}
    )
    for key, listed in LISTS.items():
        items = data.get(listed.steps[0]) if listed.applies(values) else None
        items = [{listed.item[0].key: each} if isinstance(each, str) else each for each in items or [{}]]
        values[key] = [fields.shown(by_key(*listed.item), each, values) for each in items]
    return values | {
        "checks": [fields.shown(CHECK, each) for each in data.get("checks", ())],
        "tests": [_shown_row(each) for each in data.get("tests", ())],
    }


def read(values: Values) -> dict[str, Any]:
    data = fields.read(METRIC, values)
    defaults = kinds()[data["base"]].model_fields if data.get("base") in kinds() else {}
    # A control that starts on its key's default says nothing while it is left there.
    data = {
        key: value
        for key, value in data.items()
        if key == "base"
        or not (key in defaults and key in METRIC and value == METRIC[key].initial == defaults[key].default)
    }
    lists = {"checks": [fields.read(CHECK, each) for each in parts(values, "checks")]}
    for key, listed in LISTS.items():
        if listed.applies(values):
            first = listed.item[0].key
            items = (fields.read(by_key(*listed.item), each, values) for each in parts(values, key))
            lists[listed.steps[0]] = [each[first] if each.keys() == {first} else each for each in items if each]
    lists["tests"] = [_read_row(each) for each in parts(values, "tests")]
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
