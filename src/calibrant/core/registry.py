"""What installed packages offer through entry points. Calibrant's own kinds and providers come the same way."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib.metadata import EntryPoint, EntryPoints, distributions
from typing import TypeVar

from calibrant.core.errors import UsageError

T = TypeVar("T")


@cache
def _installed() -> EntryPoints:
    """Read once for all groups, since it opens a file of every installed package."""
    return EntryPoints(entry for each in distributions() for entry in each.entry_points)


class Registry(Mapping[str, T]):
    """An entry is imported when it is first asked for."""

    def __init__(self, group: str) -> None:
        self._group = group

    @cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        """Ours come first, and no other package can take their names."""
        entries: dict[str, EntryPoint] = {}
        for entry in sorted(
            _installed().select(group=self._group), key=lambda each: not each.value.startswith("calibrant.")
        ):
            entries.setdefault(entry.name, entry)
        return entries

    def __getitem__(self, name: str) -> T:
        entry = self._entries[name]
        try:
            loaded: T = entry.load()
        except Exception as error:
            raise UsageError(
                f"The plugin '{name}' ({entry.value}) does not load: {error!r}. Mend or remove it."
            ) from error
        return loaded

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
