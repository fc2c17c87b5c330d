"""Custom LLM-judge metrics, calibrated against people and pinned."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so `import calibrant` loads no dependency. __init__.pyi has the same for editors.
_HOMES = {
    "api.calibrating": ("align", "calibrate", "disagreements", "discover", "stability"),
    "api.evaluating": ("Evaluation", "aevaluate", "evaluate"),
    "api.history": ("compare", "events"),
    "api.scoring": ("aassert_passes", "ascore", "assert_passes", "score"),
    "core.case": ("Case",),
    "core.errors": ("CalibrantError",),
    "core.result": ("Result",),
    "metrics.checks_only": ("Checks",),
    "metrics.claims": ("Claims",),
    "metrics.custom_eval": ("CustomEval",),
    "metrics.g_eval": ("GEval",),
    "metrics.metric": ("Metric",),
    "metrics.pairwise": ("Pairwise",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)
__dir__ = __all__.copy


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'calibrant' has no attribute '{name}'")
