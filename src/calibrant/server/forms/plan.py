"""A plan in the wizard, and a connector in its editor; and back."""

from collections.abc import Mapping
from typing import Any

from calibrant.core.case import STANDARD_FIELDS
from calibrant.core.errors import UsageError
from calibrant.metrics.forms import FormField, by_key
from calibrant.project.plan import Connector, Plan
from calibrant.server.forms import fields, metric
from calibrant.server.forms.values import Values, parts, text, texts

MAPPED_FIELDS = (*STANDARD_FIELDS, "id")

PLAN = by_key(
    FormField("name", "Name", placeholder="Such as Support replies"),
    FormField("description", "Description", "prose"),
    FormField("data", "Dataset", "choice"),
    FormField("encoding", "Text encoding", placeholder="utf-8"),
    FormField("sheet", "Worksheet"),
    FormField("connector", "Connector", "choice"),
    FormField(
        "judge", "Judge", "judge", "local, or PROVIDER/MODEL such as openai/gpt-6-luna. Keys stay on the server."
    ),
    FormField(
        "min_pass_rate", "Minimum pass rate", "number", "From 0 to 1.", placeholder="1", path=("gate", "min_pass_rate")
    ),
    FormField(
        "repeats", "Repeats", "number", "How often the application is asked each row.", placeholder="1", whole=True
    ),
    FormField("min_mean", "Minimum mean score", "json", "From 0 to 1.", placeholder="None", path=("gate", "min_mean")),
    FormField(
        "max_latency",
        "Latency limit",
        "number",
        "Seconds, for 95% of the answers.",
        placeholder="None",
        path=("gate", "max_latency"),
    ),
    FormField(
        "require",
        "Required band",
        "choice",
        "The calibration that each metric must hold.",
        options={"": "None", "ci": "CI", "unattended": "Unattended"},
        path=("gate", "require"),
    ),
    FormField(
        "annotators",
        "Annotators behind the band",
        "choice",
        options={"": "Two or more", "1": "One is enough"},
        path=("gate", "annotators"),
    ),
)

VARIANT = by_key(
    FormField("name", "Variant name", placeholder="Such as New prompt"),
    FormField("connector", "Its connector", "choice"),
    FormField("column", "Or its column", "choice"),
    FormField("body", "Changes to the request body", "json", placeholder='{"model": "large"}'),
)

CONNECTOR = by_key(
    FormField(
        "method",
        "Method",
        "choice",
        options={each: each.upper() for each in ("post", "get", "put", "patch")},
        initial="post",
    ),
    FormField("url", "URL", placeholder="https://bot.example.com/chat"),
    FormField("body", "JSON body", "json", "A placeholder in quotes stands for the row's value."),
    FormField("timeout", "Timeout in seconds", "number", placeholder="120"),
    FormField("requests_per_minute", "Requests per minute", "number", placeholder="No limit"),
)
NEW_CONNECTOR = {"body": {"message": "{{input}}"}, "outputs": {"actual_output": ""}}


def values_of(plan: Plan) -> Values:
    entries = [{"preset": each} if isinstance(each, str) else metric.values_of(each) for each in plan.metrics]
    return show(plan.written() | {"metrics": []}) | {"metrics": entries}


def show(data: Mapping[str, Any]) -> Values:
    columns = dict.fromkeys(MAPPED_FIELDS, "") | data.get("columns", {})
    return fields.shown(PLAN, data) | {
        "columns": [{"field": name, "column": column} for name, column in columns.items()],
        "variants": [fields.shown(VARIANT, {"name": name, **each}) for name, each in data.get("variants", {}).items()],
        "extra_fields": list(data.get("extra_fields", ())),
        "metrics": [
            {"preset": each} if isinstance(each, str) else metric.show(each) for each in data.get("metrics", ())
        ],
    }


def read(values: Values) -> dict[str, Any]:
    data = fields.read(PLAN, values)
    gate = data.pop("gate", {})
    collections = {
        "columns": mapping(values),
        "variants": _variants(values),
        "extra_fields": texts(values, "extra_fields"),
        "metrics": [text(each, "preset") or metric.read(each) for each in parts(values, "metrics")],
        "gate": gate,
    }
    return data | {key: value for key, value in collections.items() if value}


def _variants(values: Values) -> dict[str, Any]:
    listed = [data for each in parts(values, "variants") if (data := fields.read(VARIANT, each))]
    variants = {each.pop("name", ""): each for each in listed}
    if "" in variants or len(variants) < len(listed):
        raise UsageError("Give each variant a name of its own.")
    return variants


def mapping(values: Values) -> dict[str, str]:
    return {text(each, "field"): text(each, "column") for each in parts(values, "columns") if text(each, "column")}


def connector_values(connector: Connector | None) -> Values:
    return show_connector(connector.written() if connector else NEW_CONNECTOR)


def show_connector(data: Mapping[str, Any]) -> Values:
    outputs = {name: {"path": each} if isinstance(each, str) else each for name, each in data["outputs"].items()}
    return fields.shown(CONNECTOR, data) | {
        "headers": [{"name": name, "value": value} for name, value in data.get("headers", {}).items()],
        "outputs": [
            {"name": name, "path": each["path"], "optional": "on" if each.get("optional") else ""}
            for name, each in outputs.items()
        ],
    }


def read_connector(values: Values) -> dict[str, Any]:
    for key in ("headers", "outputs"):
        names = [text(each, "name") for each in parts(values, key) if text(each, "name")]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"'{twice}' is listed twice. Keep one.")
    headers = {text(each, "name"): text(each, "value") for each in parts(values, "headers") if text(each, "name")}
    outputs = {
        text(each, "name"): {"path": text(each, "path"), "optional": True}
        if each.get("optional")
        else text(each, "path")
        for each in parts(values, "outputs")
        if text(each, "name")
    }
    return fields.read(CONNECTOR, values) | ({"headers": headers} if headers else {}) | {"outputs": outputs}
