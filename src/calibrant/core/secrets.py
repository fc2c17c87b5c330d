"""Secrets: named in definitions, filled in only on the wire, and removed from whatever comes back."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from html.entities import codepoint2name
from typing import Any
from urllib.parse import parse_qsl, unquote

from calibrant.core.errors import UsageError

PREFIX = "CALIBRANT_SECRET_"
REMOVED = "[secret]"
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_SECRET_VARIABLE = re.compile(
    rf"{PREFIX}\w+|CALIBRANT_TOKEN|AWS_(BEARER_TOKEN_BEDROCK|SESSION_TOKEN|SECRET_ACCESS_KEY)|\w+_(API_KEY|AUTH_TOKEN)"
)
_SHORTEST_SENT = 4
_SHORTEST = 8
"""A shorter value may be an ordinary word or number, so it is removed only from the replies of whoever was sent it."""
_MAY_ESCAPE_LETTERS = re.compile(r"%[0-9a-f]{2}|\\u00|&#")

_CREDENTIAL = re.compile(
    r"(?i)(?!(max|min|stop|eos|bos|pad|next|page)[-_])"
    r"[\w-]*(authorization|(api|access|auth|private|secret|subscription)[-_]?key|token|secret|password)"
)
_PERHAPS_CREDENTIAL = re.compile(r"(?i)([\w-]*[-_])?(key|auth|sig|signature|code|cookie)")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{10}")
_SCHEME = re.compile(r"(?i:bearer|basic) (?![a-z]+$)[\w.+/=~-]{8,}")


class Redactor:
    """Removes secrets from text or JSON data, however they are escaped."""

    def __init__(self, sent: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
        """It knows the environment's secrets, other `keys`, and those that were `sent` to whoever replies."""
        known = [value for value in (*_environment(), *keys) if len(value) >= _SHORTEST]
        known += [value for value in sent if len(value) >= _SHORTEST_SENT]
        forms = {form for value in known for form in _forms(value)}
        self._patterns = [_pattern(form) for form in sorted(forms, key=lambda form: (-len(form), form))]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            for pattern in self._candidates(value):
                value = pattern.sub(REMOVED, value)
        elif isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self(item) for item in value]
        elif type(value) in (int, float) and any(
            each.fullmatch(digits) for digits in _digits(value) for each in self._candidates(digits)
        ):
            return REMOVED
        return value

    def body(self, text: str) -> str:
        """An HTTP body. JSON stays JSON, and is written anew only if it held a secret."""
        if not self._patterns or (self(text) == text and not re.search(r"\d[eE]\+?\d", text)):
            return text
        try:
            parsed = json.loads(text)
            return text if (clean := self(parsed)) == parsed else json.dumps(clean, ensure_ascii=False)
        except (ValueError, RecursionError):
            return str(self(text))

    def _candidates(self, text: str) -> list[re.Pattern[str]]:
        """Searching for a plain run of letters first is many times quicker than the patterns."""
        lowered = text.lower()
        is_escaped = ("%" in text or "\\u" in text or "&#" in text) and _MAY_ESCAPE_LETTERS.search(lowered)
        return [pattern for run, pattern in self._patterns if is_escaped or run in lowered]


def redact(text: str) -> str:
    return str(Redactor()(text))


def _environment() -> Iterator[str]:
    for name in os.environ:
        # A self-hosted server's key is often a plain word, which answers may hold too.
        if _SECRET_VARIABLE.fullmatch(name) and (
            name.startswith(PREFIX) or not re.fullmatch("[A-Za-z]{1,15}", os.environ[name])
        ):
            yield os.environ[name].strip()
        elif name.endswith("_CUSTOM_HEADERS"):
            yield from (line.partition(":")[2].strip() for line in os.environ[name].splitlines())
    yield unquote(_user_info(os.environ.get("CALIBRANT_DATABASE_URL", "")).partition(":")[2])


