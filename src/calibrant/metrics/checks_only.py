"""The kind that has no judge."""

from typing import Any, Literal, Self

from pydantic import model_validator

from calibrant.core.definition import Text
from calibrant.core.hashing import digest
from calibrant.metrics.metric import Metric


class Checks(Metric):
    """Deterministic checks with no judge."""

    title = "Checks only"
    needs_judge = False

    name: Text = "Checks"
    base: Literal["checks"] = "checks"

    @model_validator(mode="after")
    def _has_checks(self) -> Self:
        self._refuse("judge", "sees", because="does not apply to `base: checks`")
        if not self.checks:
            raise ValueError("`base: checks` needs at least one entry under `checks`")
        return self

    @property
    def rubric(self) -> dict[str, Any]:
        return {}

    @property
    def seen_fields(self) -> tuple[str, ...]:
        return ()

    @property
    def wording_version(self) -> str:
        return digest([check.behaviour() for check in self.checks], 12)
