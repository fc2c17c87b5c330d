"""Metrics: a file for each kind, and the one scoring path."""
