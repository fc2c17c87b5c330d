"""Running requests on the loaded model: weighing fixed replies, writing free ones, or reading a hidden state."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count, islice
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from calibrant.core.errors import RowError, RunStoppedError, UsageError
from calibrant.models.base import Request, Usage
from calibrant.models.local.chat import Chat
from calibrant.models.local.network import load_network
from calibrant.models.local.runtime import free_memory
from calibrant.models.local.tree import REMEMBERED_TOKENS, TOKENS_PER_PASS, PrefixMemory, TokenTree, shared_length

_OVERFLOW = "The local model's numbers overflowed. Choose another model."


@dataclass(frozen=True, eq=False)
class Prepared:
    """A request in tokens."""

    request: Request
    prompts: list[list[int]]
    replies: list[list[list[int]]]
    """For each ask: its replies, or only their start."""

    @property
    def writes(self) -> bool:
        return "max_tokens" in self.request

    @cached_property
    def tokens(self) -> int:
        return sum(map(len, self.prompts)) - shared_length(self.prompts) * (len(self.prompts) - 1)

    def sequences(self, *, without_last: bool = False) -> list[list[int]]:
        pairs = zip(self.prompts, self.replies, strict=True)
        return [prompt + reply[: -1 if without_last else None] for prompt, replies in pairs for reply in replies]


class Engine:
    """Not thread-safe. `checkpoint` is called often and may raise to abandon the work."""

    def __init__(self, folder: Path, checkpoint: Callable[[], None] = lambda: None) -> None:
        try:
            with _quietly():
                self.network = load_network(folder, checkpoint)
                self.chat = Chat(folder)
        except UsageError:
            raise
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UsageError(
                f"The model in {folder} cannot be the local judge: {cause}. Choose another chat model, "
                "or serve this one with Ollama or vLLM."
            ) from error
        ends = self.network.generation_config.eos_token_id
        self._end_tokens = {self.chat.end_token, *(ends if isinstance(ends, list) else [ends])}
        self._memory = PrefixMemory()

    def prepare(self, request: Request) -> Prepared:
        prompts = [self.chat.prompt(request["system"], request["context"] + ask["text"]) for ask in request["asks"]]
        if "max_tokens" in request or "depth" in request:
            replies = [[self.chat.encode(ask["start"])] for ask in request["asks"]]
        else:  # Tokens can span the join, so each reply is encoded with its start.
            replies = [[self.chat.encode(ask["start"] + each) for each in ask["replies"]] for ask in request["asks"]]
        config = self.network.config.get_text_config()
        needed = max(len(prompt) + len(each) for prompt, own in zip(prompts, replies, strict=True) for each in own)
        if (needed := needed + request.get("max_tokens", 0)) > config.max_position_embeddings:
            raise RowError(
                "prompt_too_long",
                f"The prompt and its reply need {needed:,} tokens and the local judge holds "
                f"{config.max_position_embeddings:,}. Shorten the row or choose a judge with a longer context.",
            )
        prepared = Prepared(request, prompts, replies)
        if prepared.tokens > REMEMBERED_TOKENS:
            self._require_room(prepared.tokens, config)
        return prepared

    def _require_room(self, tokens: int, config: Any) -> None:
        """Each token's keys and values are held twice: in the tree, and for the row's explanation."""
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        heads, device = getattr(config, "num_key_value_heads", config.num_attention_heads), self.network.device.type
        needed = tokens * 4 * config.num_hidden_layers * heads * width * (4 if device == "cpu" else 2)
        if needed > (free := free_memory(device)):
            raise RowError(
                "prompt_too_long",
                f"The prompt's {tokens:,} tokens need {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
                "free. Shorten the row or use a hosted judge.",
            )

    def batch(self, waiting: Sequence[Prepared]) -> list[Prepared]:
        """Which to run next. Explanations wait for each other, while their rows are still remembered."""
        texts = [each for each in waiting if each.writes]
        is_due = len(texts) == len(waiting) or sum(each.tokens for each in texts) > REMEMBERED_TOKENS // 2
        alike = texts if is_due else [each for each in waiting if not each.writes]
        alike = [each for each in alike if each.request.get("depth") == alike[0].request.get("depth")]
        # Every token of a pass is compared with all the tree's, so only short rows gain by sharing one.
        shared = shared_length([each.prompts[0] for each in alike])
        sizes = accumulate(each.tokens - shared for each in alike)
        return alike[: max(1, sum(size <= (REMEMBERED_TOKENS if is_due else TOKENS_PER_PASS) for size in sizes))]

    def run(self, batch: Sequence[Prepared]) -> list[tuple[list[Any], Usage]]:
        """For each ask of each: the probability of each of its `replies`, the text after its `start`, or a state."""
        work = self._write if batch[0].writes else self._states if "depth" in batch[0].request else self._weigh
        try:
            with torch.inference_mode():
                answers = iter(work(batch))
        except (torch.OutOfMemoryError, MemoryError) as error:
            raise RunStoppedError(
                "The local judge ran out of memory. Free some or choose a smaller model, then run again."
            ) from error
        by_request = ([*zip(*islice(answers, len(each.prompts)), strict=True)] for each in batch)
        return [
            (list(results), Usage(each.tokens, sum(written)))
            for each, (results, written) in zip(batch, by_request, strict=True)
        ]

    def _weigh(self, batch: Sequence[Prepared]) -> list[tuple[Any, int]]:
        places, spellings, sequence = [], [], count()
        for prompt, replies in (pair for each in batch for pair in zip(each.prompts, each.replies, strict=True)):
            common = shared_length([reply[:-1] for reply in replies])
            spellings.append([reply[common:] for reply in replies])
            for reply, index in zip(replies, sequence, strict=False):
                places += [(index, len(prompt) + at - 1) for at in range(common, len(reply))]
        tree = TokenTree(self.network, self._memory, [each.sequences(without_last=True) for each in batch])
        predictions, weighed = iter(tree.outputs(places)), []
        for ask, replies in zip((ask for each in batch for ask in each.request["asks"]), spellings, strict=True):
            logs = [sum(float(next(predictions)[token]) for token in reply) for reply in replies]
            weighed.append((dict(zip(ask["replies"], _renormalise(replies, logs), strict=True)), 1))
        return weighed

    def _states(self, batch: Sequence[Prepared]) -> list[tuple[Any, int]]:
        """The mean over each ask's last tokens, which tells more than the last alone. The later layers are not run."""
        groups, config = [each.sequences() for each in batch], self.network.config.get_text_config()
        layers = max(1, round(batch[0].request["depth"] * config.num_hidden_layers))
        last = batch[0].request["last_tokens"]
        tree = TokenTree(self.network, self._memory, groups, layers, last)
        states = tree.outputs([(n, at) for n in range(sum(map(len, groups))) for at in range(-last, 0)])
        return [(_encoded(torch.stack(states[at : at + last])), 1) for at in range(0, len(states), last)]

    def _write(self, batch: Sequence[Prepared]) -> list[tuple[Any, int]]:
        tree = TokenTree(self.network, self._memory, [each.sequences() for each in batch])
        asks = [(each.request, start) for each in batch for [start] in each.replies]
        written, texts = [list[int]() for _ in asks], dict[int, str]()
        while unfinished := [index for index in range(len(asks)) if index not in texts]:
            for index, prediction in zip(unfinished, tree.outputs([(n, -1) for n in unfinished]), strict=True):
                (request, start), token = asks[index], int(prediction.argmax())
                written[index] += [token] * (token not in self._end_tokens)
                text = self.chat.decode(start + written[index])
                if token in self._end_tokens or _FINISHED[request["until"]](text):
                    texts[index] = text.strip()
                elif len(written[index]) >= request["max_tokens"]:
                    texts[index] = f"{text.strip()}…"
                else:
                    tree.append(index, token)
        return [(texts[index], len(tokens)) for index, tokens in enumerate(written)]


def _encoded(states: torch.Tensor) -> str:
    """As little-endian float16 in base64, since the journal keeps every state. Normalising makes it fit."""
    normal = torch.nn.functional.rms_norm(states.float().cpu(), states.shape[1:]).mean(0)
    if not normal.isfinite().all():
        raise RowError("numeric_overflow", _OVERFLOW)
    return base64.b64encode(normal.numpy().astype("<f2").tobytes()).decode()


def _renormalise(replies: list[list[int]], logs: list[float]) -> list[float]:
    """Shares of the probability that falls on the replies. A "1" that goes on to "10" is not a 1."""
    weights = torch.tensor(logs, dtype=torch.float64).softmax(0).tolist()
    own = [
        max(0.0, weight - sum(w for r, w in zip(replies, weights, strict=True) if r[:-1] == reply))
        for reply, weight in zip(replies, weights, strict=True)
    ]
    if not sum(own) > 0:
        raise RowError("numeric_overflow", _OVERFLOW)
    return [weight / sum(own) for weight in own]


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
