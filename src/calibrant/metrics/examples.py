"""Examples that show the judge the standard: bare outputs, or whole rows with their labels."""

from typing import Any

from pydantic import (
    AliasChoices,
    ConfigDict,
    Field,
    SerializationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from calibrant.core.case import Case, as_text, is_blank
from calibrant.core.definition import Definition, Text, Texts
from calibrant.core.judging import GradedExample
from calibrant.core.labels import tidy_label
from calibrant.core.limits import MAX_CRITERIA
from calibrant.core.result import VERDICTS

WORDING_ONLY = {"wording_only": True}
"""The context for a dump without example rows. They are users' text, so a `{{name}}` in one is no placeholder."""


class ExampleRow(Definition):
    """A row with the label that it deserves. Other keys are the row's fields."""

    model_config = ConfigDict(extra="allow")

    input: Any
    actual_output: Any = Field(validation_alias=AliasChoices("actual_output", "output"))
    label: Text
    """1 to 5, `pass` or `fail`, or a verdict."""
    why: str = ""

    @field_validator("label")
    @classmethod
    def _is_a_label(cls, typed: str) -> str:
        if (label := tidy_label(typed)) not in (*"012345", "pass", "fail", *VERDICTS):
            raise ValueError(f"'{typed}' is not a label. Use 1 to 5, pass or fail, or a verdict")
        return "fail" if label == "0" else str(label)

    @property
    def case(self) -> Case:
        return Case("example", self.model_dump(exclude={"label", "why", "id"}))

    def graded(self, *, binary: bool, criterion: str = "") -> GradedExample:
        if binary and self.label in "2345":
            raise ValueError(f"an example has the label {self.label}, but this is judged pass or fail")
        grade = self.label if not self.label.isdigit() else "pass" if binary else f"{self.label} out of 5"
        texts = {name: as_text(value) for name, value in self.case.fields.items()}
        more = {"criterion": criterion, "grade": grade, "why": self.why}
        return (*texts.items(), *((name, text) for name, text in more.items() if not is_blank(text)))


class Examples(Definition):
    """Outputs that pass and fail, and whole rows. A plain list is `rows`."""

    passing: Texts = Field(default=(), alias="pass")
    failing: Texts = Field(default=(), alias="fail")
    rows: tuple[ExampleRow, ...] = Field(default=(), max_length=MAX_CRITERIA)

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, data: object) -> object:
        return {"rows": data} if isinstance(data, list | tuple) else data

    @model_serializer(mode="wrap")
    def _dump(self, dump: Any, info: SerializationInfo) -> Any:
        return {key: value for key, value in dump(self).items() if key != "rows" or info.context != WORDING_ONLY}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        whole = handler(schema)
        return {"anyOf": [whole, handler.resolve_ref_schema(whole)["properties"]["rows"]]}

    @property
    def meanings(self) -> list[tuple[str, str]]:
        sides = (("Passes", self.passing), ("Fails", self.failing))
        return [(title, f"“{text}”") for title, texts in sides for text in texts]
