"""What alignment can add to a judged metric: guidelines, example rows, weights and a head."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from calibrant.core.case import Case
from calibrant.core.definition import Text, Texts
from calibrant.core.errors import RunStoppedError, remedy
from calibrant.core.hashing import digest
from calibrant.core.judging import Guidance, Judge, JudgeRequest, Option, Question
from calibrant.core.limits import MAX_CRITERIA
from calibrant.files.layout import find_root
from calibrant.metrics.examples import ExampleRow, Examples
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext
from calibrant.metrics.head import Head
from calibrant.metrics.metric import Metric
from calibrant.metrics.weights import Weighted, Weights

HEAD_SUFFIX = ".safetensors"


class Alignable(Metric):
    """A kind with these keys can take every step of alignment. Its requests must carry `guidance`."""

    guidelines: Texts = Field(default=(), max_length=MAX_CRITERIA)
    """Further instructions for the judge alone. They are plain text, with no placeholders."""
    examples: Examples = Field(default_factory=Examples)
    tuned_on: str = ""
    """Hashes of the rows that `align` drew guidelines or examples from. No calibration counts those rows."""
    weights: Weights | None = None
    """They take the place of TCVA, and of a panel's mean. `align` learns them."""
    head: Text | None = None
    """The file of a head that `align` trained for a local judge, relative to the workspace."""
    _head: Head | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _is_consistent(self, info: ValidationInfo) -> Self:
        _ = self.guidance  # It refuses a label that is not on the scale.
        if self.weights and self.weights.criteria and self.weights.criteria.keys() != self.floors.keys():
            raise ValueError("`weights` must name each criterion, and no other. Remove them, then align again")
        if self.head and not self._head:
            self._head = _read_head((info.context or {}).get("root") or find_root(Path.cwd()) or Path.cwd(), self.head)
        if self._head and self._head.wording != self.judge_wording:
            raise ValueError("`head` was trained on another wording of the rubric. Remove it, then align again")
        return self

    def own_grader(self, judge: Judge) -> Grader:
        """The kind's grader, without a head."""
        raise NotImplementedError

    def grader(self, judge: Judge) -> Grader:
        """A head serves only the judge that it was trained on."""
        own = self.own_grader(judge)
        return _HeadGrader(self, self._head, judge, own) if self._head and self._head.judge == judge.name else own

    def combined(self, grader: Grader) -> Grader:
        return Weighted(self.weights, grader) if self.weights else grader

    def with_head(self, file: str, head: Head) -> Self:
        """With a head that need not have been saved yet."""
        copy = self.model_copy(update={"head": file})
        copy._head = head
        return copy

    def was_tuned_on(self, case: Case) -> bool:
        return bool(self.tuned_on) and case.mark in self.tuned_on.split()

    def guidance_for(self, case: Case) -> Guidance | None:
        """A row is never its own example. Leaving it out of a calibration instead would hide the judge's mistakes."""
        guidance, marks = self._guidance
        if not (guidance and marks and case.mark in marks):
            return guidance
        others = tuple(each for each, mark in zip(guidance.examples, marks, strict=True) if mark != case.mark)
        return replace(guidance, examples=others) if others or guidance.guidelines else None

    def without_default_floors(self, criteria: Collection[str]) -> dict[str, Any]:
        """The keys that leave those criteria to a learned score, but for the floors that the author set."""
        return {}

    def example_rows(self) -> Iterator[tuple[ExampleRow, str]]:
        """Each with the criterion that it is about, or nothing for the whole metric."""
        return ((row, "") for row in self.examples.rows)

    @property
    def trained_head(self) -> Head | None:
        return self._head

    @property
    def needs_verdicts(self) -> bool:
        """Whether the judge's own answers can fail or skip a row, whatever a head's score."""
        return False

    @property
    def guidance(self) -> Guidance | None:
        return self._guidance[0]

    @property
    def rubric_version(self) -> str:
        guidance = self.guidance
        return digest([self.rubric, guidance.guidelines, guidance.examples], 12) if guidance else self.wording_version

    @property
    def judge_wording(self) -> str:
        return digest([self.rubric_version, self.seen_fields], 12)

    @property
    def scoring(self) -> dict[str, Any]:
        """A key that is not set leaves no trace in the contract."""
        own = Alignable.model_fields.keys() - Metric.model_fields.keys()
        learned = {
            "guidance": self.guidance and self.rubric_version,
            "tuned_on": self.tuned_on and digest(sorted(self.tuned_on.split()), 12),
            "weights": self.weights and digest(self.weights.model_dump(), 12),
            "head": self._head and self._head.digest,
        }
        plain = {key: value for key, value in super().scoring.items() if key not in own}
        return plain | {key: value for key, value in learned.items() if value}

    @cached_property
    def _guidance(self) -> tuple[Guidance | None, list[str]]:
        """With the mark of each example."""
        rows = list(self.example_rows())
        examples = tuple(row.graded(binary=self.is_binary_for(about), criterion=about) for row, about in rows)
        guidance = Guidance(self.guidelines, examples) if self.guidelines or examples else None
        return guidance, [row.case.mark for row, _ in rows]


