"""Rows from OpenTelemetry traces: one for each answer that a user saw."""
