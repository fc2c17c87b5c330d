"""What all tables share. Times are seconds since the epoch."""

import json
from typing import Any

from sqlalchemy import Column, Dialect, MetaData, Text, TypeDecorator

metadata = MetaData(
    naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"}
)

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Json(TypeDecorator[Any]):
    """JSON kept as ASCII text: PostgreSQL's own JSON types refuse NUL and lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class AnyText(TypeDecorator[str]):
    """Text escaped as inside a JSON string, so that both databases hold every character."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value)[1:-1]

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return json.loads(f'"{value}"') if value and "\\" in value else value


def keys(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True) for name, kind in types.items()]


def required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]
