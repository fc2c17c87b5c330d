"""From a judge's id to its model."""

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.judges.anthropic import AnthropicModel
from calibrant.judges.base import Model
from calibrant.judges.gemini import GeminiModel
from calibrant.judges.local import LocalModel
from calibrant.judges.openai import OpenAIModel

_HOSTED: dict[str, type[OpenAIModel | AnthropicModel | GeminiModel]] = {
    "openai": OpenAIModel,
    "azure": OpenAIModel,
    "anthropic": AnthropicModel,
    "gemini": GeminiModel,
    "ollama": OpenAIModel,
    "vllm": OpenAIModel,
    "openrouter": OpenAIModel,
}

JUDGE_FORMS = "local (needs no key), local/HUB_ID_OR_FOLDER, " + ", ".join(
    f"{provider}/MODEL" for provider in _HOSTED
).replace("azure/MODEL", "azure/DEPLOYMENT")


def open_model(spec: ModelSpec) -> Model:
    """Quick, and contacts nobody."""
    provider, _, model_id = spec.model.partition("/")
    if provider == "local":
        return LocalModel(model_id or None)
    if provider not in _HOSTED or not model_id:
        raise UsageError(f"'{spec.model}' is not a judge. Use {JUDGE_FORMS}, or a name from calibrant.yaml.")
    return _HOSTED[provider](spec)
