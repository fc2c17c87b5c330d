"""The features by which two windows of traffic are compared."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from calibrant.core.case import Case, as_text

_LETTERS_SEEN = 40
_LONGEST_CATEGORY = 60


def traffic_features(cases: Sequence[Case], tracked: Sequence[str]) -> dict[str, list[Any]]:
    inputs = [case.text("input") for case in cases]
    return {
        "input length": [len(text) for text in inputs],
        "input script": [_script(text) for text in inputs],
        "output length": [len(case.text("actual_output")) for case in cases],
        **{name: [_value(case.fields.get(name)) for case in cases] for name in tracked},
    }


def _script(text: str) -> str:
    """A cheap stand-in for the language. The end of a conversation is its newest turn."""
    letters = [each for each in text[-10 * _LETTERS_SEEN :] if each.isalpha()][-_LETTERS_SEEN:]
    scripts = Counter(unicodedata.name(each, "other").split()[0] for each in letters)
    return scripts.most_common(1)[0][0].lower() if scripts else "none"


def _value(value: Any) -> Any:
    if value is None or (type(value) in (int, float) and abs(value) < 1e300):
        return value
    return as_text(value)[:_LONGEST_CATEGORY]
