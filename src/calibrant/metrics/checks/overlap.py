"""ROUGE, BLEU and chrF, as their reference implementations give them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from calibrant.core.errors import RowError
from calibrant.metrics.checks.text import tokens

_BEYOND_ASCII = regex.compile(r"(?V1)[[\p{L}\p{M}]--\p{ASCII}]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_MOST_WORD_PAIRS = 9_000_000
"""ROUGE-L fills a table with a cell for each."""


class _AnyScript:
    """The library's own tokenizer keeps a to z and digits alone, so Russian would score 0, and "año" equal "aéo"."""

    def tokenize(self, text: str) -> list[str]:
        return tokens(text.casefold())


def overlap(kind: str, variant: str, text: str, references: Sequence[str]) -> float:
    whole = " ".join([text, *references])
    if kind != "rouge":
        scorer = _sacrebleu(kind, by_character=bool(_UNSPACED.search(whole)))
        return min(1.0, float(scorer.sentence_score(text, references).score) / 100)
    if variant == "l" and len(tokens(text)) * sum(len(tokens(each)) for each in references) > _MOST_WORD_PAIRS:
        raise RowError("check_failed", "The texts are too long for ROUGE-L: about 3,000 words each. Use `variant: 2`.")
    name = f"rouge{variant.upper()}"
    return float(_rouge(name, is_ascii=not _BEYOND_ASCII.search(whole)).score_multi(references, text)[name].fmeasure)


@cache
def _rouge(name: str, *, is_ascii: bool) -> Any:
    from rouge_score import rouge_scorer, tokenizers

    return rouge_scorer.RougeScorer([name], tokenizer=tokenizers.DefaultTokenizer() if is_ascii else _AnyScript())


@cache
def _sacrebleu(kind: str, *, by_character: bool) -> Any:
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    return CHRF() if kind == "chrf" else BLEU(effective_order=True, tokenize="char" if by_character else None)
