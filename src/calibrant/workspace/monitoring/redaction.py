"""Removing personal data from an event before it is stored. It finds data by its shape, so not names or addresses."""

import ipaddress
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from calibrant.core.live import OwnPattern

_PATTERN_SECONDS = 2.0


def _is_card(text: str) -> bool:
    digits = [int(each) for each in reversed(text) if each.isdecimal()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in compact[4:] + compact[:4])) % 97 == 1


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return any(each.isdigit() for each in text)


@dataclass(frozen=True)
class _Rule:
    name: str
    pattern: Any
    holds: Callable[[str], bool] | None = None

    def apply(self, text: str) -> str:
        if self.holds is None:
            replaced: str = self.pattern.sub(lambda _: f"[{self.name}]", text, timeout=_PATTERN_SECONDS)
            return replaced
        # Among other digits, a candidate may start early or run on, and pass its checksum by luck. All go.
        pieces, done = [], 0
        for match in self.pattern.finditer(text, overlapped=True, timeout=_PATTERN_SECONDS):
            if found := next(filter(self.holds, self._shortened(match[0])), None):
                if match.start() >= done:
                    pieces += [text[done : match.start()], f"[{self.name}]"]
                done = max(done, match.start() + len(found))
        return "".join([*pieces, text[done:]])

    def _shortened(self, candidate: str) -> list[str]:
        cuts = (candidate[:end] for end in range(len(candidate) - 1, 0, -1) if candidate[end] in " -")
        return [candidate, *filter(self.pattern.fullmatch, cuts)]


# Only ASCII letters bound a number: Chinese and Japanese put no space before one. JSON's \n is no letter.
_BEFORE, _AFTER = r"(?<![0-9]|(?<!\\)[A-Za-z])", r"(?![0-9A-Za-z])"
_PHONES = (
    r"\+\d(?:[ .-]?\(?\d\)?){7,14}",
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"(?<!\d[.,:-])\(?0\d{1,4}\)?(?=(?:[ -]?\d){7})(?:[ -]?\d{2,4}){2,4}",
)
_SHAPES: dict[str, tuple[str, Callable[[str], bool] | None]] = {
    "email": (r"(?<![\w.%+'-])[\w.%+'-]++@[\w-]++(?:\.[\w-]++)+", None),
    "iban": (_BEFORE + r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]){11,30}" + _AFTER, _is_iban),
    "card": (_BEFORE + r"(?<!\d\.)[2-6](?:[ -]?\d){12,18}" + _AFTER, _is_card),
    "ssn": (_BEFORE + r"\d{3}[ -]\d{2}[ -]\d{4}" + _AFTER, None),
    "ip": (
        _BEFORE + r"(?:(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)|(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{1,4})" + _AFTER,
        _is_address,
    ),
    "phone": (f"{_BEFORE}(?:{'|'.join(_PHONES)})(?![0-9])", None),
}


class Redactor:
    def __init__(self, entries: Sequence[str | OwnPattern]) -> None:
        own = [_Rule(each.name, regex.compile(each.pattern)) for each in entries if isinstance(each, OwnPattern)]
        stock = [
            _Rule(name, regex.compile(pattern), holds)
            for name, (pattern, holds) in _SHAPES.items()
            if name in entries or "all" in entries
        ]
        self._rules = [*own, *stock]

    def text(self, text: str) -> str:
        """Raises `TimeoutError` if a pattern is too slow on it."""
        for rule in self._rules:
            text = rule.apply(text)
        return text

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            redacted: dict[str, Any] = {}
            for key, item in value.items():
                name = self.text(key)
                redacted[f"{name} {len(redacted) + 1}" if name in redacted else name] = self.value(item)
            return redacted
        if type(value) is int and (text := self.text(str(value))) != str(value):
            return text
        return value
