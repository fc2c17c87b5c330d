"""A trained head: a linear model on the local judge's hidden state, kept in a safetensors file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

from calibrant.core.case import Case
from calibrant.core.hashing import digest

FORMAT = 1
DEPTH = 0.55
"""The share of the model's layers that a new head reads after. A middle layer serves as well as the last."""


@dataclass(frozen=True, eq=False)
class Head:
    judge: str
    depth: float = DEPTH
    wording: str = ""
    """A hash of the parts of the metric that the judge reads."""
    request: str = ""
    """A hash of the request without a row: our prompt, the model and its revision."""
    models: Any = None
    """A matrix with a row for each model: its weights, then its intercept. None before training."""
    model_of: Mapping[str, int] = field(default_factory=dict)
    """For the mark of each row and group that it was trained on, a model that was trained without that group."""

    def score(self, state: Sequence[float], case: Case) -> float:
        """The first model scores new rows. It nearly recites its own, so those go to the others."""
        if self.models is None:
            return 0.5
        model = self.models[next(filter(None, map(self.model_of.get, marks_of(case))), 0)]
        return min(1.0, max(0.0, float(model[:-1] @ state + model[-1])))

    @cached_property
    def content(self) -> bytes:
        import numpy as np
        from safetensors.numpy import save

        about = {"format": FORMAT, **{name: getattr(self, name) for name in _ABOUT}}
        # The format's own metadata is written in no fixed order, which would change the hash.
        encoded = np.frombuffer(json.dumps(about, sort_keys=True).encode(), np.uint8)
        return save({"about": encoded, **({} if self.models is None else {"models": self.models})})

    @cached_property
    def digest(self) -> str:
        """Of all that it holds, however the file lays that out."""
        numbers = b"" if self.models is None else self.models.tobytes()
        about = json.dumps([getattr(self, name) for name in _ABOUT], sort_keys=True)
        return hashlib.sha256(about.encode() + numbers).hexdigest()[:12]

    @classmethod
    @lru_cache(maxsize=32)
    def read(cls, content: bytes) -> Self:
        """Raises `ValueError` for anything but a whole head."""
        import numpy as np
        from safetensors import SafetensorError
        from safetensors.numpy import load

        try:
            tensors = load(content)
            about, models = json.loads(tensors["about"].tobytes()), tensors["models"]
            if about.pop("format") == FORMAT and models.ndim == 2 and np.isfinite(models).all():
                return cls(**about, models=models)
        except (SafetensorError, LookupError, TypeError, ValueError):
            pass
        raise ValueError("it is damaged, or was not written by this version of Calibrant")


def marks_of(case: Case) -> list[str]:
    return [case.mark, digest(["group", case.group], 8)] if case.group else [case.mark]


_ABOUT = ("judge", "depth", "wording", "request", "model_of")
