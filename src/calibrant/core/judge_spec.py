"""How a definition names its judge: by id, with settings, or as a composite of other judges."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PrivateAttr, Tag, field_validator, model_validator

from calibrant.core.definition import AnyCase, Definition, Share, Text
from calibrant.core.functions import function_hash, function_name
from calibrant.core.secrets import literal_key_in, literal_key_in_url, refuse_literal_key

FUNCTION = "function"
"""The provider of a judge that is a Python function."""
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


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
    headers: dict[Text, Text] = {}
    """Sent with each request, as a gateway may ask. Write a secret as `${CALIBRANT_SECRET_NAME}`."""
    reasoning_effort: Annotated[Effort, AnyCase] | None = None
    """How hard the model thinks. The default is the least that it allows."""
    max_tokens: int | None = Field(default=None, ge=16)
    """The most tokens of one reply, its thinking included."""
    host: Text | None = None
    """On OpenRouter, the one host that may serve the model."""
    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _function_hash: str = PrivateAttr(default="")

    @classmethod
    def of_function(cls, function: Callable[..., Any]) -> Self:
        spec = cls(model=f"{FUNCTION}/{function_name(function)}")
        spec._function, spec._function_hash = function, function_hash(function)
        return spec

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def function(self) -> tuple[Callable[..., Any] | None, str]:
        """The Python function that judges, if one does, and a hash of what it was when it was given."""
        return self._function, self._function_hash

    def __hash__(self) -> int:
        return hash((self.model, self.base_url))

    @model_validator(mode="after")
    def _suits_its_provider(self) -> Self:
        refuse_literal_key(literal_key_in(self.headers))
        if self.provider == "local":
            self._refuse("headers", "reasoning_effort", "max_tokens", because="does not apply to the local judge")
        if self.provider != "openrouter":
            self._refuse("host", because="applies to OpenRouter alone; another server's address is `base_url`")
        return self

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


def as_spec(judge: Any) -> Any:
    return ModelSpec.of_function(judge) if callable(judge) else judge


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
    BeforeValidator(as_spec),
]
