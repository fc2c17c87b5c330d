"""Fetching a row's outputs from each variant of an experiment. One variant's trouble stays its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant.core.case import BASELINE, LATENCY, Case
from calibrant.core.errors import RowError, RunStoppedError
from calibrant.core.judging import Call
from calibrant.metrics.grade import gather_all
from calibrant.models.context import RunContext
from calibrant.runs.targets import Target


@dataclass(frozen=True)
class Fetched:
    fields: Mapping[str, Any]
    calls: Sequence[Call] = ()
    error: RowError | None = None
    pairwise_error: RowError | None = None
    """The first variant gave nothing to compare with."""


class Variants:
    def __init__(self, sources: Mapping[str, Target | str], run: RunContext) -> None:
        """A text is the column that holds the variant's outputs."""
        self._sources, self._run = sources, run
        self._contexts = {name: RunContext(run.journal) for name in sources}

    async def fetch(self, case: Case, *, against_the_first: bool) -> dict[str, Fetched]:
        found: list[Fetched] = await gather_all(lambda name: self._fetch(name, case), self._sources)
        if against_the_first:
            found[1:] = [_beside(each, found[0]) for each in found[1:]]
        return dict(zip(self._sources, found, strict=True))

    async def _fetch(self, name: str, case: Case) -> Fetched:
        source = self._sources[name]
        try:
            if not isinstance(source, str):
                fields, call = await source.fetch(case, self._contexts[name], name)
                return Fetched(fields, [call])
            if case.value(source) is None:
                raise RowError("missing_value", f"The row's {source} is null.")
            return Fetched({"actual_output": case.value(source), LATENCY: None})
        except (RowError, RunStoppedError) as error:
            self._run.check_running()
            return Fetched({"actual_output": None}, error=RowError(_code_of(error), str(error)))


def _code_of(error: RowError | RunStoppedError) -> str:
    """A row that was turned away, or never sent, says nothing of how well the variant would have answered."""
    return "not_asked" if isinstance(error, RunStoppedError) or error.code == "rate_limited" else "application_failed"


def _beside(own: Fetched, first: Fetched) -> Fetched:
    fields = {**own.fields, BASELINE: first.fields.get("actual_output")}
    if not first.error:
        return replace(own, fields=fields)
    codes = {each.code for each in (own.error, first.error) if each}
    code = "not_asked" if "not_asked" in codes else "both_failed" if own.error else "baseline_failed"
    return replace(
        own, fields=fields, pairwise_error=RowError(code, f"The first variant gave no output. {first.error}")
    )
