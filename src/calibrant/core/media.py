"""Images and other media inside a row. Their bytes are never part of a text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from calibrant.core.hashing import digest

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w=.-]+)*;base64,")
_OTHER_PARTS = ("input_audio", "audio", "file", "input_file", "document", "video", "video_url")
_HOLDS_A_FILE = {"data", "file_data", "file_id", "file_url"}


@dataclass(frozen=True, slots=True)
class Media:
    kind: str
    """Such as `image` or `audio`."""
    url: str
    """An address, or a `data:` URL. Empty where the part holds neither, as with a provider's file id."""

    @property
    def name(self) -> str:
        """What stands for it in a text."""
        return f"[{self.kind} {digest(self.url, 6)}]"

    @property
    def inline(self) -> tuple[str, str] | None:
        """The media type and the base64 of a `data:` URL."""
        start = _DATA_URL.match(self.url)
        return (start[1], self.url[start.end() :]) if start else None


class TextsWithMedia(dict[str, str]):
    """Texts by name, and the media that they name."""

    media: tuple[Media, ...] = ()


def as_media(part: Any) -> Media | None:
    """What a part of a message holds, in OpenAI's, Anthropic's or OpenTelemetry's form, if that is not text."""
    if isinstance(part, str):
        start = part.startswith("data:") and _DATA_URL.match(part)
        return Media(start[1].partition("/")[0], part) if start else None
    if not isinstance(part, dict):
        return None
    kind, source = part.get("type"), part.get("source")
    if kind in ("image_url", "input_image"):
        url = part.get("image_url")
        return Media("image", str((url.get("url") if isinstance(url, dict) else url) or ""))
    if kind == "image" and isinstance(source, dict):
        return Media("image", str(source.get("url") or _data_url(source.get("media_type"), source.get("data"))))
    if kind in ("blob", "uri") and (part.get("uri") or part.get("mime_type")):
        url = str(part.get("uri") or _data_url(part["mime_type"], part.get("content")))
        return Media(str(part.get("modality") or part.get("mime_type") or "file").partition("/")[0][:20], url)
    held = part.get(kind, source or part) if kind in _OTHER_PARTS else None
    if kind == "document" and isinstance(source, dict) and source.get("type") == "url":
        return Media("file", "")
    has_bytes = isinstance(held, dict) and held.get("type") != "text" and _HOLDS_A_FILE & held.keys()
    return Media("file", "") if has_bytes else None


def _data_url(media_type: object, data: object) -> str:
    return f"data:{media_type};base64,{data}" if media_type and data else ""


def media_in(value: Any) -> Iterator[Media]:
    if media := as_media(value):
        yield media
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from media_in(item)


def named(value: Any) -> Any:
    """The value with each medium's name in its place."""
    if media := as_media(value):
        return media.name
    if isinstance(value, dict):
        return {key: named(item) for key, item in value.items()}
    return [named(item) for item in value] if isinstance(value, list) else value
