"""Reading answers out of a model's text. Nothing is padded, clamped or guessed."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.errors import UnreadableReplyError
from calibrant.core.judging import Answer, JudgeRequest
from calibrant.models.chat import reply_keys

_BEFORE_SCORE = re.compile(r'(?<!\\)"(?:score|winner)"\s*:\s*"?')
_OPENS_OBJECT = re.compile(r'\{\s*+["}]')
_OPENS_ANSWER = re.compile(r"\s*+(```\w*+\s*+)?\{")
_OPENS_THOUGHT = re.compile(r"(?i)\s*+[<\[](think|thinking|thought|reasoning)[>\]]")
_CLOSES_THOUGHT = re.compile(r"(?i)[<\[]/(?:think|thinking|thought|reasoning)[>\]]")
_AROUND_SCORE = ' \t\r\n":,}'


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.lower(): value for key, value in pairs}
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False).raw_decode


def json_object(text: str) -> dict[str, Any]:
    """The one JSON object in the text. It may stand in a code fence, among prose or after a block of thinking."""
    if _OPENS_THOUGHT.match(text) or (not _OPENS_ANSWER.match(text) and _CLOSES_THOUGHT.search(text)):
        text = [*_CLOSES_THOUGHT.split(text, 1), ""][1]
    with suppress(ValueError, RecursionError):
        if start := _OPENS_OBJECT.search(text):
            found, end = _decode(text, start.start())
            # With a second one, either could be a draft or a quotation of the row.
            if not _OPENS_OBJECT.search(text, end):
                return dict(found)
    raise UnreadableReplyError(f"it is not one JSON object: {text[:100]!r}")


def read_answers(query: JudgeRequest, text: str) -> tuple[Answer, ...]:
    reply = json_object(text)
    if query.items:
        return _of_items(query, reply.get("items"))
    answers = []
    for index, (choice_key, explanation_key) in enumerate(reply_keys(query.questions)):
        explanation = as_text(reply.get(explanation_key)).strip()
        if query.given:
            if not explanation:
                raise UnreadableReplyError(f"it has no {explanation_key}")
            answers.append(Answer(query.given[index], explanation))
        else:
            findings = (
                as_text(reply.get(f"finding_{step + 1}")).strip() for step in range(query.questions[index].steps)
            )
            explanation = " ".join(
                [*(f"{step}. {each}" for step, each in enumerate(findings, 1) if each), explanation]
            ).strip()
            answers.append(Answer(_choice(reply, choice_key, query.questions[index].labels), explanation))
    return tuple(answers)


def _of_items(query: JudgeRequest, listed: Any) -> tuple[Answer, ...]:
    numbers = [str(number) for number in range(1, len(query.items) + 1)]
    entries = (
        {str(each.get("item")): each for each in listed if isinstance(each, dict)} if isinstance(listed, list) else {}
    )
    if entries.keys() != {*numbers} or len(listed) != len(numbers):
        raise UnreadableReplyError(f"it does not have one entry for each of the {len(numbers)} items")
    labels = query.questions[0].labels
    return tuple(
        Answer(
            _choice(each, "verdict", labels),
            as_text(each.get("why")).strip(),
            passage=as_text(each.get("passage")).strip(),
        )
        for each in map(entries.__getitem__, numbers)
    )


def _choice(reply: Mapping[str, Any], key: str, labels: list[str]) -> str:
    if (value := reply.get(key)) is None:
        raise UnreadableReplyError(f"it has no {key}")
    choice = str(value).strip().lower().replace(" ", "_").removesuffix(".0")
    if choice not in labels:
        raise UnreadableReplyError(f"{key} is {str(value)[:40]!r}, not one of {', '.join(labels)}")
    return choice


def score_probabilities(tokens: Sequence[Any], choice: str, labels: list[str]) -> dict[str, float] | None:
    """The scale's probabilities at the score's own token, renormalised. None if that token is not listed."""
    before = _BEFORE_SCORE.search(_CLOSES_THOUGHT.split("".join(token["token"] for token in tokens))[-1])
    if before is None:
        return None
    from_the_end = len(before.string) - before.end()
    for token in reversed(tokens):
        from_the_end -= len(token["token"])
        if from_the_end <= 0:
            break
    if token["token"].strip(_AROUND_SCORE) != choice:
        return None
    logprobs = {each["token"]: each["logprob"] for each in (token, *(token.get("top_logprobs") or ()))}
    on_scale = [(text.strip(_AROUND_SCORE), logprob) for text, logprob in logprobs.items()]
    on_scale = [(point, logprob) for point, logprob in on_scale if point in labels and math.isfinite(logprob)]
    highest = max(logprob for _, logprob in on_scale)
    weights: dict[str, float] = {}
    for point, logprob in on_scale:
        weights[point] = weights.get(point, 0.0) + math.exp(logprob - highest)
    total = sum(weights.values())
    return {point: weight / total for point, weight in weights.items()}
