"""Definitions from YAML files, with errors that name the file, the line and the nearest valid key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from calibrant.core.definition import InapplicableKeyError
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.limits import MAX_DEFINITION_BYTES
from calibrant.core.secrets import redact
from calibrant.files.text import reading, shown
from calibrant.files.yaml_reader import QUOTE_IT, YamlDocument

_MOST_PROBLEMS = 10

Steps = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    steps: Steps
    """The keys and indexes that lead to it."""
    message: str
    inapplicable: bool = False
    """The key itself does not belong here, whatever its value."""


class DefinitionError(UsageError):
    def __init__(self, problems: list[Problem], document: YamlDocument | None) -> None:
        self.problems = problems
        lines = []
        for problem in problems[:_MOST_PROBLEMS]:
            where = [f"{document.source}, line {document.locate(problem.steps)[1]}"] if document else []
            key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step[:40]}" for step in problem.steps)
            lines.append(": ".join(filter(None, [*where, key.lstrip("."), problem.message])))
        super().__init__(redact("\n".join(lines)))


def read_definition(path: Path) -> str:
    with reading(path) as file:
        return file.read(MAX_DEFINITION_BYTES + 1)


def read_document(path: Path) -> YamlDocument:
    return YamlDocument(read_definition(path), shown(path))


def load(kind: Any, path: Path, root: Path) -> Any:
    document = read_document(path)
    return validate(kind, document.data, root, document)


def validate(kind: Any, data: Any, root: Path, document: YamlDocument | None = None) -> Any:
    """Build a definition from plain data. Its Python checks come from the workspace at `root`."""
    data = without_blanks(data)
    try:
        return _adapter(kind).validate_python(data, context={"root": root})
    except ValidationError as failure:
        errors = failure.errors()
        # A mistyped key also shows as a missing one, and a bad item as a list that is too short.
        telling = [error for error in errors if error["type"] not in ("missing", "too_short")] or errors
        problems = {problem.steps: problem for problem in (_explain(kind, data, error) for error in telling[::-1])}
        raise DefinitionError([*problems.values()][::-1], document) from None


def json_schema(kind: Any) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_adapter(kind).json_schema()}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def without_blanks(data: Any) -> Any:
    """A key with nothing after it means the default."""
    return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def _explain(kind: Any, data: Any, error: Mapping[str, Any]) -> Problem:
    steps, tags = _split_location(data, error["loc"])
    context = error.get("ctx", {})
    tag_key = context.get("discriminator", "").strip("'")
    tag_values = context.get("expected_tags", "").replace("'", "").split(", ")
    match error["type"]:
        case "extra_forbidden" if " " in str(steps[-1]).strip() and len(str(steps[-1])) > 20:
            return Problem(steps[:-1], f"text that holds ': ' is read as a key. {QUOTE_IT}")
        case "extra_forbidden":
            valid = _keys_at(json_schema(kind), steps[:-1], tags)
            hint = " If this line is text that holds ': ', put it in quotes." if "text" in valid else ""
            return Problem(steps, f"unknown key. {did_you_mean(str(steps[-1]), valid)}{hint}", inapplicable=True)
        case "missing":
            return Problem(steps, f"`{error['loc'][-1]}` is missing.")
        case "union_tag_not_found":
            example = "g_eval, custom_eval or checks" if tag_key == "base" else "regex, contains or length"
            return Problem(steps, f"`{tag_key}` is missing. Add it, with a value such as {example}.")
        case "union_tag_invalid":
            return Problem(
                (*steps, tag_key), f"'{context['tag']}' is unknown. {did_you_mean(context['tag'], tag_values)}"
            )
        case "value_error" if isinstance(context["error"], InapplicableKeyError):
            return Problem((*steps, context["error"].key), str(context["error"]), inapplicable=True)
        case "value_error":
            return Problem(steps, f"{str(context['error']).rstrip('.')}.")
        case "string_type" if isinstance(error["input"], dict | list):
            return Problem(steps, f"text is expected, but ': ' or a bracket made this a structure. {QUOTE_IT}")
        case "string_pattern_mismatch":
            return Problem(
                steps, "this is blank." if context["pattern"] == r"\S" else "start it with http:// or https://."
            )
        case "model_type" | "model_attributes_type" | "dict_type":
            return Problem(steps, "keys and values are expected here, one `key: value` on each line.")
    said = error["msg"].replace("Input", "this").replace("Tuple", "this list").replace(" after validation", "")
    return Problem(steps, f"{said}.")


def _split_location(data: Any, location: Steps) -> tuple[Steps, set[str | int]]:
    """Tell the steps that are in the data from the tags that pydantic adds for a union's member."""
    steps: list[str | int] = []
    tags: set[str | int] = set()
    for step in location:
        is_tag = isinstance(data, dict) and step == data.get("base") and step not in tags
        if not is_tag and step in (
            data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
        ):
            steps.append(step)
            data = data[step]
        else:
            tags.add(step)
    return tuple(steps), tags


def _keys_at(schema: dict[str, Any], steps: Steps, tags: set[str | int]) -> set[str]:
    def alternatives(node: Any) -> Iterator[dict[str, Any]]:
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            yield from alternatives(schema["$defs"][node["$ref"].rpartition("/")[2]])
        elif "discriminator" in node:
            for tag in tags & node["discriminator"]["mapping"].keys():
                yield from alternatives({"$ref": node["discriminator"]["mapping"][tag]})
        else:
            yield node
            for option in (*node.get("anyOf", ()), *node.get("oneOf", ())):
                yield from alternatives(option)

    def child(node: dict[str, Any], step: str | int) -> Any:
        return node.get("items") or node.get("properties", {}).get(step) or node.get("additionalProperties")

    nodes = list(alternatives(schema))
    for step in steps:
        nodes = [option for node in nodes for option in alternatives(child(node, step))]
    return {key for node in nodes for key in node.get("properties", ())}
