"""A form's edit of a file that someone else may have changed meanwhile."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from calibrant.authoring.previews import diff_lines
from calibrant.files.yaml_writer import dump_yaml
from calibrant.project.merging import joined
from calibrant.server.forms.metric import label_of
from calibrant.server.forms.values import Values, as_opened


@dataclass(frozen=True)
class Conflict:
    theirs: list[str]
    """What the other person changed, as a diff."""
    clashes: list[str]
    """The labels of the fields that both changed."""


def opened_on(data: Mapping[str, Any], revision: str) -> Values:
    """The hidden values by which a form later tells that its file has changed."""
    return {"opened": json.dumps(data), "revision": revision}


def rebase(
    values: Values, mine: dict[str, Any], theirs: dict[str, Any], revision: str, show: Callable[[Any], Values]
) -> tuple[Values, Conflict]:
    """Both edits as one form's values. `values` is moved on to the file's new revision."""
    base, clashes = as_opened(values), list[str]()
    both = show(joined(base, theirs, mine, clashes))
    values.update(opened_on(theirs, revision))
    return both, Conflict(diff_lines(dump_yaml(base), dump_yaml(theirs)), [label_of(key) for key in clashes])
