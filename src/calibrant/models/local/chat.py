"""Turning a prompt into tokens, so that only the chat template can write control tokens."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoTokenizer

_SLOT = "CALIBRANT_MESSAGE"
# Some templates print today's date, which would change the answers from one day to the next.
_TODAY = re.compile(r"strftime_now\([^)]*\)")
_FIXED_DAY = "'1 January 2025'"
# Without this word, SmolLM3's template wraps the system message in a long one of its own.
_OVERRIDE = "/system_override"


class Chat:
    def __init__(self, folder: Path) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template")
        self._template = _TODAY.sub(_FIXED_DAY, self._tokenizer.get_chat_template())
        # The same vocabulary without the added tokens: `<|im_end|>` and `<think>` are mere text to it.
        full = self._tokenizer.backend_tokenizer
        self._plain = Tokenizer(full.model)
        self._plain.normalizer = full.normalizer
        self._plain.pre_tokenizer = full.pre_tokenizer
        self._frame = cache(self._render_frame)
        self.end_token: int | None = self._tokenizer.eos_token_id

    def prompt(self, system: str, message: str) -> list[int]:
        """The conversation up to where the model's reply begins."""
        before, after = self._frame(system)
        return [*before, *self.encode(message), *after]

    def encode(self, text: str) -> list[int]:
        return list(self._plain.encode(text).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def _render_frame(self, system: str) -> list[list[int]]:
        override = _OVERRIDE if _OVERRIDE in self._template else ""
        try:
            text = self._render(system=system + override, user=_SLOT)
        except TemplateError:  # The template has no system role.
            text = self._render(user=f"{system}\n\n{_SLOT}")
        return [self._tokenizer.encode(part, add_special_tokens=False) for part in text.split(_SLOT)]

    def _render(self, **messages: str) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in messages.items()],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                chat_template=self._template,
            )
        )
