"""Label files, long or wide; and files of scores that other tools recorded."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.core.case import STANDARD_FIELDS, as_text
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.labels import LABEL_FORMS, tidy_label
from calibrant.files.datasets import ALWAYS_TEXT, Reading, json_value, open_records
from calibrant.files.reports.exports import check_destination
from calibrant.files.spreadsheets import undefused, write_csv
from calibrant.files.tables import Columns, Record, fold, parse_json
from calibrant.files.text import writing

UNNAMED = "annotator"
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
ABOUT_LABELS = ("dimension", "criterion", "annotator", "label", "labelled_by", "rubric_version")
ABOUT_ROWS = ("stratum", "sampling_weight", "held_out")
_NEVER_LABELS = ("id", "group", "notes", "note", "comment", "comments", *STANDARD_FIELDS, *ABOUT_LABELS, *ABOUT_ROWS)
_LABEL_COLUMN = re.compile(r"(?i)labels?[\s_:.(-]+(.+?)\)?|(.+?)[\s_:.-]+label")
_AS_JSON = " (json)"
"""Marks a column that holds lists where a reader would otherwise keep text."""
_NO_LABEL = ("", "-", "–", "n/a", "na", "nan", "?")


@dataclass(frozen=True)
class Mark:
    """One label in a file."""

    where: str
    row_id: str
    dimension: str
    criterion: str
    annotator: str
    value: str
    by_model: bool
    rubric_version: str
    row: Mapping[str, Any]
    """The rest of its record, which may hold the text that was labelled."""


def read_marks(given: Any, reading: Reading, *, data_columns: Collection[str] = ()) -> list[Mark]:
    """Long: a `label` column. Wide: a column for each annotator or, beside `annotator`, for each dimension."""
    source, records = _records(given, Columns(("id",), (*_NEVER_LABELS, *data_columns), reading.columns), reading)
    for place, record in records:
        for name in (name for name in ALWAYS_TEXT if name + _AS_JSON in record):
            record[name] = parse_json(record.pop(name + _AS_JSON) or "null", f"{source}, {place}, {name}", 1)
        if isinstance(record.get("labels"), dict):
            record |= {f"label: {name}": value for name, value in record.pop("labels").items()}
    columns = _label_columns(records, data_columns)
    if not columns:
        raise UsageError(f"{source} has no labels. Give it a `label` column, or one column for each annotator.")
    marks = []
    for place, record in records:
        where = f"{source}, {place}"
        cells = {name: as_text(json_value(record.get(name), where)).strip() for name in ("id", *ABOUT_LABELS, *columns)}
        row = {name: value for name, value in record.items() if name not in columns and name not in ABOUT_LABELS}
        for column, name in columns.items():
            if cells[column].lower() in _NO_LABEL:
                continue
            if (value := tidy_label(cells[column])) is None:
                raise UsageError(f"{where}, {column}: '{cells[column][:40]}' is not a label. Use {LABEL_FORMS}.")
            if not cells["id"]:
                raise UsageError(f"{where}: the label has no id. Fill in the row's id.")
            annotator = cells["annotator"] or name or UNNAMED
            dimension = name if cells["annotator"] and name else cells["dimension"]
            by_model = cells["labelled_by"].lower().startswith("model") or bool(re.match(r"(?i)model\b", annotator))
            marks.append(
                Mark(
                    where,
                    cells["id"],
                    dimension,
                    cells["criterion"],
                    annotator,
                    value,
                    by_model,
                    cells["rubric_version"],
                    row,
                )
            )
    return marks


def _records(given: Any, columns: Columns, reading: Reading) -> tuple[str, list[Record]]:
    source, records = open_records(given, columns, reading)
    if source.lower().endswith((".csv", ".tsv")):
        records = ((place, {name: undefused(cell) for name, cell in record.items()}) for place, record in records)
    return source, list(records)


def _label_columns(records: Sequence[Record], data_columns: Collection[str]) -> dict[str, str]:
    """The columns that hold labels, each with the annotator or dimension that it names."""
    columns = dict.fromkeys(name for _, record in records for name in record)
    others = [name for name in columns if name not in _NEVER_LABELS and name not in data_columns]
    marked = {name: match[1] or match[2] for name in others if (match := _LABEL_COLUMN.fullmatch(name))}
    if "label" in columns or marked:
        return {"label": ""} | marked

    def mostly_labels(name: str) -> bool:
        typed = (as_text(record.get(name)).strip().lower() for _, record in records)
        cells = [cell for cell in typed if cell not in _NO_LABEL]
        labels = [label for label in map(tidy_label, cells) if label and (not label.isdigit() or int(label) <= 10)]
        return 2 * len(labels) >= len(cells) > 0

    return {name: name for name in others if mostly_labels(name)}


def pick_dimension(found: Collection[str], wanted: str | None, source: str) -> str:
    """The file's spelling of the dimension to use. A file with one dimension, or none, needs no choice."""
    named = sorted({fold(name): name for name in sorted(found) if name}.values())
    if not named or (wanted is None and len(named) == 1):
        return next(iter(named), "")
    if wanted is None:
        raise UsageError(f"{source} has several dimensions: {', '.join(named)}. Choose one with `--dimension`.")
    if match := next((name for name in named if fold(name) == fold(wanted)), None):
        return match
    raise UsageError(f"{source} has no dimension '{wanted}'. {did_you_mean(wanted, named)}")


def read_scores(path: Path, dimension: str | None, reading: Reading) -> dict[str, dict[str, tuple[float | None, str]]]:
    """Each judge's scores by row id, with their places in the file. A blank is a row that the judge failed on."""
    source, records = _records(path, Columns(("id", "score"), ("dimension", "judge", "metric")), reading)
    chosen = fold(
        pick_dimension({as_text(record.get("dimension")).strip() for _, record in records}, dimension, source)
    )
    scores: dict[str, dict[str, tuple[float | None, str]]] = {}
    for place, record in records:
        cells = {name: as_text(record.get(name)).strip() for name in ("id", "score", "dimension", "judge", "metric")}
        if fold(cells["dimension"]) != chosen:
            continue
        where, judge = f"{source}, {place}", cells["judge"] or cells["metric"] or path.stem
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


def write_sheet(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    check_destination(path, SHEET_SUFFIXES)
    if path.suffix.lower() == ".jsonl":
        with writing(path) as file:
            file.writelines(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)
        return
    header = list(dict.fromkeys(name for record in records for name in record))
    as_json = {name for name in ALWAYS_TEXT if any(isinstance(record.get(name), list) for record in records)}

    def rows() -> Iterator[list[Any]]:
        yield [name + _AS_JSON * (name in as_json) for name in header]
        for record in records:
            cells = ((name, record.get(name)) for name in header)
            yield [
                json.dumps(cell, ensure_ascii=False) if name in as_json or isinstance(cell, list | dict) else cell
                for name, cell in cells
            ]

    if path.suffix.lower() == ".xlsx":
        from calibrant.files.workbooks import write_workbook

        write_workbook(path, rows())
    else:
        write_csv(path, rows())
