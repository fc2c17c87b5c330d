"""Time in whole UTC days."""

DAY = 86_400


def day_of(moment: float) -> int:
    """UTC days since the epoch."""
    return int(moment // DAY)
