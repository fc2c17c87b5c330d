"""What hosted providers share: prompts, keys, and turning replies and failures into our terms."""

import asyncio
import json
import os
import re
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from calibrant.core.errors import (
    CalibrantError,
    RowError,
    RunStoppedError,
    TransientError,
    UnreadableReplyError,
    UsageError,
    remedy,
)
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.judging import Answer, JudgeRequest
from calibrant.core.secrets import Redactor, Secrets, literal_key_in_url
from calibrant.models.base import Capabilities, ParameterRefusedError, Reply, Request, Usage
from calibrant.models.chat import ChatPrompt
from calibrant.models.chat_model import ChatModel
from calibrant.models.failures import provider_failure
from calibrant.models.replies import read_answers

THINKING_TOKENS = 8000
"""Output caps count thinking, so a model that thinks gets this much more."""
CACHEABLE_CHARACTERS = 3000
"""Providers cache from 512 or 1,024 tokens up. A shorter prefix is not worth marking."""
NO_SYSTEM_ROLE = re.compile(
    r"(?i)system role not supported|roles must alternate|does not support 'system'|developer instruction is not enabled"
    r"|only user and assistant roles"
)
NO_HOST_FOR_PARAMETERS = "can handle the requested parameters"
_REFUSAL_UNDER_ANY_STATUS = re.compile(f"{NO_SYSTEM_ROLE.pattern}|{NO_HOST_FOR_PARAMETERS}")
NO_KEY = "none"
"""SDKs insist on a key; self-hosted servers ignore it."""


