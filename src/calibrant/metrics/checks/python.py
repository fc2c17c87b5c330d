"""The team's own checks: functions in the workspace's checks/ folder."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from calibrant.core.errors import did_you_mean
from calibrant.core.hashing import digest
from calibrant.core.user_code import UserCodeError, called
from calibrant.files.text import reading


@dataclass(frozen=True)
class CheckCode:
    function: Callable[[dict[str, Any]], Any]
    source: str


def available_checks(folder: Path) -> list[str]:
    """Each public function as `FILE.FUNCTION`, found without running any of them."""
    names = []
    for path in sorted(folder.glob("*.py")):
        try:
            statements = ast.parse(path.read_bytes()).body
        except (SyntaxError, ValueError):
            continue
        functions = [each.name for each in statements if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
        names += [f"{path.stem}.{name}" for name in functions if not name.startswith("_")]
    return names


def load_check(folder: Path, name: str) -> CheckCode:
    """The function, with the source of its whole file: an edit to a helper beside it changes results too."""
    stem, _, function = name.removeprefix("checks/").replace(".py:", ".").replace(":", ".").rpartition(".")
    path = next((each for each in folder.glob("*.py") if each.stem == stem), None)
    if path is not None:
        with reading(path) as file:
            source = file.read()
        module = _module(path, source)
        # Only what the file defines: a name that it merely imports, such as `system`, is not a check.
        if f"{stem}.{function}" in available_checks(folder):
            return CheckCode(getattr(module, function), source)
    raise ValueError(f"checks/ has no function '{name}'. {did_you_mean(name, available_checks(folder))}")


@lru_cache(maxsize=64)
def _module(path: Path, source: str) -> ModuleType:
    # Compiling the text that was hashed, not a cached .pyc, keeps the contract true to the code.
    module = ModuleType(f"calibrant_checks_{digest(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        called(lambda: exec(compile(source, path, "exec"), module.__dict__))
    except UserCodeError as error:
        raise ValueError(f"checks/{path.name} could not be loaded: {error}") from None
    return module
