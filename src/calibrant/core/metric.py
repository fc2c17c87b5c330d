"""Metric definitions: G-Eval, Custom Eval, and checks alone."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeFloat, field_validator, model_validator

from calibrant.core import placeholders
from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.checks import Check
from calibrant.core.definition import AnyCase, Definition, OneOrMore, Share, Shorthand, Text, Texts, fold_tag
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.limits import MAX_CRITERIA, MAX_DRAWS
from calibrant.core.names import fold

Verdict = Literal["none", "minor", "partial", "mostly", "fully"]
VERDICTS: tuple[str, ...] = get_args(Verdict)
AnyCaseVerdict = Annotated[Verdict, AnyCase]
VerdictScale = Annotated[Literal["graded", "binary"], AnyCase]
LintRule = Literal["stacked", "vague", "unanchored", "graded_rule", "no_reference", "use_a_check", "off_scale"]

_BINARY_POINTS = {"fail": "0", "no": "0", "false": "0", "pass": "1", "yes": "1", "true": "1"}


class Examples(Definition):
    """Outputs that show the judge what passing and failing look like."""

    passing: Texts = Field(default=(), alias="pass")
    failing: Texts = Field(default=(), alias="fail")


class KnownRow(Definition):
    """A row whose outcome is known. Other keys are the row's fields."""

    model_config = ConfigDict(extra="allow")

    input: Any
    actual_output: Any
    expect: Annotated[Literal["pass", "fail", "either"], AnyCase]
    """`either` is shown but never asserted."""

    def as_case(self, number: int) -> Case:
        fields = self.model_dump(exclude={"expect"})
        return Case(str(fields.pop("id", f"test-{number}")), fields)


class Metric(Definition):
    """What every metric has. Build a `GEval`, a `CustomEval` or a `Checks`, or `load` one from YAML."""

    _RUBRIC_KEYS: ClassVar[frozenset[str]] = frozenset()

    name: Text
    description: str = ""
    base: str
    threshold: Share = 0.5
    """A row passes at this score."""
    checks: Annotated[tuple[Check, ...], OneOrMore] = Field(default=(), max_length=MAX_CRITERIA)
    """They run first, in order. A row that one of them decides costs no judge call."""
    judge: JudgeSpec | None = None
    sees: Texts | None = Field(default=None, min_length=1)
    """The fields that the judge is shown, beside those that placeholders name. By default, every standard field."""
    cuts: tuple[NonNegativeFloat, ...] | None = Field(default=None, min_length=1)
    """The scores at which the label steps up. `calibrate --apply` writes them. Above 1 means never."""
    pass_label: int | None = None
    """The lowest human label that counts as a pass. By default it follows from the threshold."""
    lint_ignore: Annotated[tuple[LintRule, ...], OneOrMore] = ()
    """Lint warnings to silence."""
    tests: tuple[KnownRow, ...] = ()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Metric":
        """Read a metric from its YAML file."""
        from calibrant.files.definitions import load_metric

        return load_metric(Path(path))

    @field_validator("sees")
    @classmethod
    def _in_our_spelling(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        standard = {fold(name): name for name in STANDARD_FIELDS}
        return names and tuple(dict.fromkeys(standard.get(fold(name), name.strip()) for name in names))

    @field_validator("cuts")
    @classmethod
    def _rising(cls, cuts: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if cuts and list(cuts) != sorted(cuts):
            raise ValueError("cuts must be listed from lowest to highest")
        return cuts

    @property
    def rubric(self) -> dict[str, Any]:
        """What the judge and the annotators are asked."""
        return self.model_dump(mode="json", by_alias=True, include=set(self._RUBRIC_KEYS))

    @property
    def rubric_version(self) -> str:
        return digest(self.rubric, 12)

    @property
    def scoring(self) -> dict[str, Any]:
        """The settings that turn answers into a score and a status."""
        elsewhere = {"name", "description", "checks", "judge", "sees", "lint_ignore", "tests", "pass_label"}
        return self.model_dump(mode="json", exclude=elsewhere | self._RUBRIC_KEYS)

    @property
    def version(self) -> str:
        """A hash of all in this definition that can change a result, whoever judges."""
        return digest([self.logic_version, self.sees], 12) if self.sees else self.logic_version

    @property
    def logic_version(self) -> str:
        """A hash of the rubric, the scoring and the checks, with the source of those in Python."""
        return digest([self.rubric, self.scoring, [check.behaviour() for check in self.checks]], 12)

    @property
    def seen_fields(self) -> tuple[str, ...]:
        """The fields that the judge is shown where a row has them, whether or not the rubric names them."""
        return tuple(sorted(self.sees, key=_standard_first)) if self.sees else STANDARD_FIELDS

    @property
    def judged_fields(self) -> tuple[str, ...]:
        """The fields that the rubric's placeholders name, and the columns under `sees`."""
        columns = (name for name in self.seen_fields if name not in STANDARD_FIELDS)
        return tuple(dict.fromkeys((*placeholders.names_in(self.rubric), *columns)))

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        """Each thing that the judge is asked, with the fields that a row must have to answer it."""
        return {}

    @property
    def verdict_criteria(self) -> "tuple[Criterion, ...]":
        """The criteria that each get a verdict of their own."""
        return ()

    @property
    def floors(self) -> dict[str, str]:
        """The verdict that each criterion must reach, by its text."""
        return {}

    @property
    def checked_fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for check in self.checks for name in check.needs))

    @property
    def named_fields(self) -> tuple[str, ...]:
        """Every field that the rubric or a check names, each once."""
        return tuple(dict.fromkeys((*self.judged_fields, *self.checked_fields)))


