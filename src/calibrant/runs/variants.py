"""Fetching a row's outputs from each variant of an experiment. One variant's trouble stays its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant.core.case import BASELINE, Case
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


class Variants:
    def __init__(self, sources: Mapping[str, Target | str], run: RunContext) -> None:
        """A text is the column that holds the variant's outputs."""
        self._sources, self._run = sources, run
        self._contexts = {name: RunContext(run.journal) for name in sources}

    async def fetch(self, case: Case, *, against_the_first: bool) -> dict[str, Fetched]:
        found: list[Fetched] = await gather_all(lambda name: self._fetch(name, case), self._sources)
        if against_the_first:
            baseline = {BASELINE: found[0].fields.get("actual_output")}
            found[1:] = [Fetched({**each.fields, **baseline}, each.calls, each.error) for each in found[1:]]
        return dict(zip(self._sources, found, strict=True))

    async def _fetch(self, name: str, case: Case) -> Fetched:
        source = self._sources[name]
        try:
            if not isinstance(source, str):
                fields, call = await source.fetch(case, self._contexts[name], name)
                return Fetched(fields, [call])
            if case.value(source) is None:
                raise RowError("missing_value", f"The row's {source} is null.")
            return Fetched({"actual_output": case.value(source)})
        except (RowError, RunStoppedError) as error:
            self._run.check_running()
            return Fetched({"actual_output": None}, error=RowError("application_failed", str(error)))
