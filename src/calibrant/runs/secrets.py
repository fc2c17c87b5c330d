"""`${CALIBRANT_SECRET_NAME}` references: filled in only on the wire, and removed from whatever comes back."""

import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

from calibrant.core.errors import UsageError

PREFIX = "CALIBRANT_SECRET_"
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_SHORTEST_REDACTED = 4


class Secrets:
    def __init__(self, template: object, owner: str) -> None:
        """Read the secrets that a JSON `template` refers to."""
        self._values: dict[str, str] = {}
        for name in _REFERENCE.findall(json.dumps(template)):
            if not name.startswith(PREFIX):
                raise UsageError(f"{owner} refers to ${{{name}}}. Only variables that start with {PREFIX} can be used.")
            if not (value := os.environ.get(name, "").strip()):
                raise UsageError(f"{owner} needs the environment variable {name}. Set it, then run again.")
            self._values[name] = value
        spellings = {
            spelling
            for value in self._values.values()
            if len(value) >= _SHORTEST_REDACTED
            for spelling in (value, quote(value), quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1])
        }
        self._spellings = sorted(spellings, key=len, reverse=True)

    def fill(self, template: str, rest: Callable[[str], str], escape: Callable[[str], str] = str) -> str:
        """Put the secrets in. `rest` fills the text between them, so a row's value can never name a secret."""
        pieces = _REFERENCE.split(template)
        return "".join(escape(self._values[piece]) if odd % 2 else rest(piece) for odd, piece in enumerate(pieces))

    def redact(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, "[secret]")
        return value
