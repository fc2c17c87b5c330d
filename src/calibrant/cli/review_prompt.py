"""Reviewing rows in the terminal."""

import sys

import typer

from calibrant.cli.terminal import say
from calibrant.core.case import STANDARD_FIELDS
from calibrant.labels.review import Reviewer

_KEYS = "g good, b bad, n note, j next, k back, q quit"


def page_through(reviewer: Reviewer) -> None:
    """Every answer is saved at once."""
    place = reviewer.first_unmarked()
    while place:
        case, earlier = place.case, reviewer.review_of(place.case)
        say()
        say((case.id, "bold"), (f"  {earlier.verdict}  {earlier.note}" if earlier else "", "yellow"))
        for name in filter(case.has, STANDARD_FIELDS):
            say((f"{name}: ", "dim"), case.text(name))
        say((_KEYS, "dim"))
        if (key := _key()) in ("q", ""):
            break
        if key in ("g", "b"):
            reviewer.mark(case, "good" if key == "g" else "bad")
        if key in ("b", "n"):
            say(("What is wrong with it?" if key == "b" else "Your note:", "dim"))
            reviewer.mark(case, note=sys.stdin.readline().strip() or None)
        at = {"k": place.at if place.previous is None else place.previous, **dict.fromkeys("gbj", place.next)}.get(
            key, place.at
        )
        place = None if at is None else reviewer.source.place(at)
    tally = reviewer.tally
    say(f"{tally['good']:,} good and {tally['bad']:,} bad so far. `calibrant discover` groups the notes.")


def _key() -> str:
    """Empty at the end of the input. Without a terminal, each key has a line."""
    return (typer.getchar() if sys.stdin.isatty() else sys.stdin.readline()[:1]).lower()
