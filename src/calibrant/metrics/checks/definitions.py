"""Definitions of the deterministic checks that run in front of the judge."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from calibrant.core import placeholders
from calibrant.core.definition import AnyCase, Definition, Share, Text, Texts, fold_tag
from calibrant.files.layout import CHECKS_FOLDER
from calibrant.metrics.checks.closures import source_with_values
from calibrant.metrics.checks.python import CheckCode, load_check


def _compiles(pattern: str) -> str:
    if placeholders.names_in(pattern):
        raise ValueError("a pattern cannot hold a placeholder. Use a `contains` check for a row's values")
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"this is not a valid regular expression: {error}") from None
    return pattern


Pattern = Annotated[Text, AfterValidator(_compiles)]


class BaseCheck(Definition):
    kind: str
    name: Text | None = None
    """How summaries name this check. The default is its kind."""
    field: Text = "actual_output"
    """The field that is checked."""
    decides: Annotated[Literal["fail", "pass"], AnyCase] = "fail"
    """`fail`: a row fails when the check does not hold. `pass`: a row passes when it holds."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The fields that this check reads."""
        return (self.field,)

    def behaviour(self) -> dict[str, Any]:
        """All that can change this check's outcome."""
        return self.model_dump(mode="json", exclude={"name"})


class NonEmpty(BaseCheck):
    """The field holds more than white space."""

    kind: Literal["non_empty"] = "non_empty"


class Regex(BaseCheck):
    """The pattern is found in the field."""

    kind: Literal["regex"] = "regex"
    pattern: Pattern
    must_match: bool = True
    """False: the check holds when the pattern is not found."""


class Contains(BaseCheck):
    """The field holds any, all or none of the values."""

    kind: Literal["contains"] = "contains"
    values: Texts = Field(min_length=1)
    """A placeholder that names a list stands for each of its items."""
    mode: Annotated[Literal["any", "all", "none"], AnyCase] = "any"
    whole_words: bool = True
    ignore_case: bool = True

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, *placeholders.names_in(self.values))


class Compares(BaseCheck):
    """The field, without surrounding white space, equals, starts with or ends with the value."""

    kind: Literal["equals", "starts_with", "ends_with"]
    value: Text
    """A placeholder that names a list stands for any of its items."""
    ignore_case: bool = False

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, *placeholders.names_in(self.value))


class _Bounded(BaseCheck):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError(f"a {self.kind} check needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


class Length(_Bounded):
    """The field's length lies within bounds, both included."""

    kind: Literal["length"] = "length"
    min: int | None = Field(default=None, ge=0)
    max: int | None = Field(default=None, ge=0)
    unit: Annotated[Literal["characters", "words"], AnyCase] = "characters"


class Range(_Bounded):
    """The field is a number within bounds, both included."""

    kind: Literal["range"] = "range"
    min: float | None = Field(default=None, allow_inf_nan=False)
    max: float | None = Field(default=None, allow_inf_nan=False)


class ValidJson(BaseCheck):
    """The field is one JSON value."""

    kind: Literal["valid_json"] = "valid_json"


class JsonSchema(BaseCheck):
    """The field is JSON that fits a JSON Schema. No remote `$ref` is fetched."""

    kind: Literal["json_schema"] = "json_schema"
    json_schema: dict[str, Any] | Text = Field(alias="schema")
    """The schema, or a placeholder for a field that holds it."""

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | str) -> dict[str, Any] | str:
        if not isinstance(schema, str):
            schema_validator(schema)
        elif not placeholders.sole_name(schema):
            raise ValueError("give the schema as a mapping, or one placeholder for a field that holds it")
        return schema

    @property
    def needs(self) -> tuple[str, ...]:
        named = placeholders.names_in(self.json_schema) if isinstance(self.json_schema, str) else ()
        return (self.field, *named)


def schema_validator(schema: Any) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"this is not a usable JSON Schema: {str(error).splitlines()[0]}") from None


class MeasuringCheck(BaseCheck):
    at_least: Share | None = None
    """The value at which the check holds. The default is the metric's threshold."""


class SentenceFraction(MeasuringCheck):
    """Measures the share of sentences in which the pattern is found."""

    kind: Literal["sentence_fraction"] = "sentence_fraction"
    pattern: Pattern


