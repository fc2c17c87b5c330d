"""What happened: runs, results, replies and labels, in SQLite or PostgreSQL."""
