"""Turns at a rate-limited service, handed out among all the processes that share a PostgreSQL store."""

from sqlalchemy import text

from calibrant.store.database import Repository

_NOW = "extract(epoch FROM clock_timestamp())::float8"
# The slack lets a process that woke a little late keep the rate. A turn lost in a crash is
# long past by the time the database is back, so the commit need not wait for the disk.
_RESERVE = text(f"""
    INSERT INTO turns (service, free_at) VALUES (:service, {_NOW} + :gap)
    ON CONFLICT (service) DO UPDATE SET free_at = greatest(turns.free_at, {_NOW} - 0.01) + :gap
    RETURNING free_at - :gap - {_NOW}, set_config('synchronous_commit', 'off', true)
""")


class Turns(Repository):
    def reserve(self, service: str, gap: float) -> float:
        """Take the next turn, keep `gap` seconds clear after it, and give the seconds until it comes."""
        with self._db.writing() as connection:
            return max(0.0, float(connection.scalar(_RESERVE, {"service": service, "gap": gap})))
