"""Measuring a metric against people, and pinning what was measured."""
