"""The workspace: its definition files, the lock, and what a metric's evidence is worth today."""
