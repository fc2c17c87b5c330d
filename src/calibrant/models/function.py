"""A Python function as a judge: it is given a prompt, and returns the model's reply."""

import asyncio
import inspect
import json
from functools import partial
from typing import Any

from calibrant.core.errors import CalibrantError, RowError, TransientError, UnreadableReplyError, UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.core.secrets import Redactor
from calibrant.core.user_code import UserCodeError, awaited, called, in_thread
from calibrant.datasets.dataset import json_value
from calibrant.models.base import Reply, Request
from calibrant.models.chat import ChatPrompt
from calibrant.models.chat_model import ChatModel
from calibrant.models.failures import provider_failure

_OFFERED = ("prompt", "messages", "system", "schema", "temperature")


class FunctionModel(ChatModel):
    max_concurrency = 32

    def __init__(self, spec: ModelSpec) -> None:
        self.name, self._timeout = spec.model, spec.timeout
        self._function, self.address = spec.function
        self._redact = Redactor()

    def check_ready(self) -> None:
        if self._function is None:
            raise UsageError(f"{self.name} is a Python function. Pass the function itself as `judge`, from Python.")
        self._call({"system": "", "user": "", "schema": {}, "temperature": 0.0})

    def most_output_tokens(self, request: Request) -> int:
        return int(request["answer_tokens"])

    def chat_request(self, prompt: ChatPrompt) -> Request:
        asked = ("system", "user", "schema", "temperature", "answer_tokens")
        return {"function": self.address, **{name: getattr(prompt, name) for name in asked}}

    def text(self, body: str) -> str:
        return body

    async def send(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                reply = await awaited(await in_thread(partial(called, self._call(request))))
            text = reply if isinstance(reply, str) else json.dumps(json_value(reply, "the function's result"))
        except TimeoutError:
            raise TransientError("timeout", f"{self.name} gave no reply in {self._timeout:g} s.") from None
        except UserCodeError as error:
            raise self._failure(error) from None
        except UsageError:
            raise UnreadableReplyError("the function must return text or a dict") from None
        return Reply(self._redact.body(text), "", None)

    def _call(self, request: Request) -> "partial[Any]":
        """The function, with what its parameters' names ask for. A first one of any other name gets the prompt."""
        assert self._function
        signature = inspect.signature(self._function)
        fixed = self._function.keywords if isinstance(self._function, partial) else {}
        names = [name for name in signature.parameters if name not in fixed]
        system, user = request["system"], request["user"]
        offered = request | {
            "prompt": user if "system" in names else f"{system}\n\n{user}",
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
        }
        named = {name: offered[name] for name in names if name in (*_OFFERED, "user")}
        first = [] if named.keys() & {"prompt", "messages", "user"} else [offered["prompt"]]
        try:
            signature.bind(*first, **named)
        except TypeError as error:
            raise UsageError(
                f"{self.name} cannot be called: {error}. Its parameters may be {', '.join(_OFFERED)}."
            ) from None
        return partial(self._function, *first, **named)

    def _failure(self, error: UserCodeError) -> CalibrantError:
        """The providers' SDKs give their errors a status, which says whether to try again."""
        raised, message = error.__context__, f"{self.name} raised {error}."
        response = getattr(raised, "response", None)
        status = getattr(raised, "status_code", None) or getattr(response, "status_code", None)
        if isinstance(status, int):
            return provider_failure(self.name, status, getattr(response, "headers", {}), str(error), str(error))
        if isinstance(raised, ConnectionError | TimeoutError):
            return TransientError("unreachable", message)
        return RowError("judge_failed", message)
