"""Running many token sequences as one tree, so that what they share is computed once."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from transformers import DynamicCache

States = list[tuple[torch.Tensor, torch.Tensor]]
"""Each layer's keys and values."""

_TOKENS_PER_PASS = 512  # Bounds the memory that masks and activations take.
_REMEMBERED_TOKENS = 4096


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """The length of the prefix that all the sequences have."""
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False)))


class PrefixMemory:
    """The states of recent prompts: the next row reuses the rubric, and an explanation reuses its row."""

    def __init__(self) -> None:
        self._recent: dict[tuple[int, ...], States] = {}

    def recall(self, tokens: Sequence[int]) -> tuple[int, States]:
        """The length and the states of the longest known prefix."""
        length, known = max(((shared_length([tokens, known]), known) for known in self._recent), default=(0, ()))
        return length, _first(length, self._recent[known]) if length else []

    def keep(self, tokens: Sequence[int], states: States) -> None:
        self._recent.pop(tuple(tokens), None)
        self._recent[tuple(tokens)] = [(k.clone(), v.clone()) for k, v in _first(len(tokens), states)]
        while len(self._recent) > 1 and sum(map(len, self._recent)) > _REMEMBERED_TOKENS:
            del self._recent[next(iter(self._recent))]


class TokenTree:
    """Sequences laid end to end without their repeats. A mask lets each token see only its own sequence."""

    def __init__(self, network: Any, memory: PrefixMemory, sequences: Sequence[Sequence[int]]) -> None:
        self._network = network
        self._memory = memory
        self._trunk = sequences[0][: shared_length(sequences)]
        self._cache: Any = None
        self._slots: dict[tuple[int, int], int] = {}
        """By the slot before and the token."""
        self._nodes: list[tuple[int, int, int]] = []
        """By slot: the token, its position, and a sequence that holds it."""
        self._paths: list[list[int]] = [[] for _ in sequences]
        for index, sequence in enumerate(sequences):
            for token in sequence:
                self.append(index, token)

    def append(self, sequence: int, token: int) -> None:
        path = self._paths[sequence]
        slot = self._slots.setdefault((path[-1] if path else -1, token), len(self._nodes))
        if slot == len(self._nodes):
            self._nodes.append((token, len(path), sequence))
        path.append(slot)

    def predict(self, places: Sequence[tuple[int, int]]) -> list[torch.Tensor]:
        """Next-token log-probabilities after each (sequence, position), none of which has run yet."""
        slots = [self._paths[sequence][position] for sequence, position in places]
        is_first = self._cache is None
        if is_first:
            self._cache = DynamicCache()
            for layer, (keys, values) in enumerate(self._memory.recall(self._trunk[: min(slots)])[1]):
                self._cache.update(keys, values, layer)
        holds = torch.zeros(len(self._paths), len(self._nodes), dtype=torch.bool)
        for index, path in enumerate(self._paths):
            holds[index, path] = True
        found: dict[int, torch.Tensor] = {}
        for start in range(self._cache.get_seq_length(), len(self._nodes), _TOKENS_PER_PASS):
            found |= self._run(start, min(start + _TOKENS_PER_PASS, len(self._nodes)), holds, set(slots))
        if is_first:
            self._memory.keep(self._trunk, [(layer.keys, layer.values) for layer in self._cache.layers])
        return [found[slot] for slot in slots]

    def _run(self, start: int, end: int, holds: torch.Tensor, wanted: set[int]) -> dict[int, torch.Tensor]:
        tokens, positions, sequences = torch.tensor(self._nodes[start:end]).T
        visible = holds[sequences, :end].tril(start)
        slots = [slot for slot in range(start, end) if slot in wanted]
        device = self._network.device
        logits = self._network(
            tokens[None].to(device),
            position_ids=positions[None].to(device),
            attention_mask=visible[None, None].to(device),
            cache=self._cache,
            use_cache=True,
            logits_to_keep=torch.tensor(slots or [start], device=device) - start,
        ).logits[0]
        return dict(zip(slots, logits.float().log_softmax(-1).cpu(), strict=False))


def _first(length: int, states: States) -> States:
    return [(keys[..., :length, :], values[..., :length, :]) for keys, values in states]
