"""Laying out a query as a context that is read once, and the short asks that follow it."""

import json
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from string import ascii_uppercase
from typing import Any

from calibrant.core.case import STANDARD_FIELDS
from calibrant.core.judging import NO_CLAIM, NOT_APPLICABLE, JudgeRequest, Option, Question
from calibrant.core.placeholders import fill
from calibrant.models.base import Request
from calibrant.models.fencing import fence
from calibrant.models.guidance import guidance_text

YES, NO = "Yes", "No"

_TEXTS = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text(encoding="utf-8"))
_RATING, _BINARY, _CRITERION = _TEXTS["rating"], _TEXTS["binary"], _TEXTS["criterion"]
_PREFERENCE, _CLAIM = _TEXTS["preference"], _TEXTS["claim"]
_EXPLANATION_TOKENS = 60
_WRITING_TOKENS = 800
_POOLED_TOKENS = 20
# Too short to matter for speed, and unable to close its tag.
_SHORT_VALUE = re.compile(r"[^<\n]{1,80}")

Ask = dict[str, Any]
"""`text` ends the user's message; the reply begins with `start` and goes on with one of `replies`, if any."""


def for_query(query: JudgeRequest) -> Request:
    layout = _Layout(query)
    request = {"system": _TEXTS["system"], "context": layout.context()}
    if query.items:
        return request | {
            "asks": [ask for item in query.items for ask in layout.about(item, query.questions[0])],
            "temperature": 0.0,
        }
    if query.wants == "explanations":
        asks = [layout.explanation(*pair) for pair in zip(query.questions, query.given, strict=True)]
        return request | {"asks": asks, "max_tokens": _EXPLANATION_TOKENS, "until": "sentence"}
    if query.wants == "states":
        asks = [layout.asks(question)[0] for question in query.questions]
        return request | {"asks": asks, "depth": query.depth, "last_tokens": _POOLED_TOKENS}
    asks = [ask for question in query.questions for ask in layout.asks(question)]
    return request | {"asks": asks, "temperature": query.temperature}


def for_writing(instruction: str, brief: str, schema: Mapping[str, Any]) -> Request:
    text = _TEXTS["writing"]["ask"].format(
        instruction=instruction, brief=fence({"brief": brief}), schema=json.dumps(schema, ensure_ascii=False)
    )
    # Starting on the schema's first key keeps a small model from echoing the schema.
    start = "{" + "".join(f"{json.dumps(key)}:" for key in list(schema.get("properties", ()))[:1])
    return {
        "system": _TEXTS["writing"]["system"],
        "context": "",
        "asks": [{"text": text, "start": start}],
        "max_tokens": _WRITING_TOKENS,
        "until": "json",
    }


def rating_replies(question: Question) -> list[str]:
    """What the model says for each point of a rating, in order."""
    return [NO, YES] if _is_binary(question) else question.labels


def lettered_options(question: Question) -> dict[str, Option]:
    """The degrees of "yes" that a criterion's anchors tell apart, best first, by reply. Often none."""
    degrees = _degrees(question)
    letters = (f" {letter}" for letter in ascii_uppercase)
    return dict(zip(letters, degrees, strict=False)) if question.kind == "criterion" and len(degrees) > 1 else {}


def _degrees(question: Question) -> list[Option]:
    best, *lower = (option for option in reversed(question.options[1:]) if option.label != NOT_APPLICABLE)
    return [best, *(option for option in lower if option.anchor)]


