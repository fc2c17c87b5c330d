"""What a call costs. An unknown price is None, never 0."""

from dataclasses import asdict
from functools import lru_cache

from calibrant.core.judge_spec import ModelSpec
from calibrant.models.base import Usage

_PRICE_LISTS = {
    "openai": "openai",
    "azure": "azure",
    "anthropic": "anthropic",
    "gemini": "google",
    "bedrock": "aws",
    "vertex": "google",
    "openrouter": "openrouter",
}


def cost_of(spec: ModelSpec, usage: Usage | None, served: str = "") -> float | None:
    """In US dollars."""
    if spec.provider == "local":
        return 0.0
    if usage is None:
        return None
    if spec.price:
        return (usage.input_tokens * spec.price.input + usage.output_tokens * spec.price.output) / 1e6
    if usage.cost is not None:
        return usage.cost
    # An Azure deployment may have any name, even another model's.
    return _listed_cost(f"azure/{served}" if spec.provider == "azure" and served else spec.model, usage)


@lru_cache(maxsize=4096)
def _listed_cost(model: str, usage: Usage) -> float | None:
    provider, _, model_id = model.partition("/")
    if provider not in _PRICE_LISTS:
        return None
    import genai_prices

    counts = genai_prices.Usage(**{name: count for name, count in asdict(usage).items() if name != "cost"})
    try:
        return float(genai_prices.calc_price(counts, model_id, provider_id=_PRICE_LISTS[provider]).total_price)
    except (LookupError, ValueError):
        return None
