"""Definitions, datasets, labels and reports on disk."""
