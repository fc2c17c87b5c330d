"""`{{name}}` placeholders in rubrics, checks and connector templates."""

import re
from collections.abc import Callable, Iterator

# A name holds no quote or brace, so JSON written inside a rubric is left alone.
_PLACEHOLDER = re.compile(r'\{\{([^{}"\n]{1,200})\}\}')


def names_in(value: object) -> tuple[str, ...]:
    """The names that any string inside a JSON value mentions, each once, in order."""
    found = (match[1].strip() for text in _strings(value) for match in _PLACEHOLDER.finditer(text))
    return tuple(dict.fromkeys(found))


def sole_name(text: str) -> str | None:
    """The name when the text is one placeholder and nothing else, so the value can keep its type."""
    match = _PLACEHOLDER.fullmatch(text.strip())
    return match[1].strip() if match else None


def fill(text: str, value_of: Callable[[str], str]) -> str:
    """Replace each placeholder in one pass: a value is never expanded again."""
    return _PLACEHOLDER.sub(lambda match: value_of(match[1].strip()), text)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _strings(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
