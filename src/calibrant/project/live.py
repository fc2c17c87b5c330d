"""What makes a plan a monitor: the settings under `live`."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from calibrant.core.definition import AnyCase, Definition, OneOrMore, Share, Text, Texts
from calibrant.core.secrets import literal_key_in, literal_key_in_url, refuse_literal_key
from calibrant.metrics.checks.definitions import Pattern

_FIRST_MONDAY = 4
"""In days since the epoch. Weekly windows start on Mondays."""

PersonalData = Literal["email", "phone", "card", "iban", "ssn", "ip"]


class OwnPattern(Definition):
    pattern: Pattern
    name: Text = "redacted"
    """A match becomes `[name]`."""


def _redaction_form(entry: object) -> str:
    return "(kind)" if isinstance(entry, str) else "(pattern)"


Redaction = Annotated[
    Annotated[Literal["all"] | PersonalData, AnyCase, Tag("(kind)")] | Annotated[OwnPattern, Tag("(pattern)")],
    Discriminator(_redaction_form),
]


SecretReference = Annotated[str, Field(pattern=r"^\$\{CALIBRANT_SECRET_\w+\}$")]


class Webhook(Definition):
    url: str = Field(pattern=r"^(https?://[^/]|\$\{)")
    """It may be, or hold, a `${CALIBRANT_SECRET_NAME}`."""
    secret: SecretReference
    """The variable that holds the signing key, as `${CALIBRANT_SECRET_NAME}`."""

    @field_validator("url")
    @classmethod
    def _holds_no_key(cls, url: str) -> str:
        refuse_literal_key(literal_key_in_url(url))
        return url


class Destination(Definition):
    url: str = Field(pattern=r"^https?://[^/]")
    """The server's address, without the path of its API."""
    headers: dict[Text, Text] = {}

    @model_validator(mode="after")
    def _holds_no_key(self) -> Self:
        refuse_literal_key(literal_key_in_url(self.url) or literal_key_in(self.headers))
        return self


class Langfuse(Destination):
    public_key: Text
    secret_key: SecretReference


class Phoenix(Destination):
    api_key: SecretReference | None = None


class Export(Definition):
    """Where each result is sent."""

    otlp: Destination | None = None
    """As the OpenTelemetry event `gen_ai.evaluation.result`."""
    langfuse: Langfuse | None = None
    phoenix: Phoenix | None = None

    @property
    def destinations(self) -> dict[str, Destination]:
        return {name: each for name, each in self if each}


class Live(Definition):
    sample: Share = 1.0
    """The share of events that are scored, chosen by a hash of the id."""
    check_all: bool = False
    """Run the checks on the other events too."""
    daily_budget: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """US dollars for the judge in one UTC day. Past it, events count as not sampled."""
    max_backlog: int = Field(default=100_000, ge=1)
    """With this many events waiting, more are refused with 429."""
    redact: Annotated[tuple[Redaction, ...], OneOrMore] = ()
    """What to remove before an event is stored or judged."""
    retention_days: float | None = Field(default=None, ge=0)
    """The age from which `calibrant prune` deletes events. The default is its `--older-than`."""
    window_days: int = Field(default=7, ge=1, le=91)
    labels_per_window: int = Field(default=50, ge=0, le=1000)
    """The rows that each window sends to the labelling queue, for each judged metric."""
    track: Texts = Field(default=(), max_length=20)
    """Fields to watch for a shift in traffic, beside the texts' lengths and the input's script."""
    sentinels: int = Field(default=30, ge=0, le=200)
    """Fixed rows that are judged afresh in each window, to see whether the judge drifts."""
    webhook: Webhook | None = None
    silence_hours: float = Field(default=24, ge=0)
    """After this long without an event, the feed counts as silent. 0 turns that off."""
    export: Export = Field(default_factory=Export)
    operations: Texts = ()
    """Of OpenTelemetry spans, take only those with one of these `gen_ai.operation.name`s."""

    @model_validator(mode="after")
    def _covers_both_verdicts(self) -> Self:
        if self.labels_per_window == 1:
            raise ValueError("`labels_per_window` must cover passes and failures. Use 2 or more, or 0 for none")
        return self

    def window_start(self, day: int) -> int:
        """The first day of the window that holds this one."""
        return day - (day - _FIRST_MONDAY) % self.window_days
