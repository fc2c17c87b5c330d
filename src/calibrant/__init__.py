"""Custom LLM-judge metrics, calibrated against people and pinned."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant.api.calibrating import calibrate
    from calibrant.api.evaluating import Evaluation, aevaluate, evaluate
    from calibrant.api.scoring import aassert_passes, ascore, assert_passes, score
    from calibrant.core.case import Case
    from calibrant.core.errors import CalibrantError
    from calibrant.core.result import Result
    from calibrant.metrics.checks_only import Checks
    from calibrant.metrics.custom_eval import CustomEval
    from calibrant.metrics.g_eval import GEval
    from calibrant.metrics.metric import Metric

__all__ = [
    "CalibrantError",
    "Case",
    "Checks",
    "CustomEval",
    "Evaluation",
    "GEval",
    "Metric",
    "Result",
    "aassert_passes",
    "aevaluate",
    "ascore",
    "assert_passes",
    "calibrate",
    "evaluate",
    "score",
]

# Each name is imported on first use, so that `import calibrant` costs pytest and the command line nothing.
_HOMES = {
    "api.calibrating": ("calibrate",),
    "api.evaluating": ("Evaluation", "aevaluate", "evaluate"),
    "api.scoring": ("aassert_passes", "ascore", "assert_passes", "score"),
    "core.case": ("Case",),
    "core.errors": ("CalibrantError",),
    "metrics.checks_only": ("Checks",),
    "metrics.custom_eval": ("CustomEval",),
    "metrics.g_eval": ("GEval",),
    "metrics.metric": ("Metric",),
    "core.result": ("Result",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'calibrant' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
