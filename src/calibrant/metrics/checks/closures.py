"""A Python function as text for a contract: its source, and every value that it reads from outside itself."""

import hashlib
import inspect
import io
import pickle
import secrets
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from calibrant.core.functions import code_in


def source_with_values(function: Callable[..., Any]) -> str:
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        raise ValueError("the contract needs this function's source: define it with `def` in a file") from None
    return f"{source}# {_Hasher(function.__module__, set()).hash(function)}"


class _Hasher(pickle.Pickler):
    """Pickle reaches the whole state of most objects. It is only hashed here, and never loaded."""

    def __init__(self, home: str, entered: set[int]) -> None:
        self._bytes = io.BytesIO()
        super().__init__(self._bytes, protocol=4)
        self._home = home
        self._entered = entered

    def hash(self, value: Any) -> str:
        try:
            self.dump(value)
        except Exception:  # noqa: BLE001 - any object's `__reduce__` may refuse
            # What cannot be read cannot be shown to be unchanged, so it matches no earlier contract.
            return secrets.token_hex(8)
        return hashlib.sha256(self._bytes.getvalue()).hexdigest()[:16]

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, set | frozenset):
            return " ".join(sorted(map(self._of, value)))
        if isinstance(value, FunctionType) and (value.__module__ == self._home or "<" in value.__qualname__):
            return self._of_function(value)
        return None

    def _of(self, value: Any) -> str:
        return _Hasher(self._home, self._entered).hash(value)

    def _of_function(self, function: FunctionType) -> str:
        if id(function) in self._entered:
            return function.__name__
        self._entered.add(id(function))
        code = list(code_in(function.__code__))
        names = sorted({name for each in code for name in each.co_names} & function.__globals__.keys())
        constants = [[value for value in each.co_consts if not isinstance(value, CodeType)] for each in code]
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        values = (
            constants,
            function.__defaults__,
            function.__kwdefaults__,
            *held,
            *map(function.__globals__.get, names),
        )
        # Two lambdas on one line have the same source.
        return " ".join([*(f"{each.co_code.hex()}{each.co_names}" for each in code), *map(self._of, values)])
