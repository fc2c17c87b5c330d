"""Which family a model belongs to, by the name under which it is served."""

import re
from collections.abc import Iterable

_FAMILIES = {
    "gpt": r"(chat)?gpt|davinci|o\d",
    "claude": "claude|opus|sonnet|haiku",
    "gemini": "gemini|gemma|palm",
    "llama": "(code|tiny)?llama",
    "qwen": "qwen|qwq",
    "mistral": "(mis|mix|minis|magis|codes|devs|pix)tral",
    "command": "command|cohere",
    "deepseek": "deepseek",
    "glm": "(chat)?glm",
    "granite": "granite",
    "grok": "grok",
    "kimi": "kimi",
    "minimax": "minimax",
    "nova": "nova",
    "olmo": "olmo",
    "phi": "phi",
    "smollm": "smollm",
}


def family_of(models: Iterable[str]) -> str | None:
    """None unless every name tells one and the same family. A distilled model's name may tell two."""
    told = [
        {family for family, pattern in _FAMILIES.items() if re.search(rf"(?<![a-z0-9])({pattern})(?![a-z])", name)}
        for name in (model.rpartition("/")[2].lower() for model in models)
    ]
    families = set().union(*told)
    return families.pop() if all(told) and len(families) == 1 else None