class HostedModel(ChatModel):
    takes_images = True

    def __init__(self, spec: ModelSpec, *, key_variables: Sequence[str], base_url: str | None) -> None:
        self.spec = spec
        self.name = spec.model
        self.provider, _, self.model_id = spec.model.partition("/")
        self.address = spec.base_url or base_url or ""
        # A provider's key goes only to the provider, or to the address in the provider's own variable.
        self._key_variables = [spec.api_key_env] if spec.api_key_env else [] if spec.base_url else key_variables
        self._prefixes_sent: set[int] = set()

    @abstractmethod
    def _connect(self) -> Any:
        """The SDK's client, with its own retries off."""

    @abstractmethod
    async def _post(self, request: Request) -> str: ...

    @abstractmethod
    def _usage(self, reply: Any) -> Usage: ...

    @abstractmethod
    def _text(self, reply: Any) -> str:
        """The reply's text, once its stop reason says that it is whole."""

    @abstractmethod
    def _remedy(self, request: Request, complaint: str) -> Capabilities | None:
        """The change of capabilities that avoids what a 400 complains of."""

    @cached_property
    def _client(self) -> Any:
        return self._connect()

    @cached_property
    def _redact(self) -> Redactor:
        return Redactor(self._secrets.values, [self._key])

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(self.spec.headers, self.name)

    @property
    def _own_headers(self) -> dict[str, str]:
        return {name: self._secrets.fill(value, str) for name, value in self.spec.headers.items()}

    def _cap(self, prompt: ChatPrompt, *, thinks: bool = True) -> int:
        room = THINKING_TOKENS * (1 if self.spec.reasoning_effort in (None, "none", "minimal", "low") else 4)
        return self.spec.max_tokens or prompt.answer_tokens + room * thinks

    def _served(self, reply: Any) -> str:
        return str(reply.get("model") or "")

    def _headers(self, sdk: Any, variable: str, own: Mapping[str, str], *names: str) -> dict[str, Any]:
        """The SDKs add headers from their provider's variables. They are not for a server that is someone else's."""
        if self.provider == sdk.__name__ and not self.spec.base_url:
            return self._own_headers
        listed = (line.partition(":")[0].strip() for line in os.environ.get(variable, "").split("\n") if ":" in line)
        ours = {name.lower(): value for name, value in own.items()}
        given = {name.lower() for name in self.spec.headers}
        others = (name for name in (*names, *listed) if name.lower() not in given)
        return {name: ours.get(name.lower(), sdk.Omit()) for name in others} | self._own_headers

    @property
    def _key(self) -> str:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self._key_variables)), "")

    @property
    def _needs_key(self) -> bool:
        return bool(self.spec.api_key_env) or not self.address

    def check_ready(self) -> None:
        if literal_key_in_url(self.address):
            raise UsageError(f"The address of {self.name} holds a password or a key. Give it in the key's variable.")
        _ = self._secrets  # It refuses one that is not set.
        if self._needs_key and not self._key:
            raise UsageError(f"{self.name} needs an API key.", remedy("set_key", variable=self._key_variables[0]))

    async def send(self, request: Request) -> Reply:
        _ = self._client  # Importing the SDK is no part of the judge's time.
        try:
            # The SDKs' own timeouts start again with each byte.
            async with asyncio.timeout(self.spec.timeout):
                body = await self._post(request)
        except TimeoutError as error:
            raise self._no_reply(error, timed_out=True) from None
        served, usage = "", None
        with suppress(UnreadableReplyError), _expecting_shape():
            reply = json.loads(body)
            served = self._served(reply)
            usage = self._usage(reply)
        return Reply(self._redact.body(body), self._redact(served), usage if usage and usage.is_plausible else None)

    def text(self, body: str) -> str:
        with _expecting_shape():
            return self._text(json.loads(body))

    def read(self, query: JudgeRequest, body: str) -> tuple[Answer, ...]:
        with _expecting_shape():
            return self._answers(query, json.loads(body))

    def _answers(self, query: JudgeRequest, reply: Any) -> tuple[Answer, ...]:
        return read_answers(query, self._text(reply))

    async def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await self._disconnect(client)

    async def _disconnect(self, client: Any) -> None:
        await client.close()

    async def _post_through(self, sdk: Any, path: str, request: Request) -> str:
        """Post with the `openai` or the `anthropic` SDK. Raw bytes spare their costly typed parsing."""
        started = time.monotonic()
        try:
            body: bytes = await self._post_bytes(path, request)
        except sdk.APIStatusError as error:
            response = error.response
            status, url = response.status_code, str(response.request.url)
            raise self._failure(request, status, response.headers, response.text, url) from None
        except sdk.APIConnectionError as error:
            # The aiohttp transport reports a refused connection as a timeout, so the clock has to tell them apart.
            raise self._no_reply(error, timed_out=time.monotonic() - started > 0.9 * self.spec.timeout) from None
        return body.decode(errors="replace")

    async def _post_bytes(self, path: str, request: Request) -> Any:
        url = f"{str(self._client.base_url).rstrip('/')}{path}"  # Joining them in the SDK parses the URL twice more.
        return await self._client.post(url, cast_to=bytes, content=json.dumps(request).encode())

    def _worth_caching(self, prefix: str) -> bool:
        """Writing a prefix to the cache costs extra, so it waits until the prefix has proved to recur."""
        if len(prefix) < CACHEABLE_CHARACTERS:
            return False
        recurs = hash(prefix) in self._prefixes_sent
        self._prefixes_sent.add(hash(prefix))
        return recurs

    def _no_reply(self, error: BaseException, *, timed_out: bool) -> TransientError:
        if timed_out:
            return TransientError(
                "timeout", f"{self.name} gave no reply in {self.spec.timeout:g} s.", may_be_billed=True
            )
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        message = self._redact(f"{self.name} could not be reached: {str(cause) or type(cause).__name__}")
        return TransientError("unreachable", message, may_be_billed=not _never_connected(error))

    def _failure(
        self, request: Request, status: int, headers: Mapping[str, str], body: str, url: str = ""
    ) -> CalibrantError:
        body = self._redact.body(body)
        message = re.search(r'"message":\s*"((?:[^"\\]|\\.){1,400})', body)
        said = (message[1] if message else body[:400]) + (f" ({self._redact(url)})" if url and status == 404 else "")
        failure = provider_failure(self.name, status, headers, body, said)
        refused = status in (400, 422) and isinstance(failure, RowError) and failure.code == "request_refused"
        if not ((refused or _REFUSAL_UNDER_ANY_STATUS.search(said)) and (change := self._remedy(request, body))):
            return failure
        if self.spec.reasoning_effort and change.keys() & {"reasoning_effort", "effort", "thinking_level"}:
            return RunStoppedError(f"{failure}\nChange or remove the judge's `reasoning_effort`.")
        return ParameterRefusedError(str(failure), change)


def _never_connected(error: BaseException | None) -> bool:
    import aiohttp

    while error and not isinstance(error, aiohttp.ClientConnectorError):
        error = error.__cause__
    return error is not None


def capabilities_for(model_id: str, table: Sequence[tuple[str, Capabilities]]) -> Capabilities:
    """The first entry of a capability table whose pattern starts the model's id."""
    return next((dict(capabilities) for pattern, capabilities in table if re.match(pattern, model_id)), {})


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def unfinished(reason: object, *, cut_off: bool, blocked: bool) -> RowError:
    if blocked:
        return RowError("blocked", f"The judge declined this row ({reason}).")
    return UnreadableReplyError("it was cut off" if cut_off else f"it ended with {reason!r}")


@contextmanager
def _expecting_shape() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UnreadableReplyError("it is not in the provider's format") from None