class _Layout:
    def __init__(self, query: JudgeRequest) -> None:
        # A column is here because a question names it. Shown beside the response, a short value such
        # as an order number is taken for part of the response, so it goes where it is named instead.
        self._inline = {
            name: value
            for name, value in query.evidence.items()
            if name not in (*STANDARD_FIELDS, "output_1", "output_2") and _SHORT_VALUE.fullmatch(value)
        }
        self._evidence = {name: value for name, value in query.evidence.items() if name not in self._inline}
        self._guidance = query.guidance
        first = query.questions[0]
        self._sole_rating = first if len(query.questions) == 1 and first.kind == "rating" else None
        self._preference = first if first.kind == "preference" else None
        self._is_about_items = bool(query.items)
        # Rubrics speak of "the response", and a small model needs the tag to say the same.
        self._tags = {} if "response" in query.evidence else {"actual_output": "response"}

    def context(self) -> str:
        opening = self._rubric(self._sole_rating) if self._sole_rating else _CRITERION["introduction"]
        if self._is_about_items:
            opening = ""
        elif self._preference:
            opening = _PREFERENCE["rubric"].format(rubric=self._instruction(self._preference))
        names = sorted(self._evidence, key=lambda name: (name == "actual_output", name != "input", name))
        fenced = fence({self._tags.get(name, name): self._evidence[name] for name in names})
        remark = "" if self._evidence.get("actual_output", "unseen").strip() else _TEXTS["empty_response"]
        if self._guidance:
            opening += guidance_text(self._guidance) + _TEXTS["after_guidance"]
        return f"{opening}{fenced}\n\n{remark}"

    def asks(self, question: Question) -> list[Ask]:
        """A criterion takes up to three: whether it is met, to which anchored degree, and if it applies."""
        if self._preference:
            return [{"text": _PREFERENCE["ask"], "start": _PREFERENCE["start"], "replies": question.labels}]
        if _is_binary(question):
            return [_yes_or_no(self._heading(question) + _BINARY["ask"])]
        if question.kind == "rating":
            text = self._heading(question) + _RATING["ask"].format(**_ends(question))
            return [{"text": text, "start": _RATING["start"], "replies": question.labels}]
        asks = [_yes_or_no(self._heading(question) + self._meanings(question) + _CRITERION["ask"])]
        if options := lettered_options(question):
            asks.append(self._degree_ask(question, options))
        if question.when:
            asks.append(_yes_or_no(_CRITERION["ask_applies"].format(when=self._refer(question.when))))
        return asks

    def about(self, item: str, question: Question) -> list[Ask]:
        """Whether the item meets the criterion and, where it need not, whether it claims anything."""
        shown = f"{fence({'text': item})}\n"
        asks = [
            _CLAIM["ask"].format(criterion=self._instruction(question)),
            *[_CLAIM["ask_claims"]] * (NO_CLAIM in question.labels),
        ]
        return [_yes_or_no(shown + each) for each in asks]

    def explanation(self, question: Question, choice: str) -> Ask:
        if self._preference:
            text = _PREFERENCE["explain"].format(choice=choice)
        elif _is_binary(question):
            text = self._heading(question) + _BINARY["explain"][YES if choice == question.labels[1] else NO]
        elif question.kind == "rating":
            text = self._heading(question) + _RATING["explain"].format(choice=choice, **_ends(question))
        elif choice == NOT_APPLICABLE:
            text = _CRITERION["explain_not_applicable"].format(when=self._refer(question.when))
        else:
            text = self._heading(question) + _CRITERION["explain"].format(verdict=_CRITERION["verdicts"][choice])
        return {"text": text, "start": _TEXTS["explanation"]["start"]}

    def _meanings(self, question: Question) -> str:
        """What the anchors make of Yes and No. Offered `none` as one letter of several, models avoid it."""
        sides = {"meaning_of_yes": _degrees(question), "meaning_of_no": [question.options[0]]}
        return "".join(
            _CRITERION[side].format(anchors=_CRITERION["anchor_separator"].join(map(self._meaning, options)))
            for side, options in sides.items()
            if any(option.anchor for option in options)
        )

    def _meaning(self, option: Option) -> str:
        return self._refer(option.anchor) or str(_CRITERION["verdicts"][option.label])

    def _degree_ask(self, question: Question, options: Mapping[str, Option]) -> Ask:
        choices = "\n".join(
            _CRITERION["anchored_choice"].format(letter=reply.strip(), anchor=self._meaning(option))
            for reply, option in options.items()
        )
        text = self._heading(question) + _CRITERION["ask_anchored"].format(choices=choices)
        return {"text": text, "start": _CRITERION["anchored_start"], "replies": list(options)}

    def _heading(self, question: Question) -> str:
        if question.kind == "rating":
            return "" if self._sole_rating else self._rubric(question)
        return f"{_CRITERION['heading'].format(text=self._instruction(question))}\n"

    def _rubric(self, question: Question) -> str:
        scale = (
            []
            if _is_binary(question)
            else [_RATING["degree" if question.is_degree else "scale"].format(**_ends(question))]
        )
        scale += [
            _RATING["anchor"].format(label=reply, anchor=self._refer(option.anchor))
            for reply, option in zip(rating_replies(question), question.options, strict=True)
            if option.anchor
        ]
        rubric = "\n\n".join(filter(None, (self._instruction(question), "\n".join(scale))))
        return str(_RATING["rubric"].format(rubric=rubric))

    def _instruction(self, question: Question) -> str:
        examples = [
            _TEXTS["examples"][kind].format(text=text)
            for kind, texts in (("passing", question.pass_examples), ("failing", question.fail_examples))
            for text in texts
        ]
        return self._refer("\n".join([question.instruction, *examples]))

    def _refer(self, text: str) -> str:
        return fill(text, self._mention)

    def _mention(self, name: str) -> str:
        if name in self._inline:
            return f"<{name}>{self._inline[name]}</{name}>"
        return f"<{self._tags.get(name, name)}>"


def _is_binary(question: Question) -> bool:
    return question.kind == "rating" and len(question.options) == 2


def _yes_or_no(text: str) -> Ask:
    return {"text": text, "start": "", "replies": [YES, NO]}


def _ends(question: Question) -> dict[str, str]:
    return {"lowest": question.labels[0], "highest": question.labels[-1]}
