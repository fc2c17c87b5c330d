"""The vocabulary between scoring and judges: closed questions and their answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from calibrant.core.media import Media, TextsWithMedia

T = TypeVar("T")
NOT_APPLICABLE = "not_applicable"
NO_CLAIM = "no_claim"


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    anchor: str = ""
    """What the rubric's author says this option means, if anything."""


@dataclass(frozen=True, slots=True)
class Question:
    """An instruction and ordered options. Its texts keep their `{{name}}` references to the evidence."""

    kind: Literal["rating", "criterion", "preference", "claim"]
    """A rating's labels are consecutive integers. A criterion's are verdicts, from `none` to `fully`.
    A preference's are 1 and 2, for the evidence `output_1` and `output_2`. A claim's is asked of each of `items`."""
    instruction: str
    options: tuple[Option, ...]
    """From worst to best, then `not_applicable` if `when` is set."""
    when: str = ""
    pass_examples: tuple[str, ...] = ()
    fail_examples: tuple[str, ...] = ()
    steps: int = 0
    """How many numbered steps of the instruction get a finding before the answer."""
    is_degree: bool = False
    """A rating of how much of something bad there is, so that its options run from best to worst."""

    @property
    def labels(self) -> list[str]:
        return [option.label for option in self.options]


GradedExample = tuple[tuple[str, str], ...]
"""Untrusted text by name: a row's fields, then its grade and the reason."""


@dataclass(frozen=True, slots=True)
class Guidance:
    """What the judge is told beside the rubric."""

    guidelines: tuple[str, ...] = ()
    examples: tuple[GradedExample, ...] = ()


@dataclass(frozen=True, slots=True)
class JudgeRequest:
    """All that a judge is asked about one row at once."""

    questions: tuple[Question, ...]
    evidence: Mapping[str, str]
    """Untrusted text by field name."""
    wants: Literal["answers", "probabilities", "choices", "explanations", "states"] = "answers"
    """`answers`: a choice and, where it comes cheaply, an explanation. `probabilities`: the same, with
    the options' probabilities. `choices`: the choice alone. `explanations`: why `given` is right.
    `states`: no choice, but the model's hidden state where it would give one."""
    given: tuple[str, ...] = ()
    temperature: float = 0.0
    draw: int = 0
    """Tells apart repeats of the same request."""
    guidance: Guidance | None = None
    depth: float = 1.0
    """For `states`: the share of the model's layers to run."""
    items: tuple[str, ...] = ()
    """Untrusted texts that each get an answer to the one question."""

    @property
    def media(self) -> tuple[Media, ...]:
        return self.evidence.media if isinstance(self.evidence, TextsWithMedia) else ()


@dataclass(frozen=True, slots=True)
class WritingRequest:
    """A request for a JSON object that fits `schema`."""

    instruction: str
    evidence: Mapping[str, str]
    """Untrusted text by name."""
    schema: Mapping[str, Any]
    wants: ClassVar[str] = "writing"
    temperature: ClassVar[float] = 0.0
    draw: ClassVar[int] = 0


def object_schema(**properties: Any) -> dict[str, Any]:
    """Every key is required and no other is allowed, as providers' strict modes demand."""
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


@dataclass(frozen=True, slots=True)
class Answer:
    choice: str
    explanation: str = ""
    probabilities: Mapping[str, float] | None = None
    """By label, summing to 1."""
    state: Sequence[float] = ()
    passage: str | None = None
    """What a verdict on a claim rests on. None from a judge that cannot quote."""


@dataclass(frozen=True, slots=True)
class Call:
    """One request and its reply, as the verbose log shows them."""

    id: str
    request: Mapping[str, Any]
    reply: str
    served_model: str = ""


class NoProbabilitiesError(Exception):
    """The judge gives no token probabilities, so the score has to be sampled."""


class Judge(Protocol):
    """What scoring is handed: a model behind its journal, limiter and budget."""

    @property
    def name(self) -> str:
        """The model's id, such as `openai/gpt-6-luna`."""

    @property
    def gives_probabilities(self) -> bool: ...

    @property
    def slow_to_explain(self) -> bool:
        """Whether an explanation costs far more than a score, so that passing rows go without."""

    def request(self, query: JudgeRequest | WritingRequest) -> Mapping[str, Any]:
        """Exactly what would be sent."""

    async def ask(self, query: JudgeRequest, log: list[Call]) -> tuple[Answer, ...]:
        """One answer per question, or `RowError`. Each reply received is added to `log`."""

    async def write(self, query: WritingRequest, read: Callable[[dict[str, Any]], T], log: list[Call]) -> T:
        """What `read` makes of the judge's object. If it raises `UnreadableReplyError`, the judge is asked again."""
