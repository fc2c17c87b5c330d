"""`calibrant worker`: scores queued runs and live monitors, on any number of hosts."""
