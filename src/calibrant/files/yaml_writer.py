"""Writing YAML. An edit changes only the lines that it has to, and keeps the comments."""

import io
import re
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString, SingleQuotedScalarString

from calibrant.core.errors import UsageError
from calibrant.files.yaml_reader import YamlDocument


def dump_yaml(data: Any) -> str:
    return _dump(_yaml(""), _styled(data))


def edit_yaml(text: str, data: dict[str, Any]) -> str:
    """The text, changed so that it holds `data`."""
    old = YamlDocument(text, "the file").data
    if old == data:
        return text
    yaml = _yaml(text)
    if (tree := yaml.load(text)) is None:
        return text + dump_yaml(data)
    untouched = _dump(yaml, tree)
    edited = _dump(yaml, _merge(tree, old, data))
    # An edit to a value that aliases share changes them all; only a rewrite can then hold the data.
    respelled = _respelled(text, untouched, edited)
    drafts = (_recommented(text, respelled), respelled, edited)
    return next((each for each in drafts if _holds(each, data)), dump_yaml(data))


def _holds(text: str, data: Any) -> bool:
    try:
        return bool(YamlDocument(text, "the edit").data == data)
    except UsageError:
        return False


def _yaml(like: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1_000_000
    first_list = re.search(r"(?m)^\w+:.*\n(?:\s*#.*\n)*( *)- ", like)
    offset = len(first_list[1]) if first_list else 2
    yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
    return yaml


def _dump(yaml: YAML, tree: Any) -> str:
    stream = io.StringIO()
    yaml.dump(tree, stream)
    return stream.getvalue()


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({key: _styled(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        items = CommentedSeq(map(_styled, value))
        if all(isinstance(item, int | float) for item in value):
            items.fa.set_flow_style()
        return items
    if isinstance(value, str) and value.replace("\n", "").isprintable():
        if "\n" in value:
            return LiteralScalarString(value)
        if value.lower() in ("null", "true", "false"):
            return SingleQuotedScalarString(value)
    return float(value) if isinstance(value, float) else value


def _merge(tree: Any, old: Any, new: Any) -> Any:
    """Turn the round-trip `tree`, whose plain form is `old`, into `new`, leaving equal parts alone."""
    if old == new:
        return tree
    if isinstance(tree, CommentedMap) and isinstance(new, dict):
        typed = {str(key): key for key in tree}
        for key in typed.keys() - new.keys():
            del tree[typed[key]]
        for key, value in new.items():
            if key in typed:
                tree[typed[key]] = _merge(tree[typed[key]], old[key], value)
            else:
                tree[key] = _styled(value)
        return tree
    if isinstance(tree, CommentedSeq) and isinstance(new, list):
        matcher = SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)], autojunk=False)
        for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            paired = min(end - start, new_end - new_start)
            for index in reversed(range(start + paired, end)):
                del tree[index]
            for step in range(new_end - new_start):
                if step < paired:
                    tree[start + step] = _merge(tree[start + step], old[start + step], new[new_start + step])
                else:
                    tree.insert(start + step, _styled(new[new_start + step]))
        return tree
    return _styled(new)


def _recommented(original: str, edited: str) -> str:
    """Put each comment back above its line. The library ties it to the line before, and drops it with that one."""
    (old, above), (new, _) = _without_comments(original), _without_comments(edited)
    placed = [""] * len(new) + [above[-1]]
    for _, start, end, new_start, new_end in reversed(SequenceMatcher(None, old, new, autojunk=False).get_opcodes()):
        for step in reversed(range(end - start)):
            place = min(new_start + step, new_end)
            placed[place] = above[start + step] + placed[place]
    return "".join(comments + line for comments, line in zip(placed, [*new, ""], strict=True))


def _without_comments(text: str) -> tuple[list[str], list[str]]:
    """The other lines; and the comments and blank lines above each of them, then those at the end."""
    lines, above = [], [""]
    for line in text.removesuffix("\n").split("\n"):
        if line.lstrip()[:1] in ("", "#"):
            above[-1] += f"{line}\n"
        else:
            lines.append(f"{line}\n")
            above.append("")
    return lines, above


def _respelled(original: str, untouched: str, edited: str) -> str:
    """Undo the library's reformatting of lines that the edit did not touch."""
    before, base, after = (text.splitlines(keepends=True) for text in (original.rstrip("\n") + "\n", untouched, edited))
    kept = SequenceMatcher(None, base, after, autojunk=False).get_matching_blocks()
    moved_to = {start + step: new_start + step for start, new_start, size in kept for step in range(size)}
    for tag, start, end, old_start, old_end in reversed(
        SequenceMatcher(None, base, before, autojunk=False).get_opcodes()
    ):
        if tag == "replace" and end - start == old_end - old_start:
            spans = [
                (start + step, start + step + 1, before[old_start + step : old_start + step + 1])
                for step in range(end - start)
            ]
        else:
            spans = [(start, end, before[old_start:old_end])] if tag == "replace" else []
        for first, past, lines in spans:
            if all(
                line in moved_to and moved_to[line] - moved_to[first] == line - first for line in range(first, past)
            ):
                after[moved_to[first] : moved_to[first] + past - first] = lines
    return "".join(after)
