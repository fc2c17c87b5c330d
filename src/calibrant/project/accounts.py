"""Accounts, signing in, and API tokens."""

import hashlib
import ipaddress
import math
import secrets
import time
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from calibrant.core.accounts import Role, Token, TokenKind, User
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.labels import ADJUDICATED
from calibrant.project.workspace import Workspace
from calibrant.store.accounts import Attempts, Tokens, Users

SIGN_IN_SECONDS = 14 * 86_400
SHORTEST_PASSWORD = 12
_LONGEST_PASSWORD = 1024
_LONGEST_NAME = 64
_ATTEMPT_SECONDS = 15 * 60
# One address runs out long before the account does, so it cannot lock the account's owner out.
_TRIES_AT_AN_ACCOUNT_FROM_AN_ADDRESS = 5
_TRIES_FROM_AN_ADDRESS = 30
_TRIES_AT_AN_ACCOUNT = 25

_hasher = PasswordHasher()


class WrongPasswordError(UsageError):
    def __init__(self) -> None:
        super().__init__("The name or the password is wrong.")


class ThrottledError(UsageError):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        super().__init__(f"Too many wrong passwords. Try again in {math.ceil(seconds / 60)} min.")


class Accounts:
    def __init__(self, workspace: Workspace) -> None:
        database = workspace.store.database
        self._users = Users(database)
        self._tokens = Tokens(database)
        self._attempts = Attempts(database)

    def users(self) -> list[User]:
        return self._users.all()

    def user(self, name: str) -> User:
        if found := self._users.with_password_hash(_key(name)):
            return found[0]
        raise UsageError(f"There is no account '{name}'. {did_you_mean(name, [each.name for each in self.users()])}")

    def add(self, name: str, role: Role, password: str) -> User:
        name = _checked_name(name)
        if _key(name) == ADJUDICATED:
            raise UsageError(f"'{ADJUDICATED}' marks the label that settles a disagreement. Choose another name.")
        user = User(_key(name), name, role, time.time())
        if not self._users.add(user, _new_hash(password, user)):
            raise UsageError(f"There is already an account '{name}'. Choose another name.")
        return user

    def set_role(self, name: str, role: Role) -> None:
        self._users.set_role(self.user(name), role)

    def set_password(self, name: str, password: str) -> None:
        """It signs the user out everywhere, and lifts the throttle on the account."""
        user = self.user(name)
        self._users.set_password(user, _new_hash(password, user))
        self._attempts.clear(_fingerprint(user.key))

    def change_password(self, name: str, current: str, new: str, address: str) -> None:
        self._verify(name, current, address)
        self.set_password(name, new)

    def remove(self, name: str) -> None:
        """With its sign-ins and tokens. Its labels stay."""
        self._users.remove(self.user(name))

    def sign_in(self, name: str, password: str, address: str) -> str:
        """Gives the secret that the browser keeps."""
        user, stored = self._verify(name, password, address)
        stronger = _hasher.hash(_encoded(password)) if _hasher.check_needs_rehash(stored) else stored
        secret = secrets.token_urlsafe(32)
        if not self._users.sign_in(user, stored, stronger, _fingerprint(secret), time.time() + SIGN_IN_SECONDS):
            raise WrongPasswordError
        return secret

    def signed_in(self, secret: str) -> User | None:
        return self._users.signed_in(_fingerprint(secret))

    def sign_out(self, secret: str) -> None:
        self._users.sign_out(_fingerprint(secret))

    def tokens(self, owner: str | None = None) -> list[Token]:
        return [token for token in self._tokens.all() if owner is None or token.owner.key == _key(owner)]

    def create_token(self, owner: str, name: str, kind: TokenKind, days: float | None = None) -> str:
        """Gives the token itself, which cannot be shown again."""
        user, now = self.user(owner), time.time()
        if kind == "ingest" and user.role == "annotator":
            raise UsageError("An annotator may not send events. An editor or an admin can make an ingest token.")
        token = Token(secrets.token_hex(4), _checked_name(name), kind, now, now + days * 86_400 if days else None, user)
        secret = f"calibrant_{kind}_{secrets.token_urlsafe(32)}"
        self._tokens.add(token, _fingerprint(secret))
        return secret

    def valid_token(self, secret: str) -> Token | None:
        token = self._tokens.find(_fingerprint(secret))
        return token if token and (token.expires_at or math.inf) > time.time() else None

    def revoke_token(self, token_id: str, owner: str | None = None) -> None:
        """With `owner`, only one of theirs."""
        token = next((each for each in self.tokens(owner) if each.id == token_id), None)
        if token is None:
            raise UsageError(f"There is no token '{token_id}'. It may have been revoked already.")
        self._tokens.remove(token)

    def _verify(self, name: str, password: str, address: str) -> tuple[User, str]:
        account, origin = _fingerprint(_key(name)), _fingerprint(_network(address))
        pair, from_origin, at_account = f"{account} from {origin}", f"from {origin}", f"{account} from anywhere"
        limits = {
            from_origin: _TRIES_FROM_AN_ADDRESS,
            pair: _TRIES_AT_AN_ACCOUNT_FROM_AN_ADDRESS,
            at_account: _TRIES_AT_AN_ACCOUNT,
        }
        # Counting comes first, so that guesses sent at the same moment cannot all slip through.
        for subject, limit in limits.items():
            count, seconds_left = self._attempts.count(subject, _ATTEMPT_SECONDS)
            if count > limit:
                if subject != from_origin:
                    self._attempts.take_back(from_origin)  # Colleagues share an address, and no guess was made.
                raise ThrottledError(seconds_left)
        found = self._users.with_password_hash(_key(name))
        try:
            # An unknown name takes as long to refuse as a known one.
            _hasher.verify(found[1] if found else _decoy_hash(), _encoded(password))
        except (VerificationError, InvalidHashError):
            raise WrongPasswordError from None
        if not found:
            raise WrongPasswordError
        self._attempts.clear(pair)
        self._attempts.take_back(from_origin)
        self._attempts.take_back(at_account)
        return found


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise UsageError(f"A name has 1 to {_LONGEST_NAME} printable characters.")
    return name


def _new_hash(password: str, user: User) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= _LONGEST_PASSWORD:
        raise UsageError(
            f"A password has {SHORTEST_PASSWORD} to {_LONGEST_PASSWORD:,} characters. A few words do well."
        )
    if _key(password) == user.key or len(set(password)) < 4:
        raise UsageError("That password is too easy to guess. A few unrelated words do well.")
    return _hasher.hash(_encoded(password))


def _encoded(password: str) -> bytes:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _decoy_hash() -> str:
    return _hasher.hash(secrets.token_bytes())


def _fingerprint(text: str) -> str:
    """A secret of 256 random bits needs no slow hash."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _network(address: str) -> str:
    """One IPv6 host can send from any address of its /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
