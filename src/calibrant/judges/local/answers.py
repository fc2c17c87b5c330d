"""Turning the probabilities of the model's replies into answers on each question's own scale."""

import random
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from calibrant.core.errors import UnreadableReplyError
from calibrant.core.judging import NOT_APPLICABLE, Answer, Inquiry, Question
from calibrant.judges.local.prompts import YES, lettered_options

# Small models answer yes or no far better than they grade, so doubt stands in for a criterion met in part.
# Each verdict is certain at this probability of "yes", and gives way to its neighbours in between.
_VERDICT_PEAKS = {"none": 0.35, "minor": 0.45, "partial": 0.55, "mostly": 0.7, "fully": 0.85}


def read_answers(inquiry: Inquiry, results: list[Any], seed: str | None) -> tuple[Answer, ...]:
    """With a seed each choice is drawn from its probabilities; without, it is the likeliest."""
    if inquiry.wants == "explanations":
        return tuple(Answer(choice, text) for choice, text in zip(inquiry.given, results, strict=True))
    if len(results) != sum(2 if question.when else 1 for question in inquiry.questions):
        raise UnreadableReplyError("it does not hold one answer per question")
    remaining = iter(results)
    chance = None if seed is None else random.Random(seed)
    return tuple(_choose(_probabilities(question, remaining), chance) for question in inquiry.questions)


def _probabilities(question: Question, results: Iterator[Mapping[str, float]]) -> dict[str, float]:
    replies = next(results)
    if question.kind == "rating":
        return {label: replies[label] for label in question.labels}
    if options := lettered_options(question):
        shares = {option.label: replies[reply] for reply, option in options.items()}
    elif set(_VERDICT_PEAKS) <= set(question.labels):
        shares = _grade(replies[YES])
    else:
        shares = {"none": 1 - replies[YES], "fully": replies[YES]}
    applies = next(results)[YES] if question.when else 1.0
    return {
        label: 1 - applies if label == NOT_APPLICABLE else applies * shares.get(label, 0.0)
        for label in question.labels
    }


def _grade(yes: float) -> dict[str, float]:
    for (lower, start), (upper, end) in pairwise(_VERDICT_PEAKS.items()):
        if yes <= end:
            share = max(0.0, (yes - start) / (end - start))
            return {lower: 1 - share, upper: share}
    return {"fully": 1.0}


def _choose(probabilities: dict[str, float], chance: random.Random | None) -> Answer:
    if chance:
        (choice,) = chance.choices(list(probabilities), list(probabilities.values()))
    elif probabilities.get(NOT_APPLICABLE, 0.0) > 0.5:
        choice = NOT_APPLICABLE
    else:  # A criterion that probably applies is judged, however its verdicts split the rest.
        choice = max(
            (label for label in probabilities if label != NOT_APPLICABLE), key=probabilities.__getitem__
        )
    return Answer(choice, probabilities=probabilities)
