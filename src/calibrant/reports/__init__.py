"""Runs and calibrations as files."""
