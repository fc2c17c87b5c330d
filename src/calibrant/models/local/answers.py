"""Turning the probabilities of the model's replies into answers on each question's own scale."""

import base64
import random
import struct
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from calibrant.core.errors import UnreadableReplyError
from calibrant.core.judging import NO_CLAIM, NOT_APPLICABLE, Answer, JudgeRequest, Question
from calibrant.models.local.prompts import YES, lettered_options, rating_replies

# Small models answer yes or no far better than they grade, so doubt stands in for a criterion met in part.
# Each verdict is certain at this probability of "yes", and gives way to its neighbours in between.
_VERDICT_PEAKS = {"none": 0.35, "minor": 0.45, "partial": 0.55, "mostly": 0.7, "fully": 0.85}
_SURELY = 0.8
"""Small models lean to "yes", and here that passes a claim or leaves it out."""


def read_answers(query: JudgeRequest, results: list[Any], seed: str | None) -> tuple[Answer, ...]:
    """With a seed each choice is drawn from its probabilities; without, it is the likeliest."""
    if query.items:
        return _of_items(query, results)
    if query.wants == "explanations":
        return tuple(Answer(choice, text) for choice, text in zip(query.given, results, strict=True))
    if query.wants == "states":
        return tuple(Answer("", state=_state(text)) for _, text in zip(query.questions, results, strict=True))
    if len(results) != sum(1 + bool(q.when) + bool(lettered_options(q)) for q in query.questions):
        raise UnreadableReplyError("it does not hold one answer per question")
    remaining = iter(results)
    chance = None if seed is None else random.Random(seed)
    return tuple(_choose(_probabilities(question, remaining), chance) for question in query.questions)


def _of_items(query: JudgeRequest, results: list[Any]) -> tuple[Answer, ...]:
    asks = 1 + (NO_CLAIM in query.questions[0].labels)
    if len(results) != asks * len(query.items):
        raise UnreadableReplyError("it does not hold one answer per item")
    chances = [[each[YES] for each in results[at : at + asks]] for at in range(0, len(results), asks)]
    return tuple(
        Answer(NO_CLAIM if any(each > _SURELY for each in empty) else "holds" if holds > _SURELY else "fails")
        for holds, *empty in chances
    )


def _state(encoded: str) -> tuple[float, ...]:
    packed = base64.b64decode(encoded)
    return struct.unpack(f"<{len(packed) // 2}e", packed)


def _probabilities(question: Question, results: Iterator[Mapping[str, float]]) -> dict[str, float]:
    replies = next(results)
    if question.kind != "criterion":
        return dict(zip(question.labels, (replies[reply] for reply in rating_replies(question)), strict=True))
    if options := lettered_options(question):
        degrees = next(results)
        shares = {option.label: replies[YES] * degrees[reply] for reply, option in options.items()}
        shares["none"] = 1 - replies[YES]
    elif set(_VERDICT_PEAKS) <= set(question.labels):
        shares = _grade(replies[YES])
    else:
        shares = {"none": 1 - replies[YES], "fully": replies[YES]}
    applies = next(results)[YES] if question.when else 1.0
    return {
        label: 1 - applies if label == NOT_APPLICABLE else applies * shares.get(label, 0.0) for label in question.labels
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
    else:
        choice = _likeliest(probabilities)
    return Answer(choice, probabilities=probabilities)


def _likeliest(probabilities: Mapping[str, float]) -> str:
    """Does it apply, and is it met at all, are settled first: the degrees of "yes" split their vote."""
    left = dict(probabilities)
    for label in (NOT_APPLICABLE, "none"):
        share = left.pop(label, 0.0)
        if share > sum(left.values()):
            return label
    return max(left, key=left.__getitem__)
