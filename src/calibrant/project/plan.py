"""Definitions of test plans, connectors and the workspace's settings."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from calibrant.core import placeholders
from calibrant.core.case import LATENCY
from calibrant.core.definition import AnyCase, Definition, OneOrMore, Share, Shorthand, Text, Texts
from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.limits import MAX_CRITERIA, MAX_DRAWS, MAX_VARIANTS
from calibrant.core.lock import ONE_ANNOTATOR, Band
from calibrant.core.secrets import PREFIX, literal_key_in, literal_key_in_url, references_in, refuse_literal_key
from calibrant.metrics.metric import AnyMetric
from calibrant.project.live import Live


class Gate(Definition):
    min_pass_rate: Share = 1.0
    """Passes over all rows, for each metric. Errors and skipped rows never help."""
    metrics: dict[Text, Share] = {}
    """A different minimum for some metrics, by name."""
    min_mean: Share | dict[Text, Share] | None = None
    """The lowest mean score, for every metric or for some by name. A row without a score counts as 0."""
    max_latency: float | None = Field(default=None, gt=0)
    """The seconds within which the application must answer 95% of the rows."""
    require: Annotated[Literal["ci", "unattended"], AnyCase] | None = None
    """The calibration band that every judged metric must hold."""
    annotators: int = Field(default=2, ge=1, le=2)
    """With 1, the band `ci (one annotator)` meets `require: ci`."""

    @property
    def least_band(self) -> Band | None:
        return ONE_ANNOTATOR if (self.require, self.annotators) == ("ci", 1) else self.require

    def minimum_for(self, metric: str) -> float:
        return self.metrics.get(metric, self.min_pass_rate)

    def mean_for(self, metric: str) -> float | None:
        return self.min_mean.get(metric) if isinstance(self.min_mean, dict) else self.min_mean


class Variant(Definition):
    """Where one variant's outputs come from. With neither key, from the plan's connector."""

    column: Text | None = None
    """A column of the dataset."""
    connector: Text | None = None
    body: dict[str, Any] = {}
    """Keys that replace those of the connector's body, such as a prompt or a model."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.column:
            self._refuse("connector", "body", because="does not apply to a variant whose outputs are in a column")
        if references_in(self.body) or literal_key_in(self.body):
            raise ValueError("a variant's `body` cannot hold a secret. Give the variant a connector of its own")
        return self


def _entry_form(entry: object) -> str:
    return "(name)" if isinstance(entry, str) else "(inline)"


MetricEntry = Annotated[
    Annotated[Text, Tag("(name)")] | Annotated[AnyMetric, Tag("(inline)")], Discriminator(_entry_form)
]


class Plan(Definition):
    name: Text | None = None
    description: str = ""
    data: Text | None = None
    """The dataset, relative to the workspace."""
    live: Live | None = None
    """In place of `data`: the plan is a monitor, and scores the events that are sent to it."""
    columns: dict[Text, Text] = {}
    """The dataset's column for each field whose name differs, such as `input: Question`."""
    encoding: Text | None = None
    """The dataset's text encoding, when it is not UTF-8."""
    sheet: Text | None = None
    """The worksheet to read, when several of a workbook's sheets could be the dataset."""
    connector: Text | None = None
    """A connector from calibrant.yaml that fetches `actual_output`."""
    variants: dict[Text, Variant] = Field(default={}, max_length=MAX_VARIANTS)
    """Versions of the application to score on the same rows, by name. Each is compared with the first."""
    repeats: int = Field(default=1, ge=1, le=MAX_DRAWS)
    """How many times the application is asked each row."""
    judge: JudgeSpec | None = None
    extra_fields: Texts = ()
    """The dataset columns that placeholders may show to the judge."""
    metrics: Annotated[tuple[MetricEntry, ...], OneOrMore] = Field(min_length=1, max_length=MAX_CRITERIA)
    """Presets and built-ins by name, and inline metrics."""
    gate: Gate = Field(default_factory=Gate)

    @model_validator(mode="after")
    def _has_one_source_of_rows(self) -> Self:
        if self.live is None and self.data is None:
            raise ValueError("a plan needs `data`, its dataset. A monitor has `live: {sample: 1.0}` instead")
        if self.live is not None:
            self._refuse(
                "data",
                "connector",
                "encoding",
                "sheet",
                "variants",
                "repeats",
                because="does not apply to a plan with `live`",
            )
            self.gate._refuse("min_mean", "max_latency", because="does not apply to the gate of a plan with `live`")
        for name, variant in self.variants.items():
            if not (variant.column or variant.connector or self.connector):
                raise ValueError(f"the variant '{name}' needs a `column` or a `connector`")
        return self


