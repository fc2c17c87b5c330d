"""Words and sentences in any script."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property

import regex

# These scripts put no space between words, or attach particles to them, so any position may be a boundary.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_INSIDE_A_WORD = regex.compile(rf"(?V1)(?<=[\w--[{_UNSPACED}]])(?=[\w--[{_UNSPACED}]])")
_TOKEN = regex.compile(rf"(?V1)[\w--[{_UNSPACED}]]++|[{_UNSPACED}]")
_SEARCHES_UNINDEXED = 50
_INSIDE_A_NUMBER = regex.compile(r"(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)")
_WORD = regex.compile(r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}]|[\S--[\p{Han}\p{Hiragana}\p{Katakana}]]++")
_ABBREVIATION = r"(?<!\b(?:Mr|Mrs|Ms|Dr|Prof|St|Fig|vs|approx|e\.g|i\.e|et al|U\.S))"
_CITATIONS = r"(?:[ \t]?\[[^\[\]\n]{1,80}\]){0,30}"
# A citation after the full stop belongs to the sentence before it. A list's "1." ends no sentence.
_SENTENCE_END = regex.compile(
    rf"(?m)(?:(?:{_ABBREVIATION}(?<!^[ \t]{{0,8}}\d{{1,3}})\.|[!?…؟।])[\"'”’)]?{_CITATIONS}(?=\s|$)(?![ \t]\p{{Ll}})"
    rf"|[。！？]{_CITATIONS}|\n)\K"
)
_CODE_BLOCK = regex.compile(r"(?ms)(^[ \t]*+```.*?(?:^[ \t]*+```[ \t]*+$|\Z))")
_GOES_ON = regex.compile(
    r"(?<=(?:^|\p{Lu}\p{Ll}*\s|\b(?:by|to|and)\s|[.!?]\s?|\n)\p{Lu}\.)[ ]"
    r"|(?<=\b(?i:no|nos|vol|pp?|art|sec|ca|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.)[ ]\d"
    r"|(?<=\b(?:Mt|Gen|Gov|Sen|Rev|Sgt|Capt|cf)\.)[ ]"
    r"|(?<=[\p{Ll},]\r?\n)\p{Ll}|[”’」』]"
)
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
_QUOTES = str.maketrans("’‘“”", "''\"\"")


def comparable(text: str, *, ignore_case: bool) -> str:
    """The text with differences that readers do not see removed: Unicode forms, quote styles, spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_QUOTES)
    return " ".join((text.casefold() if ignore_case else text).split())


class WordIndex:
    """Finds whole words in one text. After a few searches it indexes the text, so that each more costs little."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._searches = 0

    def holds(self, words: str) -> bool:
        self._searches += 1
        starts = self._scanned(words)
        if self._searches > _SEARCHES_UNINDEXED and (tokens := list(_TOKEN.finditer(words))):
            rarest = min(tokens, key=lambda token: len(self._places.get(token[0], ())))
            near = (place - rarest.start() for place in self._places.get(rarest[0], ()))
            starts = (start for start in near if start >= 0 and self._text.startswith(words, start))
        return any(_is_boundary(self._text, start) and _is_boundary(self._text, start + len(words)) for start in starts)

    def _scanned(self, words: str) -> Iterator[int]:
        start = -1
        while (start := self._text.find(words, start + 1)) >= 0:
            yield start

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for token in _TOKEN.finditer(self._text):
            places.setdefault(token[0], []).append(token.start())
        return places


def _is_boundary(text: str, position: int) -> bool:
    return not _INSIDE_A_WORD.match(text, position) and not _INSIDE_A_NUMBER.match(text, position)


def count_words(text: str) -> int:
    """Runs of characters between spaces. Each Chinese or Japanese character counts as one."""
    return sum(1 for word in _WORD.finditer(text) if _LETTER_OR_DIGIT.search(word[0]))


def sentences(text: str) -> list[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if _LETTER_OR_DIGIT.search(piece)]


def tokens(text: str) -> list[str]:
    """Words, or single characters of a script that has no spaces."""
    return _TOKEN.findall(text)


def statements(text: str) -> list[str]:
    """Sentences as they stand in the text. A code block is one, and neither an initial nor "No. 5" ends one."""
    found: list[str] = []
    for is_code, part in enumerate(_CODE_BLOCK.split(text)):
        start = 0
        for end in [*(() if is_code % 2 else (each.end() for each in _SENTENCE_END.finditer(part))), len(part)]:
            if end == len(part) or not _GOES_ON.match(part, end):
                found.append(part[start:end].strip())
                start = end
    return [each for each in found if _LETTER_OR_DIGIT.search(each)]
