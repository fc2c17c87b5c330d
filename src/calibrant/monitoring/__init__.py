"""Monitors: plans that score live traffic, and say when a calibration no longer holds."""
