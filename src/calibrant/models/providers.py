"""From a judge's id to its model."""

from collections.abc import Callable

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import FUNCTION, ModelSpec
from calibrant.core.registry import Registry
from calibrant.models.base import Model

PROVIDERS: Registry[Callable[[ModelSpec], Model]] = Registry("calibrant.providers")


def judge_forms() -> str:
    hosted = (f"{name}/{'DEPLOYMENT' if name == 'azure' else 'MODEL'}" for name in PROVIDERS if name != "local")
    return ", ".join(["local (needs no key)", "local/HUB_ID_OR_FOLDER", *hosted])


def open_model(spec: ModelSpec) -> Model:
    """Quick, and contacts nobody."""
    provider, _, model_id = spec.model.partition("/")
    if provider == FUNCTION:
        from calibrant.models.function import FunctionModel

        return FunctionModel(spec)
    if provider not in PROVIDERS or not (model_id or provider == "local"):
        raise UsageError(f"'{spec.model}' is not a judge. Use {judge_forms()}, or a name from calibrant.yaml.")
    return PROVIDERS[provider](spec)
