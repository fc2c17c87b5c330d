"""Reports: what they hold, and each format that they are written in."""
