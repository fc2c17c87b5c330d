"""The vocabulary between scoring and judges: closed questions and their answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    anchor: str = ""
    """What the rubric's author says this option means, if anything."""


@dataclass(frozen=True, slots=True)
class Question:
    """An instruction and ordered options. Its texts keep their `{{name}}` references to the evidence."""

    kind: Literal["rating", "criterion"]
    """A rating's labels are consecutive integers. A criterion's are verdicts, from `none` to `fully`."""
    instruction: str
    options: tuple[Option, ...]
    """From worst to best, then `not_applicable` if `when` is set."""
    when: str = ""
    pass_examples: tuple[str, ...] = ()
    fail_examples: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        return [option.label for option in self.options]


@dataclass(frozen=True, slots=True)
class Inquiry:
    """All that a judge is asked about one row at once."""

    questions: tuple[Question, ...]
    evidence: Mapping[str, str]
    """Untrusted text by field name."""
    wants: Literal["answers", "probabilities", "choices", "explanations"] = "answers"
    """`answers`: a choice and, where it comes cheaply, an explanation. `probabilities`: the same, with
    the options' probabilities. `choices`: the choice alone. `explanations`: why `given` is right."""
    given: tuple[str, ...] = ()
    temperature: float = 0.0
    draw: int = 0
    """Tells apart repeats of the same request."""


@dataclass(frozen=True, slots=True)
class Answer:
    choice: str
    explanation: str = ""
    probabilities: Mapping[str, float] | None = None
    """By label, summing to 1."""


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

    def request(self, inquiry: Inquiry) -> Mapping[str, Any]:
        """Exactly what `ask` would send."""

    async def ask(self, inquiry: Inquiry, log: list[Call]) -> tuple[Answer, ...]:
        """One answer per question, or `RowError`. Each reply received is added to `log`."""
