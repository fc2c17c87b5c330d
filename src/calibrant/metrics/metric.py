"""What every kind of metric has, and the registry of kinds."""

import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    NonNegativeFloat,
    field_validator,
)

from calibrant.core import placeholders
from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.definition import AnyCase, Definition, OneOrMore, Share, Text, Texts, fold_tag
from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.judging import Judge
from calibrant.core.limits import MAX_CRITERIA
from calibrant.core.names import fold
from calibrant.core.notices import notices
from calibrant.core.registry import Registry
from calibrant.core.result import VERDICTS
from calibrant.files.definitions import read_document, validate, without_blanks
from calibrant.files.layout import find_root
from calibrant.metrics.checks.definitions import Check
from calibrant.metrics.examples import WORDING_ONLY
from calibrant.metrics.forms import FormField, field_for
from calibrant.metrics.grade import Grader, PlannedRequest
from calibrant.metrics.wording import Advice

LintRule = Literal["stacked", "vague", "unanchored", "graded_rule", "no_reference", "use_a_check", "off_scale"]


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


@dataclass(frozen=True)
class Instruction:
    text: str
    meanings: Sequence[tuple[str, str]] = ()
    """Its condition, anchors and examples, each with a title."""


@dataclass(frozen=True)
class Choice:
    value: str
    title: str
    anchor: str = ""


class Metric(Definition):
    """What every metric has. Build a `GEval`, a `CustomEval` or a `Checks`, or `load` one from YAML."""

    title: ClassVar[str] = "Metric"
    """The kind's name in the browser."""
    rubric_keys: ClassVar[frozenset[str]] = frozenset()
    """The keys that the judge and the annotators are asked. Editing one gives labels a new rubric version."""
    needs_judge: ClassVar[bool] = True
    compares: ClassVar[bool] = False
    """Whether it judges the output against `baseline_output`, so that 0.5 is a tie."""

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
        return load_metric(Path(path))

    def grader(self, judge: Judge) -> Grader:
        """What turns that judge's answers about a row into a grade. It also says what it would ask, for estimates."""
        raise NotImplementedError

    def combined(self, grader: Grader) -> Grader:
        """The last word on the grades of its judge, whether that is one model, a panel or an escalation."""
        return grader

    def tags(self, case: Case, score: float) -> tuple[str, ...]:
        """Facts about a scored row, for the summary to count."""
        return ()

    def was_tuned_on(self, case: Case) -> bool:
        """Whether the row shaped what the judge is told, so that it cannot measure the judge."""
        return False

    def fingerprint(self, planned: Sequence[PlannedRequest]) -> dict[str, Any]:
        """The contract's part on scoring, given the requests that are planned for a row."""
        return self.scoring

    def arithmetic(self) -> dict[str, str]:
        """What `arithmetic.changes` says of the code that works out this kind's scores."""
        return {}

    def lint(self) -> Iterable[Advice]:
        return ()

    def instructions(self) -> "list[Instruction]":
        """The rubric as annotators read it."""
        return [Instruction(self.description or self.name)]

    def label_choices(self, *, binary: bool, criterion: str = "") -> list[Choice]:
        """What annotators choose from, from worst to best."""
        return [Choice(label, label.capitalize()) for label in (("fail", "pass") if binary else VERDICTS)]

    def blinded(self, shown: dict[str, str], choices: list[Choice], seed: str) -> tuple[dict[str, str], list[Choice]]:
        """A row's texts and choices as an annotator gets them."""
        return shown, choices

    def label_scores(self, low: int, high: int) -> dict[int, float]:
        """The score that a row would get if the judge agreed with its label. A label that cannot pass is left out."""
        return {label: (label - low) / (high - low) for label in range(low, high + 1)}

    def reordered(self) -> Self | None:
        """The same rubric in another order, if it has one, to probe the judge with."""
        return None

    @classmethod
    def form_fields(cls) -> Sequence[FormField]:
        """The browser's controls for the kind's own keys."""
        return [field_for(key, info) for key, info in cls.model_fields.items() if key not in Metric.model_fields]

    def written(self) -> dict[str, Any]:
        """What the author set, and the keys that a Python class implies but a file must state."""
        written: dict[str, Any] = {"name": self.name, "base": self.base} | super().written()
        for check, stored in zip(self.checks, written.get("checks", ()), strict=True):
            stored["kind"] = check.kind
        return written

    def form_data(self) -> dict[str, Any]:
        """`written`, spelled as the form's fields expect."""
        return self.written()

    @property
    def is_binary(self) -> bool:
        """Whether people label it pass or fail, and not on five points."""
        return True

    @property
    def is_reversed(self) -> bool:
        """Whether a higher label, from 1 to 5, is a worse one. A higher score is always better."""
        return False

    def is_binary_for(self, criterion: str) -> bool:
        return self.is_binary

    @property
    def floors(self) -> dict[str, str]:
        """The criteria that each get a verdict of their own, with the verdict that each must reach."""
        return {}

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
        return self.model_dump(mode="json", by_alias=True, include=set(self.rubric_keys), context=WORDING_ONLY)

    @property
    def wording_version(self) -> str:
        """A hash of what annotators are asked. Each label records it."""
        return digest(self.rubric, 12)

    @property
    def rubric_version(self) -> str:
        """A hash of what the judge is asked."""
        return self.wording_version

    @property
    def scoring(self) -> dict[str, Any]:
        """The settings that turn answers into a score and a status."""
        elsewhere = {"name", "description", "checks", "judge", "sees", "lint_ignore", "tests", "pass_label"}
        return self.model_dump(mode="json", exclude=elsewhere | self.rubric_keys)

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
        return {self.name: names} if (names := placeholders.names_in(self.rubric)) else {}

    @property
    def needs_input(self) -> bool:
        """Whether it names the input. Any other metric can judge outputs that have none."""
        return "input" in (*(self.sees or ()), *self.named_fields)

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


def check_anchors(anchored: Iterable[str], points: tuple[str, ...]) -> None:
    if strays := [point for point in anchored if point not in points]:
        raise ValueError(f"the anchor '{strays[0]}' is not on the scale. Use {', '.join(points)}")


_KINDS: Registry[type[Metric]] = Registry("calibrant.metrics")


@cache
def kinds() -> dict[str, type[Metric]]:
    """By `base`. One that does not load is named once, and hides no other."""
    loaded = {}
    for name in _KINDS:
        try:
            loaded[name] = _KINDS[name]
        except UsageError as error:
            notices.warning("%s", error)
    return loaded


def _of_any_kind(_source: Any, handler: GetCoreSchemaHandler) -> Any:
    union: Any = reduce(operator.or_, kinds().values())
    return handler.generate_schema(Annotated[union, Field(discriminator="base"), fold_tag("base")])


AnyMetric = Annotated[Metric, GetPydanticSchema(_of_any_kind)]


def load_metric(path: Path, root: Path | None = None) -> Metric:
    """A metric without a `name` takes its file's."""
    document = read_document(path)
    data = {"name": path.stem} | without_blanks(document.data) if isinstance(document.data, dict) else document.data
    beside = path.resolve().parent
    root = root or find_root(beside) or (beside.parent if beside.name == "metrics" else beside)
    metric: Metric = validate(AnyMetric, data, root, document)
    return metric
