"""How a definition's keys are offered in a form. The server draws and reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from calibrant.core.definition import Text

Control = Literal["line", "exact", "prose", "lines", "number", "numbers", "choice", "flag", "toggle", "json", "judge"]


@dataclass(frozen=True)
class FormField:
    key: str
    label: str
    kind: Control = "line"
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

    section: str = "rubric"
    """Its place in the metric editor: `rubric`, `anchors`, `examples`, `scoring` or `alignment`."""
    item: Sequence["FormField"] = ()
    """Makes it a list of items that each have these fields. The first is an item's text."""

    @property
    def steps(self) -> tuple[str, ...]:
        return (self.key,) if self.path is None else self.path

    def applies(self, values: Mapping[str, Any]) -> bool:
        return all(values.get(key, "") in allowed for key, allowed in self.when.items())


Fields = Mapping[str, FormField]


def by_key(*fields: FormField) -> Fields:
    return {each.key: each for each in fields}


YES_NO = {"true": "Yes", "false": "No"}
ONE_PER_LINE = "One on each line."


def choice(key: str, label: str, default: str, options: dict[str, str], **more: Any) -> FormField:
    """A choice whose blank option leaves the key out of the file."""
    blank = {"": f"Default ({options[default].lower()})" if default in options else default}
    return FormField(key, label, "flag" if options is YES_NO else "choice", options=blank | options, **more)


def example_fields() -> list[FormField]:
    return [
        FormField(f"{side}ing", label, "lines", ONE_PER_LINE, path=("examples", side), section="examples")
        for side, label in (("pass", "Passing examples"), ("fail", "Failing examples"))
    ]


def example_rows_field(section: str) -> FormField:
    hint = "A JSON list of rows, each with input, actual_output, label and why."
    return FormField("example_rows", "Example rows", "json", hint, path=("examples", "rows"), section=section)


def alignment_fields() -> list[FormField]:
    fields = [
        FormField("guidelines", "Guidelines", "lines", "For the judge alone. One on each line."),
        example_rows_field(""),
        FormField("weights", "Weights", "json", "Clear them if you change the criteria."),
        FormField("head", "Trained head", hint="Clear it if you change the rubric."),
        FormField("tuned_on", "Rows tuned on", hint="No calibration counts them. Keep it with the guidelines."),
    ]
    return [replace(each, section="alignment") for each in fields]


def anchor_field(point: str, when: Mapping[str, Sequence[str]]) -> FormField:
    return FormField(
        f"anchor_{point}", point.capitalize(), "prose", path=("anchors", point), when=when, section="anchors"
    )


def field_for(key: str, info: FieldInfo) -> FormField:
    """A plain control for a key of a definition, by its type."""
    label, hint, kind = key.replace("_", " ").capitalize(), info.description or "", info.annotation
    if get_origin(kind) is Literal or kind is bool:
        options = YES_NO if kind is bool else {each: each for each in get_args(kind)}
        return choice(key, label, "Default", options, hint=hint)
    controls: dict[Any, Control] = {str: "prose", int: "number", float: "number", tuple[Text, ...]: "lines"}
    return FormField(key, label, controls.get(kind, "json"), hint, whole=kind is int)
