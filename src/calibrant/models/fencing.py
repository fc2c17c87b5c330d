"""Setting a row's text apart, so that it cannot pose as instructions."""

from collections.abc import Mapping

from calibrant.core.hashing import digest


def fence(evidence: Mapping[str, str]) -> str:
    """Each value, unaltered, between tags that no value can close."""
    # Text that holds a closing tag gets tags marked with its own hash, which it cannot contain.
    mark = f" {digest(dict(evidence), 12)}" if any("</" in text for text in evidence.values()) else ""
    return "\n".join(f"<{name}{mark}>\n{text}\n</{name}{mark}>" for name, text in evidence.items())