class Output(Shorthand):
    path: Text
    """A JMESPath expression into the JSON reply, or into each event of a streamed one."""
    optional: bool = False
    """A row without this value skips the criteria that name it. Otherwise it is an error."""

    @field_validator("path")
    @classmethod
    def _is_jmespath(cls, path: str) -> str:
        import jmespath

        try:
            jmespath.compile(path)
        except jmespath.exceptions.JMESPathError:
            raise ValueError("this is not a JMESPath expression. Write it like `choices[0].text`") from None
        return path


class Connector(Definition):
    """How to call the application under test. `{{name}}` is a row's field, `${CALIBRANT_SECRET_X}` a secret."""

    url: str = Field(pattern=r"^(https?://[^/]|\$\{\w+\})")
    """It may start with `${VARIABLE}`, which holds the address of a deployment."""
    method: Annotated[Literal["post", "get", "put", "patch"], AnyCase] = "post"
    headers: dict[Text, Text] = {}
    body: Any = None
    """Sent as JSON. A value that is one placeholder keeps the field's type."""
    outputs: dict[Text, Output]
    """Where each field is in the reply. `actual_output` is required; the others become placeholders."""
    timeout: float = Field(default=120, gt=0)
    requests_per_minute: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        refuse_literal_key(literal_key_in_url(self.url) or literal_key_in([self.headers, self.body]))
        output = self.outputs.get("actual_output")
        if output is None or output.optional:
            raise ValueError("`outputs` needs a path for `actual_output`, and it cannot be optional")
        if taken := {"id", "input"} & self.outputs.keys():
            raise ValueError(f"'{taken.pop()}' comes from the dataset. Give this output another name")
        if placeholders.names_in(re.split("[/?]", self.url.split("://", 1)[-1] if self.url[0] == "h" else self.url)[0]):
            raise ValueError("a row cannot choose the host. Keep placeholders in the path and the query")
        return self

    @property
    def needs(self) -> tuple[str, ...]:
        return placeholders.names_in([self.url, self.headers, self.body])

    @property
    def gives(self) -> tuple[str, ...]:
        return (*self.outputs, LATENCY)

    @property
    def address_variable(self) -> str:
        return self.url[2:].partition("}")[0] if self.url.startswith("$") else ""

    def located(self, name: str) -> Self:
        """With the address that its variable holds now, so that a run keeps to one deployment. A secret stays out."""
        if not (variable := self.address_variable):
            return self
        address = os.environ.get(variable, "").strip().rstrip("/")
        if not re.fullmatch(r"https?://[^\s/{}][^\s{}]*", address):
            raise UsageError(
                f"The connector '{name}' needs {variable} to hold an address, such as https://app.example."
            )
        if variable.startswith(PREFIX):
            return self
        if literal_key_in_url(address):
            raise UsageError(f"{variable} holds a password or a key, so its name must start with {PREFIX}.")
        return self.model_copy(update={"url": address + self.url.partition("}")[2]})


class Settings(Definition):
    """calibrant.yaml."""

    judge: JudgeSpec | None = None
    """The judge of metrics and plans that name none."""
    judges: dict[Text, JudgeSpec] = {}
    connectors: dict[Text, Connector] = {}


DEFINITIONS: dict[str, Any] = {"metric": AnyMetric, "plan": Plan, "settings": Settings}
