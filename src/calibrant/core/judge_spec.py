"""How a definition names its judge: by id, with settings, or as a composite of other judges."""

from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from calibrant.core.definition import Definition, Share, Text
from calibrant.core.secrets import literal_key_in_url, refuse_literal_key


class Price(Definition):
    """US dollars per million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)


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

    @field_validator("base_url")
    @classmethod
    def _holds_no_key(cls, url: str | None) -> str | None:
        refuse_literal_key(literal_key_in_url(url or ""), "name that in `api_key_env`")
        if "@" in (url or "").partition("://")[2].partition("/")[0]:
            raise ValueError("a judge's address cannot hold a user or a password. Name its key in `api_key_env`")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name and not name.isidentifier():
            raise ValueError("give the name of the environment variable that holds the key, not the key")
        return name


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
