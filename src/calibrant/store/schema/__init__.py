"""The store's tables. A change to one needs a migration; a test compares the two."""

from calibrant.store.schema import labels, monitors, runs, team
from calibrant.store.schema.base import metadata

__all__ = ["REVISION", "labels", "metadata", "monitors", "runs", "team"]

REVISION = "0003"
