"""A query as a chat prompt with a reply schema. The rubric comes first, so that prefix caches hit."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from string import Template
from typing import Any

from calibrant.core import placeholders
from calibrant.core.judging import NOT_APPLICABLE, Guidance, JudgeRequest, Question, object_schema
from calibrant.core.media import Media
from calibrant.models.fencing import fence
from calibrant.models.guidance import guidance_text

_TOKENS_PER_REPLY = 300
_TOKENS_PER_QUESTION = 150


@dataclass(frozen=True, slots=True)
class ChatPrompt:
    system: str
    user: str
    schema: Mapping[str, Any]
    answer_tokens: int
    """Room for the answer itself, without any thinking."""
    temperature: float = 0.0
    logprobs: bool = False
    images: tuple[Media, ...] = ()

    def user_parts(self, text: Callable[[str], Any], image: Callable[[Media], Any]) -> Any:
        """The user's message: plain text, or parts in which each image follows the name that the text has for it."""
        parts = [part for each in self.images for part in (text(each.name), image(each))]
        return [*parts, text(self.user)] if parts else self.user


def reply_keys(questions: tuple[Question, ...]) -> list[tuple[str, str]]:
    """For each question, the reply's key for its choice and for its explanation."""
    if questions[0].kind == "rating":
        return [("score", "explanation")]
    if questions[0].kind == "preference":
        return [("winner", "explanation")]
    return [(f"verdict_{number}", f"explanation_{number}") for number in range(1, len(questions) + 1)]


def render(query: JudgeRequest) -> ChatPrompt:
    if query.items:
        return _about_items(query)
    system, schema = _rubric(query.questions, query.wants, query.guidance)
    user = fence(query.evidence)
    if query.given:
        keys = [choice_key for choice_key, _ in reply_keys(query.questions)]
        user += f"\nAlready decided: {json.dumps(dict(zip(keys, query.given, strict=True)))}. Explain why."
    answer_tokens = _TOKENS_PER_REPLY + _TOKENS_PER_QUESTION * sum(1 + each.steps for each in query.questions)
    return ChatPrompt(
        system, user, schema, answer_tokens, query.temperature, query.wants == "probabilities", query.media
    )


def _about_items(query: JudgeRequest) -> ChatPrompt:
    [question] = query.questions
    text, verdict = {"type": "string"}, {"type": "string", "enum": question.labels}
    entry = object_schema(item={"type": "integer"}, passage=text, verdict=verdict, why=text)
    shape = (
        f'"item": its number, "passage": text, "verdict": {"|".join(question.labels)}, "why": a few words if it fails'
    )
    system = _template("claim").substitute(questions=_describe(question), reply='{"items": [{' + shape + "}]}")
    user = fence({**query.evidence, **{f"item_{number}": each for number, each in enumerate(query.items, 1)}})
    tokens = _TOKENS_PER_REPLY + _TOKENS_PER_QUESTION * len(query.items)
    return ChatPrompt(system, user, object_schema(items={"type": "array", "items": entry}), tokens, images=query.media)


@lru_cache(maxsize=1024)
def _rubric(questions: tuple[Question, ...], wants: str, guidance: Guidance | None) -> tuple[str, dict[str, Any]]:
    properties: dict[str, Any] = {}
    shapes: list[str] = []
    for question, (choice_key, explanation_key) in zip(questions, reply_keys(questions), strict=True):
        choice = (choice_key, *_choice_form(question))
        explanation = (explanation_key, {"type": "string"}, "one short sentence")
        # An explanation written first informs the choice, but would skew the score's token probabilities.
        order = {"answers": [explanation, choice], "probabilities": [choice, explanation], "choices": [choice]}
        steps = range(1, question.steps + 1) if wants in order else ()
        findings = [
            (f"finding_{step}", {"type": "string"}, f"what step {step} finds, in a few words") for step in steps
        ]
        for key, schema, shape in (*findings, *order.get(wants, [explanation])):
            properties[key] = schema
            shapes.append(f'"{key}": {shape}')
    if questions[0].kind != "criterion":
        template, described = str(questions[0].kind), _describe(questions[0])
    else:
        template = "criteria"
        described = "\n\n".join(f"Criterion {n}: {_describe(each)}" for n, each in enumerate(questions, 1))
    if guidance:
        described += f"\n\n{guidance_text(guidance).rstrip()}"
    system = _template(template).substitute(questions=described, reply="{" + ", ".join(shapes) + "}")
    return system, object_schema(**properties)


def _choice_form(question: Question) -> tuple[dict[str, Any], str]:
    labels = question.labels
    if question.kind == "criterion":
        return {"type": "string", "enum": labels}, "|".join(labels)
    schema = {"type": "integer", "enum": [int(label) for label in labels]}
    if question.kind == "preference":
        return schema, "1 or 2, the number of the better output"
    if len(labels) == 2:
        return schema, f"{labels[1]} if the output meets the rubric, else {labels[0]}"
    if question.options[0].anchor and question.options[-1].anchor:
        return schema, f"integer from {labels[0]} to {labels[-1]}"
    low, high = ("not at all", "extremely") if question.is_degree else ("worst", "best")
    return schema, f"integer from {labels[0]} ({low}) to {labels[-1]} ({high})"


def _describe(question: Question) -> str:
    lines = [question.instruction.strip()]
    if question.when:
        lines.append(f"This applies only when {question.when.rstrip('.')}. Otherwise answer {NOT_APPLICABLE}.")
    lines += [f"{option.label} = {option.anchor}" for option in question.options if option.anchor]
    lines += [f"Example that passes: {text}" for text in question.pass_examples]
    lines += [f"Example that fails: {text}" for text in question.fail_examples]
    return placeholders.fill("\n".join(lines), lambda name: f"[the text in <{name}>]")


@cache
def _template(name: str) -> Template:
    return Template((files(__package__) / "prompts" / f"{name}.txt").read_text("utf-8").strip())
