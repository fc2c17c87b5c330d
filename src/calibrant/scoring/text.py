"""Words and sentences in any script."""

import unicodedata

import regex

# These scripts put no space between words, or attach particles to them, so any position may be a boundary.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_INSIDE_A_WORD = regex.compile(rf"(?V1)(?<=[\w--[{_UNSPACED}]])(?=[\w--[{_UNSPACED}]])")
_INSIDE_A_NUMBER = regex.compile(r"(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)")
_WORD = regex.compile(r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}]|[\S--[\p{Han}\p{Hiragana}\p{Katakana}]]++")
_ABBREVIATION = r"(?<!\b(?:Mr|Mrs|Ms|Dr|Prof|St|Fig|vs|approx|e\.g|i\.e|et al|U\.S))"
_CITATIONS = r"(?:[ \t]?\[[^\[\]\n]{1,80}\])*"
# A citation after the full stop belongs to the sentence before it. A list's "1." ends no sentence.
_SENTENCE_END = regex.compile(
    rf"(?m)(?:(?:{_ABBREVIATION}(?<!^[ \t]{{0,8}}\d{{1,3}})\.|[!?…؟।])[\"'”’)]?{_CITATIONS}(?=\s|$)(?![ \t]\p{{Ll}})"
    rf"|[。！？]{_CITATIONS}|\n)\K"
)
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
_QUOTES = str.maketrans("’‘“”", "''\"\"")


def comparable(text: str, *, ignore_case: bool) -> str:
    """The text with differences that readers do not see removed: Unicode forms, quote styles, spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_QUOTES)
    return " ".join((text.casefold() if ignore_case else text).split())


def holds_whole_words(text: str, words: str) -> bool:
    start = text.find(words)
    while start >= 0:
        if _is_boundary(text, start) and _is_boundary(text, start + len(words)):
            return True
        start = text.find(words, start + 1)
    return False


def _is_boundary(text: str, position: int) -> bool:
    return not _INSIDE_A_WORD.match(text, position) and not _INSIDE_A_NUMBER.match(text, position)


def count_words(text: str) -> int:
    """Runs of characters between spaces. Each Chinese or Japanese character counts as one."""
    return sum(1 for word in _WORD.finditer(text) if _LETTER_OR_DIGIT.search(word[0]))


def sentences(text: str) -> list[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if _LETTER_OR_DIGIT.search(piece)]
