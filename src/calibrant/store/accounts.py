"""Accounts, their sign-ins and tokens, and counts of password attempts. Secrets arrive here already hashed."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from calibrant.core.accounts import Role, Token, User
from calibrant.core.errors import UsageError
from calibrant.store.database import Repository
from calibrant.store.schema.team import attempts, sign_ins, tokens, users

_USER = (users.c.key, users.c.name, users.c.role, users.c.created_at)
_TOKENS = select(tokens.c.id, tokens.c.name, tokens.c.kind, tokens.c.created_at, tokens.c.expires_at, *_USER).join(
    users
)


class Users(Repository):
    def add(self, user: User, password_hash: str) -> bool:
        """False if the name is taken."""
        adding = self._db.insert(users).values(**asdict(user), password_hash=password_hash).on_conflict_do_nothing()
        with self._db.writing() as connection:
            return connection.scalar(adding.returning(users.c.key)) is not None

    def all(self) -> list[User]:
        return [User(*row) for row in self._db.read(select(*_USER).order_by(users.c.key))]

    def with_password_hash(self, key: str) -> tuple[User, str] | None:
        row = self._db.read(select(users.c.password_hash, *_USER).where(users.c.key == key)).first()
        return (User(*row[1:]), row[0]) if row else None

    def set_role(self, user: User, role: Role) -> None:
        with self._db.writing() as connection:
            if role != "admin":
                _keep_an_admin(connection, user)
            connection.execute(update(users).where(users.c.key == user.key), {"role": role})

    def remove(self, user: User) -> None:
        with self._db.writing() as connection:
            _keep_an_admin(connection, user)
            connection.execute(delete(users).where(users.c.key == user.key))

    def set_password(self, user: User, password_hash: str) -> None:
        """It ends the user's sign-ins."""
        with self._db.writing() as connection:
            connection.execute(update(users).where(users.c.key == user.key), {"password_hash": password_hash})
            connection.execute(delete(sign_ins).where(sign_ins.c.user_key == user.key))

    def sign_in(self, user: User, password_hash: str, stronger_hash: str, secret_hash: str, expires_at: float) -> bool:
        """False if the password has changed since it was checked."""
        unchanged = update(users).where(users.c.key == user.key, users.c.password_hash == password_hash)
        with self._db.writing() as connection:
            if not connection.execute(unchanged.values(password_hash=stronger_hash)).rowcount:
                return False
            connection.execute(delete(sign_ins).where(sign_ins.c.expires_at < time.time()))
            connection.execute(insert(sign_ins), {"hash": secret_hash, "user_key": user.key, "expires_at": expires_at})
        return True

    def signed_in(self, secret_hash: str) -> User | None:
        query = select(*_USER).join(sign_ins).where(sign_ins.c.hash == secret_hash, sign_ins.c.expires_at > time.time())
        row = self._db.read(query).first()
        return User(*row) if row else None

    def sign_out(self, secret_hash: str) -> None:
        self._db.write(delete(sign_ins).where(sign_ins.c.hash == secret_hash))


def _keep_an_admin(connection: Connection, leaving: User) -> None:
    admins = select(users.c.key).where(users.c.role == "admin").order_by(users.c.key).with_for_update()
    if list(connection.scalars(admins)) == [leaving.key]:
        raise UsageError(f"{leaving.name} is the only admin. Make someone else an admin first.")


class Tokens(Repository):
    def add(self, token: Token, secret_hash: str) -> None:
        values = {key: value for key, value in asdict(token).items() if key != "owner"}
        self._db.write(insert(tokens), values | {"hash": secret_hash, "user_key": token.owner.key})

    def all(self) -> list[Token]:
        return [_token(row) for row in self._db.read(_TOKENS.order_by(tokens.c.created_at))]

    def find(self, secret_hash: str) -> Token | None:
        row = self._db.read(_TOKENS.where(tokens.c.hash == secret_hash)).first()
        return _token(row) if row else None

    def remove(self, token: Token) -> None:
        self._db.write(delete(tokens).where(tokens.c.id == token.id))


def _token(row: Sequence[Any]) -> Token:
    token_id, name, kind, created_at, expires_at, *owner = row
    return Token(token_id, name, kind, created_at, expires_at, User(*owner))


class Attempts(Repository):
    """Kept in the store, so that the count holds across servers and their restarts."""

    def count(self, subject: str, window: float) -> tuple[int, float]:
        """Add an attempt. Gives the number in the subject's current window, and the seconds left of it."""
        now = time.time()
        counting = (
            self._db.insert(attempts)
            .values(subject=subject, count=1, until=now + window)
            .on_conflict_do_update(index_elements=[attempts.c.subject], set_={"count": attempts.c.count + 1})
        )
        self._db.write(delete(attempts).where(attempts.c.until <= now))
        with self._db.writing() as connection:
            count, until = connection.execute(counting.returning(attempts.c.count, attempts.c.until)).one()
        return count, until - now

    def take_back(self, subject: str) -> None:
        counted = update(attempts).where(attempts.c.subject == subject, attempts.c.count > 0)
        self._db.write(counted.values(count=attempts.c.count - 1))

    def clear(self, prefix: str) -> None:
        self._db.write(delete(attempts).where(attempts.c.subject.startswith(prefix)))
