"""What a provider implements. Retries, the journal and budgets are added around it."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibrant.core.errors import RowError
from calibrant.core.judging import Answer, JudgeRequest

_MOST_TOKENS = 50_000_000
_IMAGE = re.compile(r'"(?:data:image/[^",]{1,80},)?[A-Za-z0-9+/=]{500,}+"|"(?:url|file_uri)": "')
_BYTES_PER_IMAGE = 10_000

Request = dict[str, Any]
"""Exactly what is sent, as JSON. The journal is keyed by it and contracts hash it."""

Capabilities = dict[str, Any]
"""The optional parameters that a model accepts. Empty where there is nothing to adapt."""


def billed_bytes(request: Mapping[str, Any]) -> int:
    """The request's size as text. Providers scale images down, so one counts as a fixed length."""
    text, images = _IMAGE.subn("", json.dumps(request, ensure_ascii=False))
    return len(text.encode()) + images * _BYTES_PER_IMAGE


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """All of them, those read from or written to a cache included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """US dollars, where the provider says what it charged."""

    @property
    def is_plausible(self) -> bool:
        """Some gateways report zeros or nonsense, and no cost can be worked out from those."""
        cached = (self.cache_read_tokens, self.cache_write_tokens)
        in_range = 0 < self.input_tokens < _MOST_TOKENS and 0 < self.output_tokens < _MOST_TOKENS
        return in_range and min(cached) >= 0 and sum(cached) <= self.input_tokens


@dataclass(frozen=True, slots=True)
class Reply:
    body: str
    """The raw reply. `Model.read` needs nothing else, so it is all that the journal serves."""
    served_model: str
    usage: Usage | None


class ParameterRefusedError(RowError):
    """The model turned down a parameter. `change` amends the capabilities so that the next request avoids it."""

    def __init__(self, message: str, change: Capabilities) -> None:
        super().__init__("parameter_refused", message)
        self.change = change


class Model(ABC):
    """A model that answers queries in three steps, so that replies can be stored and read again."""

    name: str
    """`provider/model`."""
    capabilities: Capabilities = {}
    address: str = ""
    """Tells apart servers that use the same model name."""
    slow_to_explain: bool = False
    gives_states: bool = False
    takes_images: bool = False
    max_concurrency: int = 256
    concurrency: int | None = None
    """The calls to keep in flight, for a model whose waits say nothing about overload."""

    @property
    @abstractmethod
    def gives_probabilities(self) -> bool: ...

    @abstractmethod
    def request(self, query: JudgeRequest) -> Request:
        """A pure, quick function of the query and the capabilities. It loads no SDK and no weights."""

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """One attempt. Raises `TransientError`, `RowError` or `RunStoppedError`."""

    @abstractmethod
    def read(self, query: JudgeRequest, body: str) -> tuple[Answer, ...]:
        """One answer per question, or `RowError`. It loads no SDK and no weights."""

    @abstractmethod
    def writing_request(self, instruction: str, brief: str, schema: Mapping[str, Any]) -> Request:
        """A request for free JSON text that fits `schema`."""

    @abstractmethod
    def text(self, body: str) -> str:
        """The text of the reply to a `writing_request`."""

    @abstractmethod
    def most_output_tokens(self, request: Request) -> int: ...

    def check_ready(self) -> None:  # noqa: B027 - not every model has a key
        """Raise `UsageError` if a key or an extra is missing."""

    async def close(self) -> None:  # noqa: B027 - not every model has a connection
        pass