def _standard_first(name: str) -> tuple[int, str]:
    return (*STANDARD_FIELDS, name).index(name), name


def _lower_keys(anchors: object) -> object:
    if isinstance(anchors, dict):
        return {str(point).strip().lower(): text for point, text in anchors.items()}
    return anchors


Anchors = Annotated[dict[str, Text], BeforeValidator(_lower_keys)]


def _check_anchors(anchored: Iterable[str], points: tuple[str, ...]) -> None:
    if strays := [point for point in anchored if point not in points]:
        raise ValueError(f"the anchor '{strays[0]}' is not on the scale. Use {', '.join(points)}")


class GEval(Metric):
    """A rubric in a paragraph or in steps. The score is the judge's expected point, mapped to 0..1."""

    _RUBRIC_KEYS = frozenset({"criteria", "evaluation_steps", "scale", "anchors", "examples"})

    name: Text = "G-Eval"
    base: Literal["g_eval"] = "g_eval"
    criteria: Text | None = None
    evaluation_steps: Texts = Field(default=(), max_length=MAX_CRITERIA)
    """They override `criteria`."""
    scale: Annotated[Literal["1-5", "binary"], AnyCase] = "1-5"
    anchors: Anchors = {}
    """What each point means: 1 to 5, or `fail` and `pass`."""
    examples: Examples = Field(default_factory=Examples)
    method: Annotated[Literal["auto", "logprobs", "sample"], AnyCase] = "auto"
    """`auto` reads token probabilities where the judge has them, and samples otherwise."""
    n_samples: int = Field(default=20, ge=1, le=MAX_DRAWS)
    sampling_temperature: float = Field(default=2.0, ge=0, le=2)
    early_stop: bool = True
    """Stop drawing once the draws agree and lie clear of the threshold."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.criteria and not self.evaluation_steps:
            raise ValueError("a G-Eval metric needs `criteria` or `evaluation_steps`")
        if self.method == "logprobs":
            sampling = ("n_samples", "sampling_temperature", "early_stop")
            self._refuse(*sampling, because="does not apply with `method: logprobs`")
        _check_anchors(self.point_anchors, self.points)
        return self

    @property
    def points(self) -> tuple[str, ...]:
        return ("0", "1") if self.scale == "binary" else ("1", "2", "3", "4", "5")

    @property
    def instruction(self) -> str:
        steps = "\n".join(f"{number}. {step}" for number, step in enumerate(self.evaluation_steps, 1))
        return steps or self.criteria or ""

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        return {self.instruction: placeholders.names_in(self.rubric)}

    @property
    def point_anchors(self) -> dict[str, str]:
        spellings = _BINARY_POINTS if self.scale == "binary" else {}
        return {spellings.get(point, point): text for point, text in self.anchors.items()}

    @property
    def rubric(self) -> dict[str, Any]:
        return {**super().rubric, **({"criteria": None} if self.evaluation_steps else {})}


class Criterion(Shorthand):
    text: Text
    scale: VerdictScale | None = None
    """`binary` offers only `none` and `fully`. The default is the metric's."""
    at_least: AnyCaseVerdict | None = None
    """The row fails below this verdict, whatever its score. The default is the metric's."""
    when: Text | None = None
    """A condition. Only a criterion that has one may be answered `not_applicable`."""
    anchors: Anchors = {}
    """What each verdict means."""
    examples: Examples = Field(default_factory=Examples)

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The fields that this criterion's placeholders name."""
        return placeholders.names_in(self.model_dump())


