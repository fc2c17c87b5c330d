"""Monitors: their pages and their API."""
