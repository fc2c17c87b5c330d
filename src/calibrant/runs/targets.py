"""The application under test: an HTTP connector, or a Python function."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from calibrant.core import placeholders
from calibrant.core.case import BASELINE, BASELINE_RUN, LATENCY, Case
from calibrant.core.errors import RowError, RunStoppedError, TransientError, UsageError
from calibrant.core.hashing import digest
from calibrant.core.judging import Call
from calibrant.core.limits import MAX_CONNECTOR_REPLY_BYTES
from calibrant.core.secrets import Redactor, Secrets
from calibrant.core.user_code import UserCodeError, awaited, called, in_thread
from calibrant.datasets.dataset import json_value
from calibrant.models.base import Reply
from calibrant.models.context import RunContext
from calibrant.models.failures import http_failure
from calibrant.models.limiter import Limiter
from calibrant.project.plan import Connector
from calibrant.runs.addresses import ForbiddenAddressError, guarded_session
from calibrant.runs.streams import events_in, joined

ACCOUNT = ""
"""The journal's account for the application's replies. No metric has an empty name."""
_MOST_IN_FLIGHT = 32
_REPLY, _STREAMED = "(reply)", "(streamed)"


class Target(ABC):
    limiter: Limiter
    mandatory: frozenset[str] = frozenset()
    """The fields that it must return."""
    repeats = False
    """Whether each id ends in the number of its repeat, which is not for the application."""

    async def fetch(self, case: Case, context: RunContext, variant: str = "") -> tuple[dict[str, Any], Call]:
        """The application's fields for this row. A reply is reused only to resume its own run."""
        row_id = case.id
        if self.repeats or BASELINE in case.fields:
            shown = {name: value for name, value in case.fields.items() if name not in (BASELINE, BASELINE_RUN)}
            case = Case(row_id.rpartition("#")[0] if self.repeats else row_id, shown)
        request = self._describe(case)
        key = digest([row_id, request, *filter(None, [variant])], 32)
        if call := await context.journal.look_up(key, request, own_only=True):
            return self._fields_in(json.loads(call.reply)), call

        async def attempt() -> tuple[dict[str, Any], Call]:
            reply, seconds = await self.call(case)
            timed = {_REPLY: reply, LATENCY: round(seconds, 4)}
            fields, stored = self._fields_in(timed), Reply(json.dumps(timed), "", None)
            return fields, await context.journal.record(key, ACCOUNT, request, stored, 0.0, readable=True)

        return await context.call(self.limiter, attempt)

    def _fields_in(self, stored: Any) -> dict[str, Any]:
        """A store of revision 0001 holds bare replies."""
        if isinstance(stored, dict) and _REPLY in stored:
            return {LATENCY: stored[LATENCY], **self.fields(stored[_REPLY])}
        return self.fields(stored)

    @abstractmethod
    def _describe(self, case: Case) -> dict[str, Any]:
        """The request, with no secret in it."""

    @abstractmethod
    async def call(self, case: Case) -> tuple[Any, float]:
        """One attempt. Gives the reply as JSON data, with no secret in it, and the seconds that it took."""

    @abstractmethod
    def fields(self, reply: Any) -> dict[str, Any]: ...

    async def close(self) -> None:  # noqa: B027 - most have nothing to close
        pass


class FunctionTarget(Target):
    """A function of the row that returns the output, or a dict with `actual_output` and other fields."""

    def __init__(
        self, function: Callable[[dict[str, Any]], Any], mandatory: Iterable[str], concurrency: int | None
    ) -> None:
        self._function = function
        self._redact = Redactor()
        self.mandatory = frozenset(mandatory)
        self.limiter = Limiter(_MOST_IN_FLIGHT, concurrency=concurrency)

    def _describe(self, case: Case) -> dict[str, Any]:
        return {"function": getattr(self._function, "__qualname__", "application")}

    async def call(self, case: Case) -> tuple[Any, float]:
        row, started = {"id": case.id, **case.fields}, time.perf_counter()
        try:
            returned = await awaited(await in_thread(partial(called, self._function, row)))
            seconds = time.perf_counter() - started
            return self._redact(json_value(returned, "The application's result")), seconds
        except UserCodeError as error:
            raise RowError("application_failed", f"The application raised {error}.") from None
        except UsageError as error:
            raise RowError("application_failed", str(error)) from None

    def fields(self, reply: Any) -> dict[str, Any]:
        fields = reply if isinstance(reply, dict) and "actual_output" in reply else {"actual_output": reply}
        if fields["actual_output"] is None:
            raise RowError("application_failed", "The application returned None.")
        return {name: value for name, value in fields.items() if name != LATENCY}


