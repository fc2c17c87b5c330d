"""Telling one function that calls a model from another, so that neither is served the other's stored replies."""

import dis
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from calibrant.core.hashing import digest

_SETTING = re.compile(r"(?i)model|deployment|temperature|effort|top_|max_|seed|config|settings|options|client|llm")
_CREDENTIAL = re.compile(r"(?i)key|token$|secret|password")
_DEEPEST = 6


def function_name(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def function_hash(function: Callable[..., Any]) -> str:
    """Of its code and the constants that it reads. An object changes with use, so only its settings count."""
    call = (
        () if isinstance(function, FunctionType | MethodType | partial) else (type(function).__call__, _state(function))
    )
    return digest([_described(each, getattr(each, "__module__", ""), 0) for each in (function, *call)], 16)


def code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_in(constant)


def _described(value: Any, home: str, depth: int) -> Any:
    if value is None or isinstance(value, str | int | float | bytes):
        return repr(value)
    if depth > _DEEPEST or isinstance(value, ModuleType):
        return getattr(value, "__name__", "")
    if isinstance(value, partial):
        home, parts = value.func.__module__, [value.func, *value.args, *sorted(value.keywords.items())]
    elif isinstance(value, MethodType):
        parts = [value.__func__, _state(value.__self__, value.__func__)]
    elif isinstance(value, FunctionType):
        parts = (
            _function_parts(value) if value.__module__ == home or "<" in value.__qualname__ else [value.__qualname__]
        )
    elif isinstance(value, tuple):
        parts = list(value)
    else:
        held = value if isinstance(value, Mapping) else _attributes(value)
        parts = [type(value).__name__, *(_setting(*each) for each in held.items() if _is_setting(*each))]
    return [_described(part, home, depth + 1) for part in parts]


def _attributes(owner: Any) -> dict[str, Any]:
    """Its own, and the values that its classes give it."""
    homes = (*reversed((owner if isinstance(owner, type) else type(owner)).__mro__), owner)
    held = {name: value for each in homes for name, value in getattr(each, "__dict__", {}).items()}
    return {name: value for name, value in held.items() if name[:2] != "__" and not hasattr(value, "__get__")}


def _setting(name: Any, value: Any) -> tuple[Any, Any]:
    """A list is taken for a log that grows, unless its name says that it is a setting."""
    return name, tuple(value) if isinstance(value, list) and _SETTING.search(str(name)) else value


def _is_setting(key: Any, value: Any) -> bool:
    name = str(key)
    return not _CREDENTIAL.search(name) if isinstance(value, str) else bool(_SETTING.search(name))


def _state(owner: Any, method: Any = None) -> tuple[Any, ...]:
    """The object's attributes, less those that the method assigns."""
    code = getattr(method or type(owner).__call__, "__code__", None)
    assigned = _assigned(list(code_in(code))) if code else set()
    return tuple(_setting(*each) for each in _attributes(owner).items() if each[0] not in assigned)


def _function_parts(function: FunctionType) -> list[Any]:
    codes = list(code_in(function.__code__))
    names = {name for code in codes for name in code.co_names}
    read = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
    read |= {**inspect.getclosurevars(function).nonlocals, **(function.__kwdefaults__ or {})}
    for module in [each for each in read.values() if isinstance(each, ModuleType)]:
        held = ((name, vars(module).get(name)) for name in sorted(names))
        read |= {f"{module.__name__}.{name}": each for name, each in held if isinstance(each, str | int | float | dict)}
    assigned = _assigned(codes)
    return [
        _text(function, codes),
        function.__defaults__,
        *(_setting(name, item)[1] for name, item in read.items() if name not in assigned),
    ]


def _assigned(codes: list[CodeType]) -> set[str]:
    stores = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
    return {step.argval for code in codes for step in dis.get_instructions(code) if step.opname in stores}


def _text(function: FunctionType, codes: list[CodeType]) -> str:
    """The source, which every Python version reads alike. Two lambdas on one line would share theirs."""
    if function.__name__ != "<lambda>":
        try:
            return inspect.getsource(function.__code__)
        except OSError:
            pass
    constants = [[each for each in code.co_consts if not isinstance(each, CodeType)] for code in codes]
    return repr([constants, *((code.co_code, code.co_names) for code in codes)])