class Overlap(MeasuringCheck):
    """Measures from 0 to 1 how closely the field's wording follows a reference."""

    kind: Literal["rouge", "bleu", "chrf"]
    reference: Text = "expected_output"
    """The field that holds the reference, or a list of them."""
    variant: Annotated[Literal["l", "1", "2"], BeforeValidator(lambda given: str(given).lower())] = "l"
    """For `rouge`: the F1 of the longest common subsequence, of words, or of pairs of words."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind != "rouge":
            self._refuse("variant", because="applies only to `rouge`")
        return self

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, self.reference)


class ToolCalls(BaseCheck):
    """The tool calls meet every rule that is given."""

    kind: Literal["tool_calls"] = "tool_calls"
    field: Text = "tools_called"
    expected: list[Text | dict[str, Any]] | Text | None = None
    """Names, or calls with `name` and `arguments`; or a placeholder for a field that lists them."""
    match: Annotated[Literal["superset", "subset", "exact", "in_order"], AnyCase] = "superset"
    """`superset`: every expected call is made. `subset`: no other is. `in_order`: all are, in order. `exact`: both."""
    arguments: bool = False
    """Compare the arguments too, of each expected call that has them."""
    forbidden: Texts = ()
    requires: dict[Text, Texts] = {}
    """For a tool, those that must have been called before it."""
    schemas: dict[Text, dict[str, Any]] = {}
    """For a tool, a JSON Schema that its arguments must fit."""
    max_steps: int | None = Field(default=None, ge=0)
    """The most calls."""

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if self.expected is None:
            self._refuse("match", "arguments", because="applies only with `expected`")
            if not (self.forbidden or self.requires or self.schemas) and self.max_steps is None:
                raise ValueError(
                    "a tool_calls check needs `expected`, `forbidden`, `requires`, `schemas` or `max_steps`"
                )
        if placeholders.names_in(
            [self.forbidden, self.requires, self.schemas, [] if self.expected_field else self.expected]
        ):
            raise ValueError("only `expected` can come from a row, and only as one placeholder")
        for schema in self.schemas.values():
            schema_validator(schema)
        return self

    @property
    def expected_field(self) -> str | None:
        return placeholders.sole_name(self.expected) if isinstance(self.expected, str) else None

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, *filter(None, [self.expected_field]))


class Citations(BaseCheck):
    """Each match of the pattern (its first group, if it has one) is found in another field."""

    kind: Literal["citations"] = "citations"
    pattern: Pattern
    source: Text = "retrieval_context"
    """The field in which citations must be found."""

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, self.source)


class PythonCheck(MeasuringCheck):
    """The team's own function of a row. It returns a bool or a 0..1 value, alone or with a reason."""

    kind: Literal["python"] = "python"
    function: Text | SkipJsonSchema[Callable[[dict[str, Any]], Any]]
    """`FILE.FUNCTION` in the workspace's checks/ folder."""
    _code: CheckCode | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _find_code(self, info: ValidationInfo) -> Self:
        self._refuse("field", because="does not apply to a Python check, which is given the whole row")
        if self._code is not None:
            return self
        if callable(self.function):
            self._code = CheckCode(self.function, source_with_values(self.function))
        elif root := (info.context or {}).get("root"):
            self._code = load_check(root / CHECKS_FOLDER, self.function)
        else:
            raise ValueError("pass the function itself, or load the metric from its file in the workspace")
        return self

    @field_serializer("function")
    def _by_name(self, function: object) -> str:
        return function if isinstance(function, str) else getattr(function, "__name__", "function")

    @property
    def code(self) -> CheckCode:
        assert self._code is not None
        return self._code

    def behaviour(self) -> dict[str, Any]:
        return {**super().behaviour(), "source": self.code.source}


Check = Annotated[
    NonEmpty
    | Regex
    | Contains
    | Compares
    | Length
    | Range
    | ValidJson
    | JsonSchema
    | SentenceFraction
    | Citations
    | Overlap
    | ToolCalls
    | PythonCheck,
    Field(discriminator="kind"),
    fold_tag("kind"),
]
