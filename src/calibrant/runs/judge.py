"""The judge that scoring is handed: a model behind the journal, the limiter and the budget."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from calibrant.core.errors import CalibrantError, RowError, RunStoppedError, UnreadableReplyError
from calibrant.core.hashing import digest
from calibrant.core.judging import Answer, Call, Inquiry, NoProbabilitiesError
from calibrant.core.notices import notices
from calibrant.judges.base import ParameterRefusedError, Reply, Request, Usage
from calibrant.judges.prices import cost_of
from calibrant.judges.replies import json_object
from calibrant.runs.budget import Charge
from calibrant.runs.channels import Channel, Shape
from calibrant.runs.session import Session

T = TypeVar("T")

_CACHE_WRITE_PREMIUM = 1.25


class _DialectChangedError(Exception):
    """The request has to be built again."""


@dataclass(frozen=True, slots=True)
class _Errand(Generic[T]):
    request: Request
    key: str
    inquiry: Inquiry | None
    read: Callable[[str], T]
    log: list[Call]
    dialect: Mapping[str, Any]

    @property
    def shape(self) -> Shape:
        return shape_of(self.inquiry)


def shape_of(inquiry: Inquiry | None) -> Shape:
    return (inquiry.wants, inquiry.temperature > 0) if inquiry else ("writing", False)


class JournalledJudge:
    def __init__(self, channel: Channel, session: Session, account: str) -> None:
        """Its spending is booked to `account`."""
        self.channel = channel
        self._model = channel.model
        self._session = session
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

    def request(self, inquiry: Inquiry) -> Request:
        return self._model.request(inquiry)

    def key(self, request: Mapping[str, Any], draw: int) -> str:
        return digest([self.channel.key, request, draw], 32)

    async def ask(self, inquiry: Inquiry, log: list[Call]) -> tuple[Answer, ...]:
        def build() -> Request:
            if inquiry.wants == "probabilities" and not self._model.gives_probabilities:
                raise NoProbabilitiesError
            return self._model.request(inquiry)

        return await self._exchange(build, lambda body: self._model.read(inquiry, body), inquiry, log)

    async def write(self, instruction: str, brief: str, schema: Mapping[str, Any], read: Callable[[Any], T]) -> T:
        """Ask for a JSON object that fits `schema`. `read` may raise `UnreadableReplyError` to ask again."""
        return await self._exchange(
            lambda: self._model.writing_request(instruction, brief, schema),
            lambda body: read(json_object(self._model.text(body))),
            None,
            [],
        )

    def most_cost(self, request: Mapping[str, Any]) -> float | None:
        """No tokenizer makes more tokens than there are bytes."""
        size = len(json.dumps(request, ensure_ascii=False).encode())
        usage = Usage(round(size * _CACHE_WRITE_PREMIUM), self._model.most_output_tokens(dict(request)))
        return cost_of(self.channel.spec, usage)

    async def _exchange(
        self, build: Callable[[], Request], read: Callable[[str], T], inquiry: Inquiry | None, log: list[Call]
    ) -> T:
        while True:
            request = build()
            key = self.key(request, inquiry.draw if inquiry else 0)
            try:
                return await self._once(_Errand(request, key, inquiry, read, log, self._model.dialect))
            except _DialectChangedError:
                continue

    async def _once(self, errand: _Errand[T]) -> T:
        """Identical requests take turns, so that all but the first are served by the journal."""
        in_flight, mine = self.channel.in_flight, (self._session.journal.origin, errand.key)
        while twin := in_flight.get(mine):
            await twin.wait()
        finished = in_flight[mine] = asyncio.Event()
        try:
            return await self._look_up_or_pay(errand)
        finally:
            del in_flight[mine]
            finished.set()

    async def _look_up_or_pay(self, errand: _Errand[T]) -> T:
        session = self._session
        claims = None if session.fresh else session.journal.claims
        while True:
            call = await session.journal.look_up(errand.key, errand.request, own_only=session.fresh)
            if call and self.channel.accepts(call.served_model):
                self.channel.settled.setdefault(errand.shape, errand.inquiry)
                session.answering.add(self.channel.limiter)
                errand.log.append(call)
                return errand.read(call.reply)
            if session.stored_only:
                raise RowError("not_stored", "The judge has not been asked this yet.")
            if claims is None:
                return await self._pay(errand)
            if await claims.take(errand.key):
                answered = False
                try:
                    outcome, answered = await self._pay(errand), True
                    return outcome
                finally:
                    claims.end(errand.key, answered=answered)
            await claims.pause()
            session.check_running()

    async def _pay(self, errand: _Errand[T]) -> T:
        channel = self.channel
        if errand.shape not in channel.settled:
            async with channel.first_request:
                if errand.shape not in channel.settled and errand.dialect is self._model.dialect:
                    return await self._settle(errand)
        if errand.dialect is not self._model.dialect:
            raise _DialectChangedError
        try:
            return await self._send(errand, ask_again_after=(UnreadableReplyError, ParameterRefusedError))
        except ParameterRefusedError as refusal:
            raise self._cannot_adapt(refusal) from None

    async def _settle(self, errand: _Errand[T]) -> T:
        channel, replies = self.channel, self._session.journal.replies
        try:
            outcome = await self._send(errand, ask_again_after=(UnreadableReplyError,))
        except ParameterRefusedError as refusal:
            if not channel.adapt(refusal.change):
                raise self._cannot_adapt(refusal) from None
            notices.info("Adapting to the judge, with %s. %s", refusal.change, refusal)
            raise _DialectChangedError from None
        except RowError as error:
            # The parameters were accepted, and a request that asks for no probabilities has no more to learn.
            if error.code in ("unreadable_reply", "blocked") and errand.log and errand.shape[0] != "probabilities":
                channel.settled[errand.shape] = errand.inquiry
            raise
        channel.settled[errand.shape] = errand.inquiry
        if replies and not channel.pin:
            replies.learn_dialect(channel.key, channel.learned)
        return outcome

    def _cannot_adapt(self, refusal: ParameterRefusedError) -> RowError | RunStoppedError:
        if self.channel.pin:
            return RunStoppedError(f"{refusal}\nA locked run never adapts its settings. Calibrate and lock again.")
        return RowError(refusal.code, f"{refusal} If the model has changed, run with --fresh to adapt to it.")

    async def _send(self, errand: _Errand[T], *, ask_again_after: tuple[type[RowError], ...]) -> T:
        try:
            return await self._session.call(self.channel.limiter, lambda: self._attempt(errand))
        except ask_again_after:
            return await self._session.call(self.channel.limiter, lambda: self._attempt(errand))

    async def _attempt(self, errand: _Errand[T]) -> T:
        reply, cost = await self._charged(errand.request)
        readable = False
        try:
            if (pin := self.channel.pin) and reply.served_model and not self.channel.accepts(reply.served_model):
                raise RunStoppedError(
                    f"{self.name} now serves '{reply.served_model}', but the lock pins '{pin.served}'. "
                    "Run `calibrant calibrate --fresh`, then `calibrant lock`."
                )
            outcome = errand.read(reply.body)
            readable = True
            return outcome
        finally:
            most = self.most_cost(errand.request) if cost is None else None
            record = partial(self._session.journal.record, readable=readable, most_cost=most)
            errand.log.append(await record(errand.key, self._account, errand.request, reply, cost))

    async def _charged(self, request: Request) -> tuple[Reply, float | None]:
        """Send the request under the budget. Gives the reply, and its cost if that is known."""
        session, spec = self._session, self.channel.spec
        most = (self.most_cost(request) or 0.0) if session.budget else 0.0
        async with session.budget.hold(most, spec.timeout) if session.budget else nullcontext(Charge(0)) as charge:
            try:
                session.check_running()
                reply = await self._model.send(request)
            except CalibrantError as error:
                if not (isinstance(error, RowError) and error.may_be_billed):
                    charge.cost = 0.0
                elif bound := self.most_cost(request):
                    await session.journal.record_lost(self._account, bound)
                raise
            if (cost := cost_of(spec, reply.usage)) is not None:
                charge.cost = cost
            return reply, cost
