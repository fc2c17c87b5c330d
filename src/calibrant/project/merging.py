"""Carrying a form's changes into a file's data, and joining two people's edits."""

from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

Splice = tuple[int, int, list[Any]]
"""The items that take the place of a span of a list."""


def carried_over(written: Any, before: Any, after: Any) -> Any:
    """Change `written` as `before` changed into `after`, where `before` is how a form shows it.

    What the edit left alone keeps its author's spelling, and so do keys that the form does not show.
    """
    if before == after:
        return written
    if all(isinstance(each, dict) for each in (written, before, after)):
        changed = {key: value for key, value in written.items() if key in after or key not in before}
        for key, value in after.items():
            if key not in before or before[key] != value:
                # A point of a scale has several spellings, and two of them must not end up side by side.
                respelled = key == "anchors" and set(written.get(key) or ()) != set(before.get(key, ()))
                changed[key] = value if respelled else carried_over(written.get(key), before.get(key), value)
        return changed
    if all(isinstance(each, list) for each in (written, before, after)) and len(written) == len(before):
        items = list(written)
        for start, end, new in reversed(_splices(before, after)):
            paired = list(map(carried_over, written[start:end], before[start:end], new))
            items[start:end] = paired + new[len(paired) :]
        return items
    return after


def joined(base: Any, theirs: Any, mine: Any, clashes: list[str], place: str = "") -> Any:
    """Both edits of `base`. Where they clash, mine wins and the top-level key is added to `clashes`."""
    if theirs in (base, mine):
        return mine
    if mine == base:
        return theirs
    if all(isinstance(each, dict) for each in (base, theirs, mine)):
        both = {
            key: joined(base.get(key), theirs.get(key), mine.get(key), clashes, place or key) for key in theirs | mine
        }
        return {key: value for key, value in both.items() if value is not None}
    if all(isinstance(each, list) for each in (base, theirs, mine)):
        own = _splices(base, mine)
        splices = sorted([*own, *(each for each in _splices(base, theirs) if each not in own)], key=lambda s: s[:2])
        if all(first[1] <= second[0] for first, second in pairwise(splices)):
            items = list(base)
            for start, end, new in reversed(splices):
                items[start:end] = new
            return items
        if len(base) == len(theirs) == len(mine):
            return [joined(*each, clashes, place) for each in zip(base, theirs, mine, strict=True)]
    if place not in clashes:
        clashes.append(place)
    return mine


def _splices(old: list[Any], new: list[Any]) -> list[Splice]:
    opcodes = SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)], autojunk=False).get_opcodes()
    return [(start, end, new[first:past]) for tag, start, end, first, past in opcodes if tag != "equal"]