def _forms(value: str) -> Iterator[str]:
    yield value
    # An echo may drop a word such as "Bearer", or a number's leading zeros.
    if len(token := value.rpartition(" ")[2]) >= _SHORTEST:
        yield token
    if value.isdecimal() and len(number := value.lstrip("0")) >= _SHORTEST_SENT:
        yield number
    if len(value) >= _SHORTEST:
        # In base64, the characters that depend on the secret alone, at each of its three alignments.
        for shift in range(3):
            data = bytes(shift) + value.encode(errors="replace")
            yield base64.b64encode(data).decode()[-(-4 * shift // 3) : 4 * len(data) // 3]


def _digits(number: float) -> set[str]:
    return {str(number), f"{number:.0f}"} if isinstance(number, float) and number.is_integer() else {str(number)}


@lru_cache(maxsize=256)
def _pattern(secret: str) -> tuple[str, re.Pattern[str]]:
    """Its longest run of letters and digits, and a pattern for all its spellings."""
    run = max(re.findall("[a-z0-9]*", secret.lower()), key=len)
    return run, re.compile("".join(map(_spellings, secret)), re.IGNORECASE)


def _spellings(character: str) -> str:
    """As it is; or escaped as in JSON, a URL or HTML, perhaps more than once."""
    point, units = ord(character), character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        f"&#0*{point};|&#x0*{point:x};",
        *([f"&{codepoint2name[point]};"] if point in codepoint2name else []),
        *{" ": [r"\+"], "\n": [r"\\{1,4}n"], "\t": [r"\\{1,4}t"]}.get(character, []),
        re.escape(character) if character.isalnum() else rf"\\{{0,7}}{re.escape(character)}",
    ]
    return f"(?:{'|'.join(forms)})"


def references_in(template: object) -> list[str]:
    """The variables that a JSON value names as `${NAME}`."""
    return _REFERENCE.findall(json.dumps(template))


class Secrets:
    """Those that a JSON template refers to."""

    def __init__(self, template: object, owner: str) -> None:
        self._values: dict[str, str] = {}
        for name in references_in(template):
            if not name.startswith(PREFIX):
                raise UsageError(f"{owner} refers to ${{{name}}}. Only variables that start with {PREFIX} can be used.")
            if not (value := os.environ.get(name, "").strip()):
                raise UsageError(f"{owner} needs the environment variable {name}. Set it, then run again.")
            self._values[name] = value
        self.values = list(self._values.values())
        self.redact = Redactor(self.values)

    def fill(self, template: str, rest: Callable[[str], str], escape: Callable[[str], str] = str) -> str:
        """Put the secrets in. `rest` fills the text between them, so a row's value can never name a secret."""
        pieces = _REFERENCE.split(template)
        return "".join(escape(self._values[piece]) if odd % 2 else rest(piece) for odd, piece in enumerate(pieces))


def literal_key_in(value: object, name: str = "") -> str | None:
    """The name under which a JSON value spells out a key, if it does."""
    if isinstance(value, dict):
        return next(filter(None, (literal_key_in(item, key) for key, item in value.items())), None)
    if isinstance(value, list):
        return next(filter(None, (literal_key_in(item, name) for item in value)), None)
    if not isinstance(value, str) or _is_filled_in(text := value.strip()):
        return None
    is_named_so = _CREDENTIAL.fullmatch(name) and re.search(r"[\w.+/=~-]{6}", text) and text[0] != "<"
    looks_so = (
        _PERHAPS_CREDENTIAL.fullmatch(name)
        and " " not in text
        and len(text) >= (32 if "code" in name else 12)
        and _RANDOM.search(text)
    )
    return name or "a value" if is_named_so or looks_so or _SCHEME.fullmatch(text) or redact(text) != text else None


def literal_key_in_url(url: str) -> str | None:
    if (user_info := _user_info(url)) and not _is_filled_in(user_info.rpartition(":")[2]):
        return "the part before '@'"
    return literal_key_in(dict(parse_qsl(url.partition("?")[2]))) or ("the address" if redact(url) != url else None)


def literal_keys(value: Any, name: str = "") -> Iterator[str]:
    """Each key that a JSON value spells out."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from literal_keys(item, key)
    elif isinstance(value, str) and name in ("url", "base_url"):
        yield from literal_keys(
            {"password": _user_info(value).rpartition(":")[2], **dict(parse_qsl(value.partition("?")[2]))}
        )
    elif literal_key_in(value, name):
        yield str(value).rpartition(" ")[2]


def without_literal_keys(value: Any) -> Any:
    """A JSON value in which each key that was spelled out has become a reference to a variable."""
    text = re.sub(r'(?<="base_url": ")(\w+://)[^"/@]*@', r"\1", json.dumps(value))
    for key in literal_keys(value):
        text = text.replace(json.dumps(key)[1:-1], f"${{{PREFIX}KEY}}")
    return json.loads(text)


def refuse_literal_key(place: str | None, instead: str = f"write ${{{PREFIX}NAME}} in its place") -> None:
    """For validators. The message never holds the key."""
    if place:
        raise ValueError(
            f"{place} holds a key, which would be stored and shown. Keep it in an environment variable, and {instead}"
        )


def _user_info(url: str) -> str:
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[0]


def _is_filled_in(text: str) -> bool:
    return "${" in text or "{{" in text
