"""How a definition names its judge: by id, with settings, or as a composite of other judges."""

from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator

from calibrant.core.definition import Definition, Share, Text


class Price(Definition):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelSpec(Definition):
    model: Text
    """Such as `openai/gpt-6-luna`, `anthropic/claude-haiku-5-5` or `local`."""
    base_url: str | None = Field(default=None, pattern=r"^https?://")
    """A server other than the provider's. It is sent no key unless `api_key_env` names one."""
    api_key_env: Text | None = None
    """The environment variable that holds the key."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=120, gt=0)
    """Seconds to wait for one reply."""
    price: Price | None = None
    """Overrides the bundled price table."""


class PanelSpec(Definition):
    panel: tuple["JudgeSpec", ...] = Field(min_length=2, max_length=10)
    """The score is the mean of these judges' scores."""


class EscalationSpec(Definition):
    cheap: "JudgeSpec"
    strong: "JudgeSpec"
    low: Share = 0.2
    """The cheap judge decides a row that it scores below this."""
    high: Share = 0.8
    """The cheap judge decides a row that it scores above this."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self


def _form(spec: object) -> str:
    keys = spec if isinstance(spec, dict) else vars(spec) if isinstance(spec, Definition) else None
    if keys is None:
        return "(id)"
    if "panel" in keys:
        return "(panel)"
    return "(escalation)" if "cheap" in keys or "strong" in keys else "(model)"


JudgeSpec = Annotated[
    Annotated[Text, Tag("(id)")]
    | Annotated[ModelSpec, Tag("(model)")]
    | Annotated[PanelSpec, Tag("(panel)")]
    | Annotated[EscalationSpec, Tag("(escalation)")],
    Discriminator(_form),
]
