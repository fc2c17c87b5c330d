"""Content hashes: versions are computed, never bumped by hand."""

import hashlib
import json

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: object, length: int = 16) -> str:
    """A hex hash of any JSON value, the same on every machine and for every key order."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:length]
