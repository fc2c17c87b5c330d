"""Editing and trying connectors from afar, without giving a secret away."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from calibrant.core.case import Case
from calibrant.core.errors import RowError, RunStoppedError, UsageError
from calibrant.core.secrets import PREFIX, Secrets, references_in
from calibrant.files import layout
from calibrant.files.definitions import validate
from calibrant.project import editing
from calibrant.project.plan import Connector, Settings
from calibrant.project.workspace import Workspace
from calibrant.runs.targets import HttpTarget

ORIGIN_PREFIX = "CALIBRANT_ORIGIN_"
_MOST_PATHS = 40


def secret_names() -> list[str]:
    return sorted(name for name in os.environ if name.startswith(PREFIX))


def written_connector(workspace: Workspace, name: str) -> dict[str, Any]:
    """As calibrant.yaml spells it, or nothing."""
    held = editing.snapshot(_settings_file(workspace)).data if workspace.is_initialised else {}
    return dict((held.get("connectors") or {}).get(name) or {})


def checked_connector(workspace: Workspace, name: str, data: Mapping[str, Any]) -> Connector:
    """Refuses an edit that would send a secret to a new address."""
    connector: Connector = validate(Connector, dict(data), workspace.root)
    held = workspace.settings.connectors
    origin = _origin(connector.url)
    for secret in _secrets_of(connector):
        if not secret.startswith(PREFIX):
            Secrets(f"${{{secret}}}", f"The connector '{name}'")  # It refuses the name, and says why.
        variable = secret.replace(PREFIX, ORIGIN_PREFIX, 1)
        trusted = [each.url for each in held.values() if secret in _secrets_of(each)]
        if origin not in map(_origin, (*trusted, *os.environ.get(variable, "").split())):
            raise UsageError(
                f"{secret} has not been cleared for {origin}. Whoever sets the secret must also set "
                f"{variable}={origin}, or write this connector in calibrant.yaml."
            )
    return connector


def save_connector(workspace: Workspace, name: str, data: Mapping[str, Any]) -> None:
    checked_connector(workspace, name, data)
    path = _settings_file(workspace)
    current = editing.snapshot(path) if workspace.is_initialised else None
    settings = current.data if current else {}
    connectors = (settings.get("connectors") or {}) | {name: dict(data)}
    revision = current.revision if current else None
    editing.save(workspace, Settings, path, settings | {"connectors": connectors}, revision)


@dataclass(frozen=True)
class TestCall:
    reply: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    paths: tuple[str, ...] = ()
    """Where the reply holds values, to choose output fields from."""
    problem: str = ""


async def try_connector(name: str, connector: Connector, case: Case) -> TestCall:
    """One call, neither retried nor stored. A reply is shown even when no output is found in it."""
    if lacking := [each for each in connector.needs if each != "id" and each not in case.fields]:
        raise UsageError(f"The request names {{{{{lacking[0]}}}}}, but the dataset has no such column.")
    application = HttpTarget(name, connector.located(name))
    try:
        reply, _ = await application.call(case)
    except (RowError, RunStoppedError) as error:
        return TestCall(problem=str(error))
    finally:
        await application.close()
    text, paths = json.dumps(reply, indent=2, ensure_ascii=False), tuple(_paths(reply, "")[:_MOST_PATHS])
    try:
        return TestCall(text, application.fields(reply), paths)
    except RowError as error:
        return TestCall(text, paths=paths, problem=str(error))


def _settings_file(workspace: Workspace) -> Path:
    return workspace.root / layout.SETTINGS_FILE


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("The connector's URL is not a valid address.") from None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def _secrets_of(connector: Connector) -> list[str]:
    return references_in([connector.url, connector.headers, connector.body])


def _paths(value: Any, path: str) -> list[str]:
    if isinstance(value, dict) and value:
        steps = {key: key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key) for key in value}
        return [each for key, item in value.items() for each in _paths(item, f"{path}.{steps[key]}".lstrip("."))]
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _paths(value[0], f"{path}[0]")
    return [path or "@"]
