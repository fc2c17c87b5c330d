"""Label files, long or wide; and files of scores that other tools recorded."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from calibrant.core.case import JUDGED_TEXTS, as_text
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.labels import CORRECTOR, LABEL_FORMS, NOTE_COLUMNS, label_number, tidy_label
from calibrant.core.names import fold
from calibrant.core.notices import notices
from calibrant.datasets.columns import MESSAGES, Columns
from calibrant.datasets.dataset import Reading, default_id, json_value, open_records, structured, with_conversation
from calibrant.datasets.spreadsheets import undefused, write_csv
from calibrant.datasets.tables import Record, parse_json
from calibrant.files.text import check_destination, writing
from calibrant.labels.exports import unpack

UNNAMED = "annotator"
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
ABOUT_LABELS = ("dimension", "criterion", "annotator", "label", "labelled_by", "rubric_version", "label_note")
ABOUT_ROWS = ("stratum", "sampling_weight", "held_out")
_NEVER_LABELS = ("id", "group", *NOTE_COLUMNS, *JUDGED_TEXTS, MESSAGES, *ABOUT_LABELS, *ABOUT_ROWS)
_LABEL_COLUMN = re.compile(r"(?i)labels?[\s_:.(-]+(.+?)\)?|(.+?)[\s_:.-]+label")
_AS_JSON = " (json)"
"""Marks a column whose values a spreadsheet's cells would not give back as they are."""
_NOT_KEPT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_BOOKKEEPING = re.compile(
    r"(?i)|unnamed.*|(.*_)?(n|no)|(.*[\s_.-])?(id|pk|uuid|index|idx|row|num|number|count|#|version|round|batch|turn|"
    r"trial|seed|order|position|split|fold|time|date|at|duration|seconds|minutes|latency|length|tokens|words|weight|"
    r"confidence|priority|difficulty|flag|flagged|done|reviewed|checked|skipped|cancelled|total|sum|mean|average|"
    r"avg|median|std|diff|difference|agree|agreed|agreement|match)|(num|n)_.*|(?-i:.*[a-z]I[dD])"
)
"""Columns that tools and spreadsheets add. They hold small numbers or yes and no, but never a label."""
_NO_PERSON = re.compile(
    r"(?i)(is|has|was)[\s_].*|score|(pred|judge|llm|auto|machine|expected|true|gold|final)(ict\w+)?([\s_].*)?"
)
"""Beside other labels, such a column is no second annotator."""
_NAME_THEM = "Name each annotator's column `label: NAME`, or remove the others."
_ENOUGH_TO_SEE_A_SCALE = 10
_SUMMARY_ROW = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|count|mean|average|avg|median|min|max|std|stdev)\W*")
_SCORE_COLUMNS = Columns(("id", "score"), ("dimension", "judge", "metric"))
_NO_LABEL = ("", "-", "–", "n/a", "na", "nan", "?")


@dataclass(frozen=True)
class Annotation:
    """One label in a file."""

    where: str
    row_id: str
    dimension: str
    criterion: str
    annotator: str
    value: str
    """Empty for a row of an export that nobody has labelled yet."""
    by_model: bool
    rubric_version: str
    row: Mapping[str, Any]
    """The rest of its record, which may hold the text that was labelled."""
    rivals: tuple[str, ...] = ()
    """Where a column was taken for a dimension only because it holds labels: the other columns that could be meant."""
    note: str = ""
    is_correction: bool = False


def read_annotations(given: Any, reading: Reading, *, data_columns: Collection[str] = ()) -> list[Annotation]:
    """Long: a `label` column. Wide: a column for each annotator or, beside `annotator`, for each dimension."""
    source, records = _label_records(
        given, Columns(("id",), (*_NEVER_LABELS, *data_columns), reading.columns, unpack), reading
    )
    for place, record in records:
        for name in [name.removesuffix(_AS_JSON) for name in record if name.endswith(_AS_JSON)]:
            value = parse_json(record.pop(name + _AS_JSON) or "null", f"{source}, {place}, {name}", 1)
            record[name] = record.get(name) if value is None else value
        if MESSAGES in record and "actual_output" not in record:
            record |= with_conversation(record, f"{source}, {place}")
        if isinstance(record.get("labels"), dict):
            record |= {f"label: {name}": value for name, value in record.pop("labels").items()}
    records = [(place, record) for place, record in records if not _is_a_summary(record)]
    columns, rivals = _label_columns(source, records, data_columns)
    if not columns:
        raise UsageError(f"{source} has no labels. Give it a `label` column, or one column for each annotator.")
    present = {name for _, record in records for name in record}
    note_column = next((name for name in NOTE_COLUMNS if name in present), "")
    annotations = []
    for place, record in records:
        where = f"{source}, {place}"
        cells = {name: as_text(json_value(record.get(name), where)).strip() for name in ("id", *ABOUT_LABELS, *columns)}
        row = {name: value for name, value in record.items() if name not in columns and name not in ABOUT_LABELS}
        filled = {column: name for column, name in columns.items() if cells[column].lower() not in _NO_LABEL}
        if not filled and cells["id"] and "sampling_weight" in row:
            annotations.append(Annotation(where, cells["id"], "", "", "", "", False, "", row))
        for column, name in filled.items():
            if (value := tidy_label(cells[column])) is None:
                raise UsageError(f"{where}, {column}: '{cells[column][:40]}' is not a label. Use {LABEL_FORMS}.")
            if not cells["id"]:
                raise UsageError(f"{where}: the label has no id. Fill in the row's id.")
            annotator = cells["annotator"] or name or UNNAMED
            dimension = name if cells["annotator"] and name else cells["dimension"]
            said = cells["labelled_by"].lower()
            by_model = said.startswith("model") or (
                said not in ("person", "human") and bool(re.match(r"(?i)model\b", annotator))
            )
            annotations.append(
                Annotation(
                    where,
                    cells["id"],
                    dimension,
                    cells["criterion"],
                    annotator,
                    value,
                    by_model,
                    cells["rubric_version"],
                    row,
                    rivals if cells["annotator"] else (),
                    as_text(json_value(record.get(note_column) if note_column else None, where)).strip(),
                    said == CORRECTOR,
                )
            )
    return annotations


