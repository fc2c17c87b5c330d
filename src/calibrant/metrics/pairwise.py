"""Pairwise: which of two outputs is better, asked in both orders."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import model_validator

from calibrant.core import placeholders
from calibrant.core.case import BASELINE, BASELINE_RUN, Case
from calibrant.core.definition import AnyCase, Text
from calibrant.core.judging import Answer, Judge, JudgeRequest, NoProbabilitiesError, Option, Question
from calibrant.core.labels import PREFERENCES
from calibrant.core.result import AGAINST_A_RUN
from calibrant.metrics.forms import FormField, choice
from calibrant.metrics.grade import Grade, Grader, PlannedRequest, ScoringContext, gather_all
from calibrant.metrics.metric import Choice, Instruction, Metric
from calibrant.metrics.wording import Advice, of_text

_ORDERS = (("actual_output", BASELINE), (BASELINE, "actual_output"))
_ONE_SIDED = ("actual_output", BASELINE, "tools_called")
_TIE_MARGIN = 0.05


class Pairwise(Metric):
    """`actual_output` against `baseline_output`. A win scores 1, a tie 0.5 and a loss 0."""

    title = "Pairwise"
    rubric_keys = frozenset({"criteria"})
    compares = True

    name: Text = "Pairwise"
    base: Literal["pairwise"] = "pairwise"
    criteria: Text
    """What makes one output better than another."""
    orders: Annotated[Literal["agree", "average"], AnyCase] = "agree"
    """`agree`: only an output that wins in both orders wins. `average`: the mean of their probabilities decides."""

    @model_validator(mode="after")
    def _favours_neither(self) -> Self:
        if named := {*placeholders.names_in(self.criteria)} & {*_ONE_SIDED}:
            raise ValueError(f"`criteria` cannot name {named.pop()}: the judge must not know which output is which")
        self._refuse("cuts", because="does not apply to `base: pairwise`: a tie cannot be read as a win or a loss")
        if any(check.decides == "pass" for check in self.checks):
            raise ValueError("a check cannot pass a pairwise row, since that would be a win with no comparison")
        return self

    @property
    def seen_fields(self) -> tuple[str, ...]:
        return (*(name for name in super().seen_fields if name not in _ONE_SIDED), *_ORDERS[0])

    @property
    def needs(self) -> dict[str, tuple[str, ...]]:
        return {self.criteria: (BASELINE, *placeholders.names_in(self.criteria))}

    @property
    def is_binary(self) -> bool:
        return False

    def grader(self, judge: Judge) -> Grader:
        return _Grader(self, judge)

    def tags(self, case: Case, score: float) -> tuple[str, ...]:
        longer = len(case.text("actual_output")) - len(case.text(BASELINE))
        relative = [AGAINST_A_RUN] * case.has(BASELINE_RUN)
        if score == 0.5:
            return ("tie", *relative)
        by_length = ["longer_won" if (longer > 0) == (score > 0.5) else "shorter_won"] * bool(longer)
        return ("win" if score > 0.5 else "loss", *by_length, *relative)

    def lint(self) -> Iterator[Advice]:
        named = placeholders.names_in(self.criteria)
        found = of_text(self.criteria, (), anchored=False, named=named, seen=super().seen_fields)
        for rule, problem, advice in found:
            yield rule, problem, "Say what makes one output better." if rule == "off_scale" else advice

    def instructions(self) -> list[Instruction]:
        return [Instruction(self.criteria)]

    def label_choices(self, *, binary: bool, criterion: str = "") -> list[Choice]:
        titles = ("The baseline is better", "Neither", "The output is better")
        return [Choice(*each) for each in zip(PREFERENCES, titles, strict=True)]

    def blinded(self, shown: dict[str, str], choices: list[Choice], seed: str) -> tuple[dict[str, str], list[Choice]]:
        order = _ORDERS[int(seed, 16) % 2]
        shared = {name: text for name, text in shown.items() if name not in order}
        outputs = {f"Output {number}": shown.get(name, "") for number, name in enumerate(order, 1)}
        picks = [Choice(name.removesuffix("_output"), title) for name, title in zip(order, outputs, strict=True)]
        return shared | outputs, [*picks, Choice("tie", "Neither is better")]

    @classmethod
    def form_fields(cls) -> list[FormField]:
        orders = {"agree": "The same winner twice", "average": "The mean of the probabilities"}
        return [
            FormField("criteria", "What is better", "prose", "Say what makes one output better than another."),
            choice("orders", "Joining the two orders", "agree", orders, section="scoring"),
        ]


class _Grader:
    def __init__(self, metric: Pairwise, judge: Judge) -> None:
        self._metric, self._judge, self.judge_name = metric, judge, judge.name
        self._named = placeholders.names_in(metric.criteria)
        self._question = Question("preference", metric.criteria, (Option("1"), Option("2")))

    async def grade(self, context: ScoringContext) -> Grade:
        context.require([BASELINE])
        if skipped := context.lacking(self._metric.criteria, self._named, essential=False):
            return Grade(None, skipped=(skipped,))
        if not (queries := self._queries(context)):
            return Grade(0.5, "The two outputs are the same.")
        answers: list[Answer] = await gather_all(lambda query: self._ask(query, context), queries)
        # The output is number 1 in the first order, and number 2 in the second.
        wins = [answer.choice == own for answer, own in zip(answers, "12", strict=True)]
        chances = [
            (each.probabilities or {each.choice: 1}).get(own, 0) for each, own in zip(answers, "12", strict=True)
        ]
        mean = statistics.fmean(chances if self._metric.orders == "average" else wins)
        score = 0.5 if abs(mean - 0.5) < _TIE_MARGIN else float(mean > 0.5)
        place = "first" if wins[0] else "second"
        grade = Grade(
            score,
            arithmetic=f"the output's chance of winning is {chances[0]:.3f} when shown first, {chances[1]:.3f} second",
            tags=("orders_agree" if wins[0] == wins[1] else f"picked_{place}",),
        )
        if score == 0.5:
            why = "was unsure in both orders" if wins[0] == wins[1] else f"picked whichever was shown {place}"
            return replace(grade, reason=f"A tie: the judge {why}.")
        order = wins.index(score == 1)
        why = answers[order].explanation
        if not why and context.wants_explanation(grade, self._metric.threshold):
            [why] = await context.explanations(self._judge, queries[order], [answers[order].choice])
        winner = "The output" if score else "The baseline"
        return replace(grade, reason=f"{winner} wins (shown as output {answers[order].choice}). {why}".strip())

    def requests(self, context: ScoringContext) -> list[PlannedRequest]:
        is_whole = all(map(context.case.has, (BASELINE, *self._named)))
        return [PlannedRequest(self._judge, query) for query in self._queries(context) if is_whole]

    async def _ask(self, query: JudgeRequest, context: ScoringContext) -> Answer:
        try:
            return (await self._judge.ask(query, context.log))[0]
        except NoProbabilitiesError:
            return (await self._judge.ask(replace(query, wants="answers"), context.log))[0]

    def _queries(self, context: ScoringContext) -> list[JudgeRequest]:
        if context.case.text("actual_output").strip() == context.case.text(BASELINE).strip():
            return []
        averages = self._metric.orders == "average" and self._judge.gives_probabilities
        queries = []
        for order in _ORDERS:
            evidence = context.evidence(self._metric.seen_fields, self._named)
            evidence.update({f"output_{number}": evidence.pop(name, "") for number, name in enumerate(order, 1)})
            queries.append(JudgeRequest((self._question,), evidence, "probabilities" if averages else "answers"))
        return queries
