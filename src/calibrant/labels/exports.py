"""The exports of Label Studio and Argilla, as one record for each label. Their models' suggestions are no labels."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.errors import UsageError
from calibrant.core.labels import NOTE_COLUMNS
from calibrant.datasets.conversations import as_list

Answers = dict[str, dict[str, Any]]
"""By annotator, then by question."""

_RESPONSES = ".responses"
_FREE_TEXT = re.compile(r"(?i)note|comment|reason|explanation|feedback|rationale")


def unpack(item: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Any other record is passed on as it is."""
    try:
        if isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list):
            # The task's own id is Label Studio's count, which says nothing of the rows' ids.
            yield from _records(item["data"], _label_studio(item))
        elif isinstance(item.get("fields"), dict) and isinstance(item.get("responses"), dict):
            yield from _records(
                {**(item.get("metadata") or {}), "id": item.get("id"), **item["fields"]}, _argilla(item["responses"])
            )
        elif questions := [key.removesuffix(_RESPONSES) for key in item if str(key).endswith(_RESPONSES)]:
            row = {key: value for key, value in item.items() if key.partition(".")[0] not in (*questions, "_server_id")}
            yield from _records(row, _argilla({each: _flattened(item, each) for each in questions}))
        else:
            yield item
    except (LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The export's item '{item.get('id')}' is not whole ({error!r}). Export it again, as JSON."
        ) from None


def _label_studio(task: Mapping[str, Any]) -> Answers:
    answers: Answers = {}
    for annotation in (each for each in task["annotations"] if not each.get("was_cancelled")):
        who = annotation.get("completed_by")
        who = who.get("email") or who.get("id") if isinstance(who, dict) else who
        for result in annotation["result"]:
            given = next(
                (
                    result["value"][key]
                    for key in ("choices", "rating", "number", "text")
                    if key in result.get("value", ())
                ),
                None,
            )
            if given is not None and "start" not in result["value"]:
                is_note = result.get("type") == "textarea"
                answers.setdefault(as_text(who), {})["" if is_note else result["from_name"]] = given
    return answers


def _flattened(item: Mapping[str, Any], question: str) -> list[dict[str, Any]]:
    values, users, states = (as_list(item.get(f"{question}{_RESPONSES}{end}")) for end in ("", ".users", ".status"))
    triples = zip(values, users or range(len(values)), states or ["submitted"] * len(values), strict=False)
    return [{"value": value, "user_id": user, "status": status} for value, user, status in triples]


def _argilla(responses: Mapping[str, Any]) -> Answers:
    answers: Answers = {}
    for question, given in responses.items():
        for each in (each for each in given or () if each.get("status") in (None, "submitted")):
            is_note = question in NOTE_COLUMNS or _FREE_TEXT.search(question)
            answers.setdefault(as_text(each.get("user_id")), {})["" if is_note else question] = each["value"]
    return answers


def _records(row: Mapping[str, Any], answers: Answers) -> Iterator[dict[str, Any]]:
    for annotator, given in answers.items():
        note = as_text(given.pop("", None))
        for question, value in given.items():
            label = ", ".join(map(as_text, as_list(value)))
            yield {**row, "annotator": annotator, "dimension": question, "label": label, "label_note": note}