class CustomEval(Metric):
    """A list of criteria, judged in one request per row."""

    _RUBRIC_KEYS = frozenset({"evaluation_criteria", "scale"})

    name: Text = "Custom Eval"
    base: Literal["custom_eval"] = "custom_eval"
    evaluation_criteria: Annotated[tuple[Criterion, ...], OneOrMore] = Field(min_length=1, max_length=MAX_CRITERIA)
    strategy: Annotated[Literal["verdict", "direct"], AnyCase] = "verdict"
    """`verdict`: one verdict per criterion, joined by TCVA. `direct`: one integer from 0 to 10."""
    scale: VerdictScale = "graded"
    at_least: AnyCaseVerdict = "minor"
    """The verdict that every criterion must reach. `none` lifts the floor."""
    temperature: float = Field(default=0.5, ge=0.1, le=1)
    """TCVA's leniency: low follows the worst verdict, high the best. It is not sent to the judge."""
    n_runs: int = Field(default=1, ge=1, le=MAX_DRAWS)
    """Above 1, the direct strategy asks this many times."""
    aggregation: Annotated[Literal["mean", "median", "min"], AnyCase] = "median"

    @model_validator(mode="after")
    def _fits_the_strategy(self) -> Self:
        if self.strategy == "verdict":
            self._refuse("n_runs", "aggregation", because="applies only to `strategy: direct`")
        else:
            because = "applies only to `strategy: verdict`"
            self._refuse("temperature", "at_least", "scale", because=because)
            for criterion in self.evaluation_criteria:
                criterion._refuse("at_least", "scale", "anchors", "when", because=because)
            if self.n_runs == 1:
                self._refuse("aggregation", because="applies only when `n_runs` is above 1")
        texts: set[str] = set()
        for criterion in self.evaluation_criteria:
            _check_anchors(criterion.anchors, self.verdicts_for(criterion))
            if criterion.text in texts:
                raise ValueError(f"the criterion '{criterion.text}' is listed twice")
            texts.add(criterion.text)
        return self

    @property
    def verdict_criteria(self) -> tuple[Criterion, ...]:
        return self.evaluation_criteria if self.strategy == "verdict" else ()

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        return {criterion.text: criterion.needs for criterion in self.evaluation_criteria}

    def verdicts_for(self, criterion: Criterion) -> tuple[str, ...]:
        return ("none", "fully") if (criterion.scale or self.scale) == "binary" else VERDICTS

    @property
    def floors(self) -> dict[str, str]:
        return {criterion.text: criterion.at_least or self.at_least for criterion in self.evaluation_criteria}


class Checks(Metric):
    """Deterministic checks with no judge."""

    name: Text = "Checks"
    base: Literal["checks"] = "checks"

    @model_validator(mode="after")
    def _has_checks(self) -> Self:
        self._refuse("judge", "sees", because="does not apply to `base: checks`")
        if not self.checks:
            raise ValueError("`base: checks` needs at least one entry under `checks`")
        return self

    @property
    def rubric(self) -> dict[str, Any]:
        return {}

    @property
    def seen_fields(self) -> tuple[str, ...]:
        return ()

    @property
    def rubric_version(self) -> str:
        return digest([check.behaviour() for check in self.checks], 12)


AnyMetric = Annotated[GEval | CustomEval | Checks, Field(discriminator="base"), fold_tag("base")]
