"""Deterministic checks: their definitions, and what they find."""
