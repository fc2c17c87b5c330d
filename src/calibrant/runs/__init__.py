"""Runs: one config, one runner, targets, the verdict and comparisons."""