def _read_head(root: Path, file: str) -> Head:
    path = (root / file).resolve()
    if not path.is_relative_to(root.resolve()) or path.suffix != HEAD_SUFFIX:
        raise ValueError(f"`head` must be a {HEAD_SUFFIX} file inside the workspace")
    try:
        return Head.read(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(f"the head {file} cannot be read: {cause}. Restore it, or remove `head`") from None


def request_digest(planned: PlannedRequest) -> str:
    assert isinstance(planned.query, JudgeRequest)
    return digest(planned.judge.request(replace(planned.query, evidence={}, guidance=None)), 12)


class _HeadGrader:
    def __init__(self, metric: Alignable, head: Head, judge: Judge, own: Grader) -> None:
        self._metric, self._head, self._judge, self._own = metric, head, judge, own
        self.judge_name = judge.name
        self._needs = [name for names in metric.needs.values() for name in names]
        self._is_checked = head.models is None

    async def grade(self, context: ScoringContext) -> Grade:
        if (query := self._query(context)) is None:
            return await self._own.grade(context)
        self._check(query)
        state = [value for answer in await self._judge.ask(query, context.log) for value in answer.state]
        score = self._head.score(state, context.case)

        def rescored(grade: Grade) -> Grade:
            arithmetic = f"the trained head's reading of the hidden state after {query.depth:.0%} of the layers"
            features = replace(grade.features, state=state)
            return (
                grade if grade.score is None else replace(grade, score=score, arithmetic=arithmetic, features=features)
            )

        if self._metric.needs_verdicts:
            return rescored(await self._own.grade(replace(context, rescored=rescored)))
        grade = rescored(Grade(score))
        if context.wants_explanation(grade, self._metric.threshold):
            return replace(grade, reason=await self._explanation(context, query, grade))
        return grade

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        query = self._query(context)
        own = self._own.requests(context) if query is None or self._metric.needs_verdicts else []
        return [PlannedRequest(self._judge, query), *own] if query else own

    def _query(self, context: ScoringContext) -> JudgeRequest | None:
        """None for a row that lacks a criterion's value: the head was trained on the answers to all."""
        if not all(map(context.case.has, self._needs)):
            return None
        query = self._own.requests(context)[0].query
        assert isinstance(query, JudgeRequest)
        return replace(query, wants="states", depth=self._head.depth, temperature=0.0, draw=0)

    def _check(self, query: JudgeRequest) -> None:
        if not self._is_checked and request_digest(PlannedRequest(self._judge, query)) != self._head.request:
            raise RunStoppedError(
                f"The head of '{self._metric.name}' was trained on another revision or prompt of {self.judge_name}.",
                remedy("retrain_head"),
            )
        self._is_checked = True

    async def _explanation(self, context: ScoringContext, query: JudgeRequest, grade: Grade) -> str:
        """Of the head's score, which the judge's own answer may not match."""
        question = query.questions[0]
        if question.kind != "rating":
            listed = "\n".join(f"- {each.instruction}" for each in query.questions)
            question = Question("rating", listed, (Option("0"), Option("1")))
        steps = len(question.options) - 1
        point = int(grade.passes(self._metric.threshold)) if steps == 1 else round((grade.score or 0) * steps)
        asking = replace(query, questions=(question,), depth=1.0)
        return (
            await context.explanations(
                self._judge, asking, [question.labels[steps - point if question.is_degree else point]]
            )
        )[0]
