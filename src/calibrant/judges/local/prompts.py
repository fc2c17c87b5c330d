"""Laying out an inquiry as a context that is read once, and the short asks that follow it."""

import json
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from string import ascii_uppercase
from typing import Any

from calibrant.core.judging import NOT_APPLICABLE, Inquiry, Option, Question
from calibrant.core.placeholders import fill
from calibrant.judges.base import Request
from calibrant.judges.fencing import fence

YES, NO = "Yes", "No"

_TEXTS = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text(encoding="utf-8"))
_RATING, _CRITERION = _TEXTS["rating"], _TEXTS["criterion"]
_EXPLANATION_TOKENS = 60
_WRITING_TOKENS = 800
# One word, such as an order number, is too little to carry an instruction.
_ONE_WORD = re.compile(r"[A-Za-z0-9#$€£%@.,:/+-]{1,24}")

Ask = dict[str, Any]
"""`text` ends the user's message; the reply begins with `start` and goes on with one of `replies`, if any."""


def for_inquiry(inquiry: Inquiry) -> Request:
    layout = _Layout(inquiry)
    request = {"system": _TEXTS["system"], "context": layout.context()}
    if inquiry.wants == "explanations":
        asks = [layout.explanation(*pair) for pair in zip(inquiry.questions, inquiry.given, strict=True)]
        return request | {"asks": asks, "max_tokens": _EXPLANATION_TOKENS, "until": "sentence"}
    asks = [ask for question in inquiry.questions for ask in layout.asks(question)]
    return request | {"asks": asks, "temperature": inquiry.temperature}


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


def lettered_options(question: Question) -> dict[str, Option]:
    """The choices of a criterion with anchors, best first, by reply. Without anchors there are none."""
    scale = [option for option in reversed(question.options) if option.label != NOT_APPLICABLE]
    if not any(option.anchor for option in scale):
        return {}
    offered = [option for option in scale if option.anchor or option in (scale[0], scale[-1])]
    return {f" {letter}": option for letter, option in zip(ascii_uppercase, offered, strict=False)}


class _Layout:
    def __init__(self, inquiry: Inquiry) -> None:
        self._evidence = inquiry.evidence
        first = inquiry.questions[0]
        self._sole_rating = first if len(inquiry.questions) == 1 and first.kind == "rating" else None
        # Rubrics speak of "the response", and a small model needs the tag to say the same.
        self._tags = {} if "response" in self._evidence else {"actual_output": "response"}

    def context(self) -> str:
        opening = self._rubric(self._sole_rating) if self._sole_rating else _CRITERION["introduction"]
        names = sorted(self._evidence, key=lambda name: (name == "actual_output", name != "input", name))
        return f"{opening}{fence({self._tags.get(name, name): self._evidence[name] for name in names})}\n\n"

    def asks(self, question: Question) -> list[Ask]:
        """The question itself and then, if it has a `when`, whether it applies."""
        if question.kind == "rating":
            text = self._heading(question) + _RATING["ask"].format(**_ends(question))
            return [{"text": text, "start": _RATING["start"], "replies": question.labels}]
        asks = [self._criterion_ask(question)]
        if question.when:
            asks.append(_yes_or_no(_CRITERION["ask_applies"].format(when=self._refer(question.when))))
        return asks

    def explanation(self, question: Question, choice: str) -> Ask:
        if question.kind == "rating":
            text = self._heading(question) + _RATING["explain"].format(choice=choice, **_ends(question))
        elif choice == NOT_APPLICABLE:
            text = _CRITERION["explain_not_applicable"].format(when=self._refer(question.when))
        else:
            text = self._heading(question) + _CRITERION["explain"].format(
                verdict=_CRITERION["verdicts"][choice]
            )
        return {"text": text, "start": _TEXTS["explanation"]["start"]}

    def _criterion_ask(self, question: Question) -> Ask:
        options = lettered_options(question)
        if not options:
            return _yes_or_no(self._heading(question) + _CRITERION["ask"])
        choices = "\n".join(
            _CRITERION["anchored_choice"].format(
                letter=reply.strip(),
                anchor=self._refer(option.anchor) or _CRITERION["verdicts"][option.label],
            )
            for reply, option in options.items()
        )
        text = self._heading(question) + _CRITERION["ask_anchored"].format(choices=choices)
        return {"text": text, "start": _CRITERION["anchored_start"], "replies": list(options)}

    def _heading(self, question: Question) -> str:
        if question.kind == "rating":
            return "" if self._sole_rating else self._rubric(question)
        return f"{_CRITERION['heading'].format(text=self._instruction(question))}\n"

    def _rubric(self, question: Question) -> str:
        scale = _RATING["binary_scale" if len(question.options) == 2 else "scale"].format(**_ends(question))
        anchors = [
            _RATING["anchor"].format(label=option.label, anchor=self._refer(option.anchor))
            for option in question.options
            if option.anchor
        ]
        return str(
            _RATING["rubric"].format(rubric=self._instruction(question), scale="\n".join([scale, *anchors]))
        )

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
        """A small model compares a value better when it is spelled out than when it is pointed to."""
        value = self._evidence.get(name, "")
        if name not in ("input", "actual_output") and _ONE_WORD.fullmatch(value):
            return f'"{value}"'
        return f"<{self._tags.get(name, name)}>"


def _yes_or_no(text: str) -> Ask:
    return {"text": text, "start": "", "replies": [YES, NO]}


def _ends(question: Question) -> dict[str, str]:
    return {"lowest": question.labels[0], "highest": question.labels[-1]}
