"""Tables of rows: reading them, checking them, and writing them safely."""