class HttpTarget(Target):
    def __init__(self, name: str, connector: Connector, concurrency: int | None = None) -> None:
        import jmespath

        self._name = f"The connector '{name}'"
        self._connector = connector
        self._secrets = Secrets([connector.url, connector.headers, connector.body], self._name)
        self._paths = {field: jmespath.compile(output.path) for field, output in connector.outputs.items()}
        self.mandatory = frozenset(field for field, output in connector.outputs.items() if not output.optional)
        self.limiter = Limiter(_MOST_IN_FLIGHT, concurrency=concurrency, per_minute=connector.requests_per_minute)

    def _describe(self, case: Case) -> dict[str, Any]:
        return self._render(case, lambda template, rest, escape: rest(template))

    def _render(self, case: Case, with_secrets: Callable[..., str]) -> dict[str, Any]:
        def fill(template: str, escape: Callable[[str], str] = str) -> str:
            return with_secrets(
                template, lambda text: placeholders.fill(text, lambda name: escape(case.text(name))), escape
            )

        def fill_json(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: fill_json(item) for key, item in value.items()}
            if isinstance(value, list):
                return [fill_json(item) for item in value]
            if isinstance(value, str):
                return case.value(name) if (name := placeholders.sole_name(value)) else fill(value)
            return value

        connector = self._connector
        address, end, rest = connector.url.partition("}") if connector.address_variable else ("", "", connector.url)
        url = fill(address + end).rstrip("/") + fill(rest, partial(quote, safe=""))
        if {".", ".."} & set(url.partition("?")[0].split("/")):
            raise RowError("application_failed", f"{self._name} was not called: a value would change the URL's path.")
        headers = {name: fill(value, lambda text: " ".join(text.split())) for name, value in connector.headers.items()}
        return {"method": connector.method.upper(), "url": url, "headers": headers, "json": fill_json(connector.body)}

    @cached_property
    def _client(self) -> Any:
        return guarded_session(self._secrets.fill(self._connector.url, str), self._connector.timeout)

    async def call(self, case: Case) -> tuple[Any, float]:
        import aiohttp

        origins = set()

        async def stay_on_one_origin(request: Any, send: Any) -> Any:
            origins.add(request.url.origin())
            if len(origins) > 1:
                raise ForbiddenAddressError(f"it redirects to another host, {request.url.origin()}")
            return await send(request)

        try:
            request = self._render(case, self._secrets.fill)
            started = time.perf_counter()
            async with self._client.request(**request, middlewares=[stay_on_one_origin]) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_CONNECTOR_REPLY_BYTES:
                        raise self._failed(f"replied with over {MAX_CONNECTOR_REPLY_BYTES:,} bytes.")
        except TimeoutError:
            raise TransientError("timeout", f"{self._name} gave no reply in {self._connector.timeout:g} s.") from None
        except aiohttp.ClientConnectionError as error:
            raise TransientError(
                "unreachable", self._secrets.redact(f"{self._name} could not be reached: {error}")
            ) from None
        except (ForbiddenAddressError, aiohttp.ClientError, ValueError) as error:
            raise self._failed(f"failed: {error}.") from None
        seconds = time.perf_counter() - started
        if response.status < 300 and response.content_type == "text/event-stream":
            return self._read_stream(bytes(body)), seconds
        return self._read(response.status, response.headers, body.decode(errors="replace")), seconds

    def _read_stream(self, body: bytes) -> Any:
        """Only the joined fields are kept, since a secret may be split across events."""
        try:
            events = json_value(events_in(body), "The reply")
            fields = {field: joined(field, path, events) for field, path in self._paths.items()}
        except ValueError as error:
            raise self._failed(f"gave a stream that cannot be used: {error}") from None
        return {_STREAMED: self._secrets.redact(fields)}

    def _read(self, status: int, headers: Mapping[str, str], text: str) -> Any:
        text = self._secrets.redact.body(text)
        excerpt = text[:300]
        if status == 401:
            raise RunStoppedError(f"{self._name} answered 401: {excerpt}\nCheck its headers and its secret.")
        if status >= 300:
            raise http_failure(status, headers, "", f"{self._name} answered {status}: {excerpt}")
        try:
            return json_value(json.loads(text), "The reply")
        except (ValueError, RecursionError):
            # The path `@` takes a plain-text reply whole.
            return text

    def fields(self, reply: Any) -> dict[str, Any]:
        from jmespath.exceptions import JMESPathError

        streamed = reply.get(_STREAMED) if isinstance(reply, dict) else None
        try:
            fields = streamed or {field: path.search(reply) for field, path in self._paths.items()}
        except JMESPathError as error:
            raise self._failed(f"gave a reply that an output path cannot be applied to: {error}.") from None
        # A projection that finds nothing gives an empty list, where a plain path gives None.
        for field in self.mandatory:
            if fields[field] is None or (field == "actual_output" and fields[field] == []):
                path, excerpt = self._connector.outputs[field].path, json.dumps(reply, ensure_ascii=False)[:300]
                raise self._failed(f"replied with nothing at the path '{path}': {excerpt}")
        return fields

    def _failed(self, problem: str) -> RowError:
        return RowError("application_failed", self._secrets.redact(f"{self._name} {problem}"))

    async def close(self) -> None:
        if client := self.__dict__.pop("_client", None):
            await client.close()
