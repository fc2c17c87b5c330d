"""Write the files that are generated from the program: docs/reference.md and schemas/."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

import calibrant
from calibrant.cli import app
from calibrant.files.definitions import json_schema
from calibrant.project.plan import DEFINITIONS

ROOT = Path(__file__).resolve().parents[1]


def generated() -> dict[str, str]:
    schemas = {kind: json_schema(definition) for kind, definition in DEFINITIONS.items()}
    lines = ["# Reference", "", "Generated from the program by `make docs`.", "", "## Commands"]
    lines += [*_commands(typer.main.get_command(app), "calibrant"), "", "## Keys of the definition files"]
    sections = {name: part for schema in schemas.values() for name, part in schema["$defs"].items()}
    for name, part in {"Settings": schemas["settings"], "Plan": schemas["plan"], **sections}.items():
        lines += _keys(name, part)
    lines += ["", "## Python", "", "| Name | |", "| --- | --- |"]
    lines += [_row(f"`{name}`", _first_paragraph(getattr(calibrant, name))) for name in calibrant.__all__]
    files = {f"schemas/{kind}.json": json.dumps(schema, indent=2) + "\n" for kind, schema in schemas.items()}
    return files | {"docs/reference.md": re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"}


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _first_paragraph(thing: object) -> str:
    return (inspect.getdoc(thing) or "").partition("\n\n")[0]


def _commands(command: Any, path: str) -> Iterator[str]:
    for name, child in getattr(command, "commands", {}).items():
        yield from ("", f"### {path} {name}", "", inspect.cleandoc(child.help or ""))
        if child.params:
            yield from ("", "| | |", "| --- | --- |")
        for parameter in child.params:
            is_option = parameter.param_type_name == "option"
            spelling = " / ".join([*parameter.opts, *parameter.secondary_opts]) if is_option else ""
            annotation = parameter.type_descriptor.annotation
            choices = ", ".join(get_args(annotation)) if get_origin(annotation) is Literal else ""
            usage = f"{spelling} {parameter.metavar or ('' if is_option else parameter.name.upper())}".strip()
            default = f"Default: `{parameter.default}`." if parameter.default and parameter.default is not True else ""
            yield _row(f"`{usage}`", f"{parameter.help or ''} {choices and f'One of: {choices}.'} {default}")
        yield from _commands(child, f"{path} {name}")


def _keys(name: str, part: dict[str, Any]) -> Iterator[str]:
    part = next((each for each in part.get("anyOf", ()) if "properties" in each), part)
    if "properties" not in part:
        return
    yield from (
        "",
        f"### {name}",
        "",
        part.get("description", ""),
        "",
        "| Key | Values | Default | |",
        "| --- | --- | --- | --- |",
    )
    for key, field in part["properties"].items():
        default = field.get("default")
        shown = (
            "required"
            if key in part.get("required", ())
            else ""
            if default in (None, "", [], {})
            else f"`{json.dumps(default)}`"
        )
        yield _row(f"`{key}`", _values(field), shown, field.get("description", ""))


def _values(field: dict[str, Any]) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(dict.fromkeys(filter(None, map(_values, options))))
    if choices := field.get("enum") or ([field["const"]] if "const" in field else None):
        return ", ".join(f"`{choice}`" for choice in choices)
    kind = field.get("type", "any")
    if kind == "array":
        return f"list of {_values(field.get('items', {}))}"
    if isinstance(values := field.get("additionalProperties"), dict):
        return f"mapping to {_values(values)}"
    bounds = f" from {field['minimum']:g} to {field['maximum']:g}" if {"minimum", "maximum"} <= field.keys() else ""
    return {"null": "", "string": "text", "object": "mapping"}.get(kind, kind) + bounds


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, "utf-8")
