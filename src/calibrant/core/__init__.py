"""Frozen types, errors and hashing. Nothing here does I/O."""
