"""A case: one row to be judged."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibrant.core.hashing import digest
from calibrant.core.media import named

REQUIRED_FIELDS = ("input", "actual_output")
STANDARD_FIELDS = (*REQUIRED_FIELDS, "expected_output", "retrieval_context", "tools_called")
BASELINE = "baseline_output"
"""What a pairwise metric compares the output with."""
BASELINE_RUN = "baseline_run"
"""The run that `baseline_output` came from, if any."""
JUDGED_TEXTS = (*STANDARD_FIELDS, BASELINE)
VARIANTS = "(variants)"
"""In an experiment's row: the fields that each variant gave, by its name."""
LATENCY = "latency"
"""The field that holds the seconds which the application took."""


@dataclass(frozen=True, slots=True, init=False)
class Case:
    """A row's id and its fields, each a JSON value: `Case(input="Hi", actual_output="Hello")`."""

    id: str
    fields: Mapping[str, Any]

    def __init__(self, id: str = "", fields: Mapping[str, Any] | None = None, **named: Any) -> None:  # noqa: A002
        object.__setattr__(self, "id", id)
        object.__setattr__(self, "fields", {**(fields or {}), **named} if named or fields is None else fields)

    def has(self, name: str) -> bool:
        """Whether the field holds a value. An empty output counts, and is judged like any other. A null does not."""
        value = self.value(name)
        if name in REQUIRED_FIELDS or name == BASELINE:
            return value is not None
        # That no tool was called, or expected, is a fact to judge. An empty reference or context is a gap.
        return not is_blank(value) or (value == [] and name not in ("expected_output", "retrieval_context"))

    @property
    def group(self) -> str:
        """What the row has in common with others, such as their question. Empty if it stands alone."""
        return self.text("group").strip() if "group" in self.fields else ""

    @property
    def mark(self) -> str:
        """A short hash of the input and the output, by which a row is known again under another id."""
        names = (*REQUIRED_FIELDS, BASELINE) if BASELINE in self.fields else REQUIRED_FIELDS
        return digest([self.text(name).split() for name in names], 8)

    def of_variant(self, name: str) -> "Case":
        """An experiment's row as that variant's metrics saw it. Without a name, as the first's did."""
        if VARIANTS not in self.fields:
            return self
        shared = dict(self.fields)
        given = shared.pop(VARIANTS)
        return Case(self.id, shared | given.get(name or next(iter(given)), {}))

    def amount(self, name: str) -> float | None:
        """The field as a number that cannot be negative, such as a latency, if it is one."""
        if (value := self.fields.get(name)) is None or isinstance(value, bool):
            return None
        try:
            return float(value) if 0 <= float(value) < 1e12 else None
        except (TypeError, ValueError, OverflowError):
            return None

    def value(self, name: str) -> Any:
        return self.id if name == "id" else self.fields.get(name)

    def text(self, name: str) -> str:
        """The field as a judge or a check reads it."""
        return as_text(self.value(name))


def is_blank(value: object) -> bool:
    if isinstance(value, list):
        return all(map(is_blank, value))
    return not value.strip() if isinstance(value, str) else value is None or value == {}


def as_text(value: object) -> str:
    """Render a JSON value for reading: a conversation as a transcript, passages one after another, images by name."""
    if isinstance(value, str) and not value.startswith("data:"):
        return well_formed(value)
    plain = named(value)
    if (
        isinstance(plain, list)
        and plain != value
        and not any(isinstance(each, dict) and "role" in each for each in plain)
    ):
        plain = [each.get("text", each) if isinstance(each, dict) else each for each in plain]
    return spelled_out(plain)


def spelled_out(value: object) -> str:
    """`as_text`, with an image's bytes too."""
    if isinstance(value, str):
        return well_formed(value)
    if value is None:
        return ""
    if isinstance(value, list) and value:
        if all(isinstance(item, str) for item in value):
            return well_formed("\n\n".join(value))
        if all(isinstance(item, dict) and "role" in item for item in value):
            return "\n\n".join(map(_turn, value))
    return well_formed(json.dumps(value, ensure_ascii=False))


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no tokenizer, regex engine or terminal accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _turn(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        content = [spelled_out(part.get("text", part) if isinstance(part, dict) else part) for part in content]
    rest = {key: value for key, value in message.items() if key not in ("role", "content") and value}
    said = "\n".join(filter(None, (spelled_out(content or None), spelled_out(rest or None))))
    # Indenting continuation lines keeps a message from posing as another speaker's turn.
    return f"{spelled_out(message['role'])}: " + said.replace("\n", "\n  ")


_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: object) -> str:
    """Users' text without the characters that would steer a terminal or break XML."""
    return _CONTROLS.sub("\ufffd", well_formed(str(text)).replace("\r\n", "\n"))
