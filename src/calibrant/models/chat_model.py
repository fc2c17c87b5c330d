"""A model that is asked in a chat prompt, and answers in JSON text."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from calibrant.core.judging import Answer, JudgeRequest
from calibrant.models.base import Model, Request
from calibrant.models.chat import ChatPrompt, render
from calibrant.models.replies import read_answers

_WRITING_TOKENS = 2000


class ChatModel(Model):
    @abstractmethod
    def chat_request(self, prompt: ChatPrompt) -> Request: ...

    @property
    def gives_probabilities(self) -> bool:
        return False

    def request(self, query: JudgeRequest) -> Request:
        return self.chat_request(render(query))

    def writing_request(self, instruction: str, brief: str, schema: Mapping[str, Any]) -> Request:
        return self.chat_request(ChatPrompt(instruction, brief, schema, _WRITING_TOKENS))

    def read(self, query: JudgeRequest, body: str) -> tuple[Answer, ...]:
        return read_answers(query, self.text(body))
