"""YAML as plain data, with the line of every key, and help for the mistakes that people make in it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from calibrant.core.errors import UsageError
from calibrant.core.limits import MAX_DEFINITION_BYTES, MAX_DEFINITION_NODES, MAX_NESTING

QUOTE_IT = "Put the text in quotes."
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})?(\.\d+)?([eE][-+]?\d{1,2})?")


class _CountingComposer(Composer):
    """Stops at the limit, where parsing a whole file of tiny values would take many seconds."""

    _nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._nodes += 1
        if self._nodes > MAX_DEFINITION_NODES:
            problem = f"it is over the limit of {MAX_DEFINITION_NODES:,} values"
            raise ComposerError(problem=problem, problem_mark=self.parser.peek_event().start_mark)
        return super().compose_node(parent, index)


class _SpelledFloat(float):
    """A number that remembers how it was typed, so that `1.10` stays `1.10` where text is wanted."""

    spelling: str

    @classmethod
    def of(cls, spelling: str) -> Self:
        number = cls(spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


@lru_cache(maxsize=256)
def _nodes(text: str) -> Node | None:
    """Definitions are read afresh on each use, and parsing is most of that. Nothing changes these nodes."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_NESTING
    yaml.Composer = _CountingComposer
    root: Node | None = yaml.compose(text)
    return root


class YamlDocument:
    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self._lines = text.split("\n")
        self._line_by_place: dict[tuple[str | int, ...], int] = {}
        self._nodes_left = MAX_DEFINITION_NODES
        if len(text) > MAX_DEFINITION_BYTES:
            raise UsageError(f"{source} is over the limit of {MAX_DEFINITION_BYTES:,} characters.")
        root = self._compose(text)
        self.data: Any = {} if root is None else self._plain(root, ())

    def locate(self, steps: Sequence[str | int]) -> tuple[tuple[str | int, ...], int]:
        """The deepest place that those steps reach, passing over any that are not in the file; and its line."""
        place: tuple[str | int, ...] = ()
        for step in steps:
            if (*place, step) in self._line_by_place:
                place = (*place, step)
        return place, self._line_by_place.get(place, 1)

    def _compose(self, text: str) -> Node | None:
        try:
            root = _nodes(text)
        except MarkedYAMLError as error:
            marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark is not None]
            line = min(marks[0], len(self._lines) - 1)
            raise self._error(line, f"this is not valid YAML ({error.problem}). {self._hint(line)}") from None
        except YAMLError as error:
            raise UsageError(f"{self.source}: this is not valid YAML ({str(error).splitlines()[0]}).") from None
        return root

    def _hint(self, line: int) -> str:
        text = self._lines[line]
        if re.match(r" *\t", text):
            return "Indent with spaces, not tabs."
        if text.startswith("```"):
            return "Remove the code fence around it."
        if any("\xa0" in each for each in self._lines[max(0, line - 1) : line + 1]):
            return "This line or the one above holds a no-break space. Type an ordinary one."
        if "\\" in text and '"' in text:
            return "Use single quotes around text that holds a backslash."
        if "{{" in text or re.search(r": .*: ", text):
            return f"Text that starts with {{{{ or holds ': ' needs quotes. {QUOTE_IT}"
        return "Check the indentation, and put text that holds punctuation in quotes."

    def _error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.source}, line {line + 1}: {problem}")

    def _plain(self, node: Node, place: tuple[str | int, ...]) -> Any:
        self._nodes_left -= 1 + len(node.value) // 100
        if self._nodes_left < 0 or len(place) > MAX_NESTING:
            raise self._error(
                node.start_mark.line,
                f"with its aliases expanded, the file is over the limit of {MAX_DEFINITION_NODES:,} values "
                f"or {MAX_NESTING} levels.",
            )
        self._line_by_place.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        assert isinstance(node, ScalarNode)
        return node.value if node.style else self._unquoted(node, is_name=place[-1:] == ("name",))

    def _mapping(self, node: MappingNode, place: tuple[str | int, ...]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line
            if not isinstance(key, ScalarNode):
                raise self._error(line, f"text that starts with {{{{ is read as a mapping. {QUOTE_IT}")
            if key.value == "<<" and isinstance(value, MappingNode):
                merged |= self._plain(value, (*place, "<<"))
            elif key.value in own:
                raise self._error(line, f"'{key.value}' is given twice. Keep one.")
            else:
                self._line_by_place[*place, key.value] = line + 1
                own[key.value] = self._plain(value, (*place, key.value))
        return merged | own

    def _unquoted(self, node: ScalarNode, *, is_name: bool) -> Any:
        text: str = node.value
        end = node.end_mark
        after = self._lines[end.line][end.column :] if end.line < len(self._lines) else ""
        mid_sentence = " " in text and text[-1] not in ".!?" and not is_name
        if re.match(r" #[^\s#]" if not mid_sentence else r" #", after) and not _NUMBER.fullmatch(text or "x"):
            raise self._error(
                end.line,
                f"' #' starts a comment, which cuts the text off after '{text[-30:]}'. {QUOTE_IT} "
                "If it is a comment, put two spaces before it.",
            )
        if text.lower() in ("", "~", "null"):
            return None
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if _NUMBER.fullmatch(text) and re.match(r"-?\.?\d", text):
            return int(text) if text.lstrip("-").isdigit() else _SpelledFloat.of(text)
        return text
