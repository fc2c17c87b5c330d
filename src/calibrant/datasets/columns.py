"""Finding our fields among a file's columns: by any spelling, by another tool's name, or by a path."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.names import fold
from calibrant.datasets.conversations import parsed

MESSAGES = "messages"
"""The field that takes a whole conversation, and gives the input, the output and the tool calls."""

_FROM_MESSAGES = ("input", "actual_output")
_RAGAS = (
    {
        "user_input": "input",
        "response": "actual_output",
        "retrieved_contexts": "retrieval_context",
        "reference": "expected_output",
    },
    {
        "question": "input",
        "answer": "actual_output",
        "contexts": "retrieval_context",
        "ground_truth": "expected_output",
    },
)
_SYNONYMS = {"expected_answer": "expected_output"}

Finder = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Columns:
    """The columns that a reader expects. Any spelling of one is renamed to ours; others keep their names.

    Where two of ours are spellings of each other, the earlier wins.
    """

    required: Sequence[str] = ()
    """The header is the first row that holds these. With none, it is the first that has the shape of the rest."""
    known: Sequence[str] = ()
    mapped: Mapping[str, str] = field(default_factory=dict)
    """The file's column, or a JMESPath, for each of our names."""
    unpack: Callable[[Mapping[str, Any]], Iterable[Mapping[str, Any]]] | None = None
    """Turns an object of another tool's export into plain records."""

    def rename(self, header: Iterable[str]) -> list[str]:
        header = list(header)
        ours = {fold(name): name for name in reversed((*self.required, *self.known))}
        # A column that bears our name gives way to the one that was mapped to that name.
        ours |= {fold(name): f"{name} (unmapped)" for name in self.mapped}
        ours |= {fold(column): name for name, column in reversed([*self.mapped.items()])}
        names = [ours.get(fold(name), name.strip()) for name in header]
        free = {fold(name) for name in header} - ours.keys()
        lacks = {"input", "actual_output"} - {*names, *self.mapped}
        # Only a file that lacks our names for its texts is taken for one of Ragas.
        theirs = next((each for each in _RAGAS if any(fold(key) in free and each[key] in lacks for key in each)), {})
        if "actual_output" in self.known and MESSAGES not in names:
            others = {
                fold(key): name for key, name in (_SYNONYMS | theirs).items() if name not in (*names, *self.mapped)
            }
            for at, folded in enumerate(map(fold, header)):
                if folded in free and folded in others and others[folded] not in names:
                    names[at] = others[folded]
        return names

    def derived(self, header: Iterable[str]) -> dict[str, Finder]:
        """The fields that are no column's own: those with a path, and those whose column another field has taken."""
        header = tuple(header)
        names = self.rename(header)
        return {
            name: find for name, path in self.mapped.items() if name not in names and (find := finder(path, header))
        }

    def lacking(self, header: Iterable[str]) -> list[str]:
        header = tuple(header)
        names = {*self.rename(header), *self.derived(header)}
        names |= {*_FROM_MESSAGES} - self.mapped.keys() if MESSAGES in names else set()
        return [name for name in dict.fromkeys((*self.required, *self.mapped)) if name not in names]

    def not_found(self, where: str, header: Sequence[str]) -> UsageError:
        lacking = self.lacking(header)
        if not lacking or not any(header):
            return UsageError(f"{where} has no rows.")
        name = lacking[0]
        wanted = self.mapped.get(name, name)
        found = [cell.strip()[:40] for cell in header if cell.strip()][:30]
        return UsageError(
            f"{where}: there is no column '{wanted}'. {did_you_mean(wanted, found)}", remedy("map_column", field=name)
        )


@lru_cache(maxsize=256)
def finder(path: str, header: tuple[str, ...]) -> Finder | None:
    """What takes a column, or a JMESPath that starts from one, out of a record. None if there is no such column."""
    if column := next((name for name in header if fold(name) == fold(path)), None):
        return lambda record: record.get(column)
    words = {quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|(\w+)', path)}
    if not (roots := [name for name in header if name in words]) or not re.search(r"[.\[(|{]", path):
        return None
    import jmespath
    from jmespath.exceptions import JMESPathError

    try:
        expression = jmespath.compile(path)
    except JMESPathError:
        return None

    def find(record: Mapping[str, Any]) -> Any:
        try:  # A table's cell holds a structure as JSON text.
            return expression.search({name: parsed(record.get(name)) for name in roots})
        except JMESPathError as error:
            raise UsageError(f"The path '{path}' cannot be applied to a row: {str(error)[:200]}") from None

    return find
