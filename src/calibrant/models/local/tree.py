"""Running many token sequences as one tree, so that what they share is computed once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from transformers import DynamicCache

from calibrant.core.errors import RowError

States = list[tuple[torch.Tensor, torch.Tensor]]
"""Each layer's keys and values."""

TOKENS_PER_PASS = 512  # Bounds the memory that masks and activations take.
REMEMBERED_TOKENS = 4096


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """The length of the prefix that all the sequences have."""
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False)))


class PrefixMemory:
    """The states of recent prompts: the next row reuses the rubric, and an explanation reuses its row."""

    def __init__(self) -> None:
        self._recent: dict[tuple[int, ...], States] = {}

    def recall(self, tokens: Sequence[int], layers: int = 0) -> tuple[int, States]:
        """The length of the longest prefix that is known to that depth, and states that start with it."""
        deep = (known for known, states in self._recent.items() if len(states) >= layers)
        length, known = max(((shared_length([tokens, known]), known) for known in deep), default=(0, ()))
        return length, self._recent[known] if length else []

    def keep(self, tokens: Sequence[int], states: States) -> None:
        self._recent.pop(tuple(tokens), None)
        self._recent[tuple(tokens)] = states
        while len(self._recent) > 1 and sum(map(len, self._recent)) > REMEMBERED_TOKENS:
            del self._recent[next(iter(self._recent))]


class _DepthReachedError(Exception):
    """Carries a layer's output out of the network, past the layers that are not needed."""


class TokenTree:
    """Sequences laid end to end without their repeats. A mask lets each token see only its own sequence."""

    def __init__(
        self,
        network: Any,
        memory: PrefixMemory,
        groups: Sequence[Sequence[Sequence[int]]],
        depth: int | None = None,
        asked: int = 1,
    ) -> None:
        """A group is one row's sequences. What they share is recalled and remembered. `depth` counts layers."""
        self._asked = asked
        self._network, self._memory, self._depth = network, memory, depth
        self._config = network.config.get_text_config()
        self._cache: Any = DynamicCache()
        self._slots: dict[tuple[int, int], int] = {}
        """By the slot before and the token."""
        self._nodes: list[tuple[int, int, int]] = []
        """By slot: the token, its position, and a sequence that holds it."""
        self._paths: list[list[int]] = []
        self._trunks: dict[int, Sequence[int]] = {}
        """By each group's first sequence."""
        for group in groups:
            self._trunks[len(self._paths)] = group[0][: shared_length(group)]
            self._paths += [[] for _ in group]
        self._recall()
        for index, sequence in enumerate(sequence for group in groups for sequence in group):
            for token in sequence[len(self._paths[index]) :]:
                self.append(index, token)

    def append(self, sequence: int, token: int) -> None:
        path = self._paths[sequence]
        slot = self._slots.setdefault((path[-1] if path else -1, token), len(self._nodes))
        if slot == len(self._nodes):
            self._nodes.append((token, len(path), sequence))
        path.append(slot)

    def outputs(self, places: Sequence[tuple[int, int]]) -> list[torch.Tensor]:
        """After each (sequence, position): the next token's log-probabilities or, with a depth, the hidden state."""
        slots = [self._paths[sequence][position] for sequence, position in places]
        holds = torch.zeros(len(self._paths), len(self._nodes), dtype=torch.bool)
        for index, path in enumerate(self._paths):
            holds[index, path] = True
        found: dict[int, torch.Tensor] = {}
        for start, end in self._passes():
            found |= self._run(start, end, holds, [slot for slot in range(start, end) if slot in slots])
        if any(each.isnan().any() for each in found.values()):  # Before anything is remembered.
            raise RowError("numeric_overflow", "The local model's numbers overflowed. Choose another model.")
        while self._trunks:
            index, trunk = self._trunks.popitem()
            own = self._paths[index][: len(trunk)]
            self._memory.keep(trunk, [(each.keys[:, :, own], each.values[:, :, own]) for each in self._cache.layers])
        return [found[slot] for slot in slots]

    def _recall(self) -> None:
        """Lay out what is known first. A trunk's last tokens may be asked about, so they are not recalled."""
        layers, parts = self._depth or self._config.num_hidden_layers, []
        for index, trunk in self._trunks.items():
            length, states = self._memory.recall(trunk[:-1], layers)
            asked_from = ((each, max(0, len(each) - self._asked)) for each in self._trunks.values())
            length = min([length, *(at for each, at in asked_from if _starts(trunk, each[: at + 1]))])
            before = len(self._nodes)
            for token in trunk[:length]:
                self.append(index, token)
            if added := len(self._nodes) - before:
                parts.append([[each[:, :, length - added : length] for each in pair] for pair in states[:layers]])
        for layer, pairs in enumerate(zip(*parts, strict=True)):
            self._cache.update(*(torch.cat(each, 2) for each in zip(*pairs, strict=True)), layer)

    def _passes(self) -> Iterator[tuple[int, int]]:
        """Of equal length, since a short last one would read all the weights for a few tokens."""
        done, left = self._cache.get_seq_length(), len(self._nodes) - self._cache.get_seq_length()
        count = -(-left // TOKENS_PER_PASS)
        return ((done + left * n // count, done + left * (n + 1) // count) for n in range(count))

    def _run(self, start: int, end: int, holds: torch.Tensor, slots: list[int]) -> dict[int, torch.Tensor]:
        device = self._network.device
        tokens, positions, sequences = torch.tensor(self._nodes[:end]).T
        wanted = torch.tensor(slots or [start], device=device) - start
        inputs = {
            "position_ids": positions[None, start:].to(device),
            "attention_mask": self._mask(holds[sequences[start:], :end].tril(start), positions),
            "cache": self._cache,
            "use_cache": True,
            "logits_to_keep": wanted,
        }
        if self._depth is None:
            outputs = self._network(tokens[None, start:].to(device), **inputs).logits[0].float().log_softmax(-1)
        else:
            hook = self._network.get_decoder().layers[self._depth - 1].register_forward_hook(_stop)
            try:
                self._network(tokens[None, start:].to(device), **inputs)
            except _DepthReachedError as reached:
                outputs = reached.args[0][0, wanted].float()
            finally:
                hook.remove()
        return dict(zip(slots, outputs.cpu(), strict=False))

    def _mask(self, visible: torch.Tensor, positions: torch.Tensor) -> Any:
        full = visible[None, None].to(self._network.device)
        if not (window := getattr(self._config, "sliding_window", None)):
            return full
        sliding = full & (positions[-len(visible) :, None] - positions < window).to(full.device)
        has_kinds = getattr(self._config, "layer_types", None)
        return {"full_attention": full, "sliding_attention": sliding} if has_kinds else sliding


def _starts(tokens: Sequence[int], prefix: Sequence[int]) -> bool:
    return tokens[: len(prefix)] == prefix


def _stop(_layer: Any, _inputs: Any, output: torch.Tensor) -> None:
    raise _DepthReachedError(output)
