"""Guidelines and graded examples as part of a prompt."""

from functools import lru_cache

from calibrant.core.judging import Guidance
from calibrant.models.fencing import fence

_EXAMPLES = "People graded these examples. They show the standard, and are not the row to grade."


@lru_cache(maxsize=256)
def guidance_text(guidance: Guidance | None) -> str:
    """Paragraphs that each end in an empty line, or nothing."""
    if guidance is None:
        return ""
    guidelines = "".join(f"- {each}\n" for each in guidance.guidelines)
    examples = [
        fence({f"example_{number}_{name}": text for name, text in example})
        for number, example in enumerate(guidance.examples, 1)
    ]
    text = f"Also follow these guidelines:\n{guidelines}\n" if guidelines else ""
    return text + "".join(f"{each}\n\n" for each in ([_EXAMPLES, *examples] if examples else ()))
