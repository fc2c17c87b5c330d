"""Running one request on the loaded model: weighing fixed replies, or writing free ones."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from calibrant.core.errors import RowError, RunStoppedError, UsageError
from calibrant.models.base import Request, Usage
from calibrant.models.local.chat import Chat
from calibrant.models.local.network import context_length, load_network
from calibrant.models.local.tree import PrefixMemory, TokenTree, shared_length


class Engine:
    """Not thread-safe. `checkpoint` is called often and may raise to abandon the work."""

    def __init__(self, folder: Path, checkpoint: Callable[[], None] = lambda: None) -> None:
        try:
            with _quietly():
                self.network = load_network(folder, checkpoint)
                self.chat = Chat(folder)
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UsageError(
                f"The model in {folder} cannot be the local judge: {cause}. Choose another chat model, "
                "or serve this one with Ollama or vLLM."
            ) from error
        ends = self.network.generation_config.eos_token_id
        self._end_tokens = {self.chat.end_token, *(ends if isinstance(ends, list) else [ends])}
        self._memory = PrefixMemory()

    def run(self, request: Request) -> tuple[list[Any], Usage]:
        """For each ask: the probability of each of its `replies`, or the text written after its `start`."""
        prompts = [self.chat.prompt(request["system"], request["context"] + ask["text"]) for ask in request["asks"]]
        try:
            with torch.inference_mode():
                return (self._write if "max_tokens" in request else self._weigh)(request, prompts)
        except (torch.OutOfMemoryError, MemoryError) as error:
            raise RunStoppedError(
                "The local judge ran out of memory. Free some or choose a smaller model, then run again."
            ) from error

    def _weigh(self, request: Request, prompts: list[list[int]]) -> tuple[list[Any], Usage]:
        sequences: list[list[int]] = []
        places: list[tuple[int, int]] = []
        spellings: list[list[list[int]]] = []
        for prompt, ask in zip(prompts, request["asks"], strict=True):
            # Tokens can span the join, so each reply is encoded with its start.
            replies = [self.chat.encode(ask["start"] + reply) for reply in ask["replies"]]
            common = shared_length([reply[:-1] for reply in replies])
            spellings.append([reply[common:] for reply in replies])
            for reply in replies:
                places += [(len(sequences), len(prompt) + at - 1) for at in range(common, len(reply))]
                sequences.append(prompt + reply[:-1])
        predictions = iter(self._plant(sequences, room=1).predict(places))
        weighed = []
        for ask, replies in zip(request["asks"], spellings, strict=True):
            logs = [sum(float(next(predictions)[token]) for token in reply) for reply in replies]
            weighed.append(dict(zip(ask["replies"], _renormalise(replies, logs), strict=True)))
        return weighed, Usage(_distinct_tokens(prompts), len(prompts))

    def _write(self, request: Request, prompts: list[list[int]]) -> tuple[list[Any], Usage]:
        starts = [self.chat.encode(ask["start"]) for ask in request["asks"]]
        sequences = [prompt + start for prompt, start in zip(prompts, starts, strict=True)]
        tree = self._plant(sequences, room=request["max_tokens"])
        is_finished = _FINISHED[request["until"]]
        written = [list(start) for start in starts]
        unfinished = list(range(len(sequences)))
        for _ in range(request["max_tokens"]):
            predictions = tree.predict([(index, -1) for index in unfinished])
            for index, prediction in zip(list(unfinished), predictions, strict=True):
                token = int(prediction.argmax())
                if token not in self._end_tokens:
                    written[index].append(token)
                if token in self._end_tokens or is_finished(self.chat.decode(written[index])):
                    unfinished.remove(index)
                else:
                    tree.append(index, token)
            if not unfinished:
                break
        texts = [self.chat.decode(tokens).strip() + "…" * (i in unfinished) for i, tokens in enumerate(written)]
        return texts, Usage(_distinct_tokens(sequences), sum(map(len, written)) - sum(map(len, starts)))

    def _plant(self, sequences: list[list[int]], room: int) -> TokenTree:
        needed, limit = max(map(len, sequences)) + room, context_length(self.network)
        if needed > limit:
            raise RowError(
                "prompt_too_long",
                f"The prompt and its reply need {needed:,} tokens and the local judge holds {limit:,}. "
                "Shorten the row or choose a judge with a longer context.",
            )
        return TokenTree(self.network, self._memory, sequences)


def _renormalise(replies: list[list[int]], logs: list[float]) -> list[float]:
    """Shares of the probability that falls on the replies. A "1" that goes on to "10" is not a 1."""
    weights = torch.tensor(logs, dtype=torch.float64).softmax(0).tolist()
    own = [
        max(0.0, weight - sum(w for r, w in zip(replies, weights, strict=True) if r[:-1] == reply))
        for reply, weight in zip(replies, weights, strict=True)
    ]
    if not sum(own) > 0:
        raise RowError("numeric_overflow", "The local model's numbers overflowed. Choose another model.")
    return [weight / sum(own) for weight in own]


def _distinct_tokens(sequences: list[list[int]]) -> int:
    return sum(map(len, sequences)) - shared_length(sequences) * (len(sequences) - 1)


def _ends_sentence(text: str) -> bool:
    # A full stop inside a quotation, or after a digit or an initial, may not be the end.
    closed = text.count('"') % 2 == 0 and text.endswith((".", '."')) and text[-2:-1] not in "0123456789"
    return "\n" in text.lstrip() or (closed and not text[-2:-1].isupper())


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


_FINISHED = {"sentence": _ends_sentence, "json": _is_json}


@contextmanager
def _quietly() -> Iterator[None]:
    logging: Any = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