def _label_records(given: Any, columns: Columns, reading: Reading) -> tuple[str, list[Record]]:
    """Labels that stand beside their texts need no id."""
    given = list(given) if isinstance(given, Iterator) else given
    try:
        return _records(given, columns, reading)
    except UsageError as error:
        if error.facts.get("field") != "id":
            raise
        try:
            source, records = _records(given, replace(columns, required=("actual_output",)), reading)
        except UsageError:
            raise error from None
    return source, [(place, {"id": default_id(record)} | record) for place, record in records]


def _records(given: Any, columns: Columns, reading: Reading) -> tuple[str, list[Record]]:
    source, records = open_records(given, columns, reading)
    if source.lower().endswith((".csv", ".tsv")):
        records = ((place, {name: undefused(cell) for name, cell in record.items()}) for place, record in records)
    return source, list(records)


def _is_a_summary(record: Mapping[str, Any]) -> bool:
    return bool(_SUMMARY_ROW.fullmatch(as_text(record.get("id")).strip())) and not record.get("actual_output")


def _label_columns(
    source: str, records: Sequence[Record], data_columns: Collection[str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The columns that hold labels, each with the annotator or dimension that it names; and their rivals."""
    columns = dict.fromkeys(name for _, record in records for name in record)
    others = [name for name in columns if name not in _NEVER_LABELS and name not in data_columns]
    marked = {name: match[1] or match[2] for name in others if (match := _LABEL_COLUMN.fullmatch(name))}
    marked = {column: name for column, name in marked.items() if ":" in column or not _BOOKKEEPING.fullmatch(name)}
    if "label" in columns or marked:
        found, rivals = {"label": ""} | marked, []
    else:
        like = {name: labels for name in others if (labels := _mostly_labels(records, name))}
        found = {name: name for name in like if not _BOOKKEEPING.fullmatch(name.strip())}
        rivals = [name for name in others if name not in like and not _BOOKKEEPING.fullmatch(name.strip())]
        if found and (left_out := like.keys() - found.keys()):
            notices.warning(
                "%s: %s gave no labels. An annotator's column is safest named `label: NAME`.",
                source,
                ", ".join(sorted(left_out)),
            )
        if "annotator" not in columns and len({_kind(like[name]) for name in found} - {None}) > 1:
            raise UsageError(f"{source}: the columns {', '.join(found)} are not on one scale. {_NAME_THEM}")
    doubtful = [column for column, name in found.items() if ":" not in column and _NO_PERSON.fullmatch(name)]
    unmarked = (name for name in others if _mostly_labels(records, name) and not _BOOKKEEPING.fullmatch(name))
    if doubtful and "annotator" not in columns and len({*unmarked, *(found.keys() & columns.keys())}) > 1:
        raise UsageError(f"{source}: '{doubtful[0]}' may not be a person's labels. {_NAME_THEM}")
    return found, tuple(rivals)


def _mostly_labels(records: Sequence[Record], column: str) -> list[str]:
    typed = (as_text(record.get(column)).strip().lower() for _, record in records)
    cells = [cell for cell in typed if cell not in _NO_LABEL]
    labels = [label for label in map(tidy_label, cells) if label and (not label.isdigit() or int(label) <= 10)]
    return labels if 2 * len(labels) >= len(cells) else []


def _kind(labels: Sequence[str]) -> str | None:
    """Which scale a column is on, where it shows. A 1 is on every scale."""
    if {"pass", "fail"} & {*labels}:
        return "binary"
    numbers = {label_number(label) for label in labels}
    if max(numbers) > 1:
        return "graded"
    return "binary" if len(labels) >= _ENOUGH_TO_SEE_A_SCALE else None


def pick_dimension(found: Collection[str], wanted: str | None, source: str) -> str:
    """The file's spelling of the dimension to use. A file with one dimension, or none, needs no choice."""
    named = sorted({fold(name): name for name in sorted(found) if name}.values())
    if not named or (wanted is None and len(named) == 1):
        return next(iter(named), "")
    if wanted is None:
        raise UsageError(f"{source} has several dimensions: {', '.join(named)}.", remedy("choose_dimension"))
    if match := next((name for name in named if fold(name) == fold(wanted)), None):
        return match
    raise UsageError(f"{source} has no dimension '{wanted}'. {did_you_mean(wanted, named)}")


def score_dimensions(path: Any) -> list[str]:
    """One spelling of each. A file with none has one without a name."""
    names = (as_text(record.get("dimension")).strip() for _, record in _records(path, _SCORE_COLUMNS, Reading())[1])
    return sorted({fold(name): name for name in names if name}.values()) or [""]


def read_scores(path: Any, dimension: str | None, reading: Reading) -> dict[str, dict[str, tuple[float | None, str]]]:
    """Each judge's scores by row id, with their places in the file. A blank is a row that the judge failed on."""
    source, records = _records(path, _SCORE_COLUMNS, reading)
    chosen = fold(
        pick_dimension({as_text(record.get("dimension")).strip() for _, record in records}, dimension, source)
    )
    scores: dict[str, dict[str, tuple[float | None, str]]] = {}
    for place, record in records:
        cells = {name: as_text(record.get(name)).strip() for name in ("id", "score", "dimension", "judge", "metric")}
        if fold(cells["dimension"]) != chosen:
            continue
        where, judge = (
            f"{source}, {place}",
            cells["judge"] or cells["metric"] or (Path(path).stem if isinstance(path, str | Path) else "scores"),
        )
        score = None if cells["score"].lower() in _NO_LABEL else _score(cells["score"], where)
        earlier, first_place = scores.setdefault(judge, {}).setdefault(cells["id"], (score, where))
        if earlier != score:
            raise UsageError(
                f"{where}: {judge} already has another score for '{cells['id']}' ({first_place}). Keep one."
            )
    if all(score is None for judged in scores.values() for score, _ in judged.values()):
        raise UsageError(f"{source} has no scores.")
    return scores


def _score(cell: str, where: str) -> float:
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", cell):
        return float(cell.replace(",", "."))
    if re.fullmatch(r"\d+([.,]\d+)? ?%", cell):
        return float(cell.rstrip(" %").replace(",", ".")) / 100
    if (label := tidy_label(cell)) in ("pass", "fail"):
        return float(label == "pass")
    raise UsageError(f"{where}: '{cell[:40]}' is not a score. Use a number, or leave it blank.")


def write_sheet(path: Path, records: Sequence[Mapping[str, Any]], *, exact: bool = True) -> None:
    """With `exact`, a column whose values a cell would not give back is written as JSON, under a marked name."""
    check_destination(path, SHEET_SUFFIXES)
    if path.suffix.lower() == ".jsonl":
        with writing(path) as file:
            file.writelines(f"{_json(record)}\n" for record in records)
        return
    header = list(dict.fromkeys(name for record in records for name in record))
    as_json = {name for name in header if exact and not all(_survives(name, record.get(name)) for record in records)}
    # The id stays in plain form too, because readers find the header by it.
    columns = [("id", False)] * ("id" in as_json) + [(name, name in as_json) for name in header]

    def cell(value: Any, encoded: bool) -> Any:
        if value is not None and (encoded or isinstance(value, list | dict)):
            return _json(value)
        return _NOT_KEPT.sub(" ", value) if isinstance(value, str) else value

    def rows() -> Iterator[list[Any]]:
        yield [name + _AS_JSON * encoded for name, encoded in columns]
        yield from ([cell(record.get(name), encoded) for name, encoded in columns] for record in records)

    if path.suffix.lower() == ".xlsx":
        from calibrant.datasets.workbooks import write_workbook

        write_workbook(path, rows())
    else:
        write_csv(path, rows())


def _json(value: Any) -> str:
    return _NOT_KEPT.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False))


def _survives(column: str, value: Any) -> bool:
    """Whether a cell gives the value back."""
    if isinstance(value, str):
        return not _NOT_KEPT.search(value.replace("\r\n", "\n") if column in JUDGED_TEXTS else value)
    if isinstance(value, list | dict):
        return bool(structured({column: json.dumps(value)}, column)[column] == value)
    return not isinstance(value, bool) and (not isinstance(value, float) or column == "sampling_weight")
