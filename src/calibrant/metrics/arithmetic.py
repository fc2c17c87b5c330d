"""The scoring code's part in a contract: what it makes of fixed answers."""

from collections.abc import Iterable

from calibrant.core.hashing import digest


def changes(part: str, first: str, outcomes: Iterable[float]) -> dict[str, str]:
    """Nothing while the outcomes hash to `first`. Never update that: the difference is what gives a new contract."""
    found = digest([round(float(value), 8) for value in outcomes], 6)
    return {} if found == first else {part: found}
