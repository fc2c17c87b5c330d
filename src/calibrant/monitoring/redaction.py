"""Removing personal data from an event before it is stored. It finds data by its shape, so not names or addresses."""

import ipaddress
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import regex

from calibrant.core.patterns import within_cpu_seconds
from calibrant.project.live import OwnPattern

_PATTERN_SECONDS = 2.0
_SHORTEST_CHECKED = 13


_SPACES = " \u00a0\u2007\u2009\u202f"
_DASHES = "\u2010\u2011\u2012\u2013\u2212-"
_UNSEPARATED = str.maketrans("", "", f".{_SPACES}{_DASHES}")
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


def _is_card(text: str) -> bool:
    compact = text.translate(_UNSEPARATED)
    digits = (compact if compact.isascii() else str(int(compact))).encode()
    return (sum(digits[::-2]) + sum(digits[-2::-2].translate(_DOUBLED)) - len(digits) * ord("0")) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.translate(_UNSEPARATED)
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
    is_own: bool = False
    """Only a user's pattern needs a time limit: ours take time in proportion to the text."""

    def apply(self, text: str) -> str:
        if self.holds is None:
            replace: Callable[..., str] = partial(self.pattern.sub, lambda _: f"[{self.name}]", text)
            return (
                within_cpu_seconds(_PATTERN_SECONDS, lambda left: replace(timeout=left())) if self.is_own else replace()
            )
        # Among other digits, a candidate may start early or run on, and pass its checksum by luck. All go.
        pieces, done = [], 0
        for match in self.pattern.finditer(text, overlapped=True):
            if found := next(filter(self.holds, self._shortened(match[0])), None):
                if match.start() >= done:
                    pieces += [text[done : match.start()], f"[{self.name}]"]
                done = max(done, match.start() + len(found))
        return "".join([*pieces, text[done:]])

    def _shortened(self, candidate: str) -> Iterator[str]:
        yield candidate
        for end in range(len(candidate) - 1, _SHORTEST_CHECKED - 1, -1):
            if ord(candidate[end]) in _UNSEPARATED and self.pattern.fullmatch(candidate[:end]):
                yield candidate[:end]


# Only ASCII letters bound a number: Chinese and Japanese put no space before one. JSON's \n is no letter.
_BEFORE, _AFTER = r"(?<![0-9]|(?<!\\)[A-Za-z])", r"(?![0-9A-Za-z])"
_GAP, _GAP_OR_DOT = f"[{_SPACES}{_DASHES}]", f"[.{_SPACES}{_DASHES}]"
_PHONES = (
    rf"\+\d(?:{_GAP_OR_DOT}?\(?\d\)?){{7,14}}",
    rf"(?:1{_GAP_OR_DOT})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP_OR_DOT})\d{{3}}{_GAP_OR_DOT}\d{{4}}",
    rf"(?<!\d[.,:-])\(?0\d{{1,4}}\)?(?=(?:{_GAP}?\d){{7}})(?:{_GAP}?\d{{2,4}}){{2,4}}",
)
# Full stops count only between a card's usual groups, or any long decimal might pass for one.
_CARDS = (r"[2-6]\d{3}(?:\.\d{3,6}){2,4}(?<=[\d.]{15})", rf"[2-6](?:{_GAP}?\d){{12,18}}")
_SHAPES: dict[str, tuple[str, Callable[[str], bool] | None]] = {
    "email": (r"(?<![\w.%+'-])[\w.%+'-]++@[\w-]++(?:\.[\w-]++)+", None),
    "iban": (_BEFORE + rf"[A-Z]{{2}}[0-9]{{2}}(?:{_GAP}?[A-Z0-9]){{11,30}}" + _AFTER, _is_iban),
    "card": (_BEFORE + rf"(?<!\d\.)(?:{'|'.join(_CARDS)})" + _AFTER, _is_card),
    "ssn": (_BEFORE + rf"\d{{3}}{_GAP_OR_DOT}\d{{2}}{_GAP_OR_DOT}\d{{4}}" + _AFTER, None),
    "ip": (
        _BEFORE + r"(?:(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)|(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{1,4})" + _AFTER,
        _is_address,
    ),
    "phone": (f"{_BEFORE}(?:{'|'.join(_PHONES)})(?![0-9])", None),
}


class PersonalDataRedactor:
    def __init__(self, entries: Sequence[str | OwnPattern]) -> None:
        own = [
            _Rule(each.name, regex.compile(each.pattern), is_own=True)
            for each in entries
            if isinstance(each, OwnPattern)
        ]
        stock = [
            _Rule(name, regex.compile(pattern), holds)
            for name, (pattern, holds) in _SHAPES.items()
            if name in entries or "all" in entries
        ]
        self._rules = [*own, *stock]

    def text(self, text: str) -> str:
        """Raises `TimeoutError` if a user's pattern is too slow on it."""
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
