"""Names as people spell them."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Actual Output`, `actual-output` and `actualOutput` name the same column."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name)).rstrip(".:").casefold()
