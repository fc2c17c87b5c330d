"""The judge that scoring is handed: a model behind the journal, the limiter and the budget."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from calibrant.core.errors import CalibrantError, RowError, RunStoppedError, UnreadableReplyError
from calibrant.core.hashing import digest
from calibrant.core.judging import Answer, Call, JudgeRequest, NoProbabilitiesError, WritingRequest
from calibrant.core.notices import notices
from calibrant.models.base import ParameterRefusedError, Reply, Request, Usage, billed_bytes
from calibrant.models.budget import Charge
from calibrant.models.client import ModelClient, Query, Shape, shape_of
from calibrant.models.context import RunContext
from calibrant.models.prices import cost_of
from calibrant.models.replies import json_object

T = TypeVar("T")

_CACHE_WRITE_PREMIUM = 1.25


class _CapabilitiesChangedError(Exception):
    """The request has to be built again."""


@dataclass(frozen=True, slots=True)
class _Exchange(Generic[T]):
    request: Request
    key: str
    query: Query
    read: Callable[[str], T]
    log: list[Call]
    capabilities: Mapping[str, Any]

    @property
    def shape(self) -> Shape:
        return shape_of(self.query)


class ModelJudge:
    def __init__(self, client: ModelClient, context: RunContext, account: str) -> None:
        """Its spending is booked to `account`."""
        self.client = client
        self._model = client.model
        self._context = context
        self._account = account

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def gives_probabilities(self) -> bool:
        return self._model.gives_probabilities

    @property
    def slow_to_explain(self) -> bool:
        return self._model.slow_to_explain

    def request(self, query: Query) -> Request:
        return self.client.request(query)

    def key(self, request: Mapping[str, Any], draw: int) -> str:
        return digest([self.client.key, request, draw], 32)

    async def ask(self, query: JudgeRequest, log: list[Call]) -> tuple[Answer, ...]:
        return await self._exchange(lambda body: self._model.read(query, body), query, log)

    async def write(self, query: WritingRequest, read: Callable[[dict[str, Any]], T], log: list[Call]) -> T:
        return await self._exchange(lambda body: read(json_object(self._model.text(body))), query, log)

    async def probe(self, query: Query, log: list[Call]) -> None:
        await (self.write(query, dict, log) if isinstance(query, WritingRequest) else self.ask(query, log))

    def stop(self, reason: RunStoppedError) -> None:
        self._context.stop(reason)

    def most_cost(self, request: Mapping[str, Any]) -> float | None:
        """No tokenizer makes more tokens than there are bytes."""
        usage = Usage(
            round(billed_bytes(request) * _CACHE_WRITE_PREMIUM), self._model.most_output_tokens(dict(request))
        )
        return cost_of(self.client.spec, usage, self.client.served_model)

    async def _exchange(self, read: Callable[[str], T], query: Query, log: list[Call]) -> T:
        while True:
            if query.wants == "probabilities" and not self._model.gives_probabilities:
                raise NoProbabilitiesError
            request = self.request(query)
            key = self.key(request, query.draw)
            try:
                return await self._once(_Exchange(request, key, query, read, log, self._model.capabilities))
            except _CapabilitiesChangedError:
                continue

    async def _once(self, exchange: _Exchange[T]) -> T:
        """Identical requests take turns, so that all but the first are served by the journal."""
        in_flight, mine = self.client.in_flight, (self._context.journal.origin, exchange.key)
        while twin := in_flight.get(mine):
            await twin.wait()
        finished = in_flight[mine] = asyncio.Event()
        try:
            return await self._look_up_or_pay(exchange)
        finally:
            del in_flight[mine]
            finished.set()

    async def _look_up_or_pay(self, exchange: _Exchange[T]) -> T:
        context = self._context
        claims = None if context.fresh else context.journal.claims
        while True:
            call = await context.journal.look_up(exchange.key, exchange.request, own_only=context.fresh)
            if call and self.client.accepts(call.served_model):
                self.client.settled.setdefault(exchange.shape, exchange.query)
                context.answering.add(self.client.limiter)
                exchange.log.append(call)
                return exchange.read(call.reply)
            if context.stored_only:
                raise RowError("not_stored", "The judge has not been asked this yet.")
            if claims is None:
                return await self._pay(exchange)
            if await claims.take(exchange.key):
                answered = False
                try:
                    outcome, answered = await self._pay(exchange), True
                    return outcome
                finally:
                    claims.end(exchange.key, answered=answered)
            await claims.pause()
            context.check_running()

    async def _pay(self, exchange: _Exchange[T]) -> T:
        client = self.client
        if exchange.shape not in client.settled:
            async with client.first_request if self._model.capabilities else nullcontext():
                if exchange.shape not in client.settled and exchange.capabilities is self._model.capabilities:
                    return await self._settle(exchange)
        if exchange.capabilities is not self._model.capabilities:
            raise _CapabilitiesChangedError
        try:
            return await self._send(exchange, ask_again_after=(UnreadableReplyError, ParameterRefusedError))
        except ParameterRefusedError as refusal:
            raise self._cannot_adapt(refusal) from None

    async def _settle(self, exchange: _Exchange[T]) -> T:
        client, replies = self.client, self._context.journal.replies
        try:
            outcome = await self._send(exchange, ask_again_after=(UnreadableReplyError,))
        except ParameterRefusedError as refusal:
            if not client.adapt(refusal.change):
                raise self._cannot_adapt(refusal) from None
            notices.info("Adapting to the judge, with %s. %s", refusal.change, refusal)
            raise _CapabilitiesChangedError from None
        except RowError as error:
            # The parameters were accepted, and a request that asks for no probabilities has no more to learn.
            if error.code in ("unreadable_reply", "blocked") and exchange.log and exchange.shape[0] != "probabilities":
                client.settled[exchange.shape] = exchange.query
            if error.code == "request_refused" and not client.settled:
                self._context.count_refusal(error)
            raise
        client.settled[exchange.shape] = exchange.query
        if replies and not client.pin:
            replies.learn_capabilities(client.key, client.learned)
        return outcome

    def _cannot_adapt(self, refusal: ParameterRefusedError) -> RowError | RunStoppedError:
        if self.client.pin:
            return RunStoppedError(f"{refusal}\nA locked run never adapts its settings. Calibrate and lock again.")
        return RowError(refusal.code, f"{refusal} If the model has changed, a fresh run adapts to it.")

    async def _send(self, exchange: _Exchange[T], *, ask_again_after: tuple[type[RowError], ...]) -> T:
        try:
            return await self._context.call(self.client.limiter, lambda: self._attempt(exchange))
        except ask_again_after:
            return await self._context.call(self.client.limiter, lambda: self._attempt(exchange))

    async def _attempt(self, exchange: _Exchange[T]) -> T:
        reply, cost = await self._charged(exchange.request)
        readable = False
        try:
            if (pin := self.client.pin) and reply.served_model and not self.client.accepts(reply.served_model):
                raise RunStoppedError(
                    f"{self.name} now serves '{reply.served_model}', but the lock pins '{pin.served}'. "
                    "Calibrate afresh, then lock again."
                )
            outcome = exchange.read(reply.body)
            readable = True
            return outcome
        finally:
            most = self.most_cost(exchange.request) if cost is None else None
            record = partial(self._context.journal.record, readable=readable, most_cost=most)
            exchange.log.append(await record(exchange.key, self._account, exchange.request, reply, cost))

    async def _charged(self, request: Request) -> tuple[Reply, float | None]:
        """Send the request under the budget. Gives the reply, and its cost if that is known."""
        context, spec = self._context, self.client.spec
        most = (self.most_cost(request) or 0.0) if context.budget else 0.0
        async with context.budget.hold(most, spec.timeout) if context.budget else nullcontext(Charge(0)) as charge:
            try:
                context.check_running()
                reply = await self._model.send(request)
            except CalibrantError as error:
                if not (isinstance(error, RowError) and error.may_be_billed):
                    charge.cost = 0.0
                elif bound := self.most_cost(request):
                    await context.journal.record_lost(self._account, bound)
                raise
            self.client.served_model = reply.served_model
            if (cost := cost_of(spec, reply.usage, reply.served_model)) is not None:
                charge.cost = cost
            return reply, cost
