"""Reading a label file into a corpus: each label tied to its text, its criterion and its annotator."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from calibrant.core.case import JUDGED_TEXTS, Case, as_text
from calibrant.core.corpus import Corpus
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.labels import ADJUDICATED, CorpusRow, Label, label_number, tidy_label
from calibrant.core.names import fold
from calibrant.core.notices import notices
from calibrant.datasets.dataset import Reading, read_dataset, structured
from calibrant.datasets.sources import source_name
from calibrant.labels.sheets import ABOUT_ROWS, UNNAMED, Annotation, pick_dimension, read_annotations
from calibrant.metrics.metric import Metric
from calibrant.project.workspace import Workspace


def corpus_from_file(
    workspace: Workspace,
    path: Any,
    *,
    metric: Metric | None = None,
    key: str = "",
    data: object = None,
    dimension: str | None = None,
    reading: Reading | None = None,
    annotator: str | None = None,
    by_model: bool = False,
) -> Corpus:
    """Read labels and tie each to its text: the file's own, else that in `data`, else a stored row's."""
    reading = reading or Reading()
    stored_rows = workspace.store.labels.rows(key) if metric else []
    source = source_name(Path(path)) if isinstance(path, str | os.PathLike) else "The labels"
    one_file = data is None or data is path or (isinstance(data, Path) and data == path)
    wanted = (*ABOUT_ROWS, *(metric.named_fields if metric else ()))
    # A file that holds both may give an id to several labels, or to several answers.
    cases = {} if one_file else {case.id: case for case in read_dataset(data, reading, wanted=wanted)}
    columns = {
        *wanted,
        *(name for case in (*cases.values(), *(row.case for row in stored_rows)) for name in case.fields),
    }
    # With `data`, the options for reading are about that file, unless one file holds both.
    annotations = read_annotations(
        path, reading if one_file else Reading(), data_columns=wanted if one_file and data is not None else columns
    )
    criteria = list(metric.floors) if metric else []
    chosen = _of_one_dimension(annotations, criteria, dimension, {key, metric.name} if metric else (), source)

    stored: dict[str, list[CorpusRow]] = {}
    for each in stored_rows:
        stored.setdefault(each.case.id, []).append(each)
    rows: dict[str, CorpusRow] = {}
    labels: dict[tuple[str, str, str], tuple[Label, Annotation]] = {}
    spellings: dict[str, str] = {ADJUDICATED: ADJUDICATED}
    sides: dict[str, bool] = {}
    textless: list[Annotation] = []
    moved: list[tuple[Annotation, Label]] = []
    for annotation, criterion in chosen:
        row = _row_of(
            annotation, cases, stored.get(annotation.row_id, []), needs_text=metric is not None or data is not None
        )
        if row is None:
            textless.append(annotation)
            continue
        row = rows.setdefault(row.key, row)
        if side := tidy_label(as_text(annotation.row.get("held_out"))):
            sides[row.group] = label_number(side) == 1
        if not annotation.value:
            continue
        name = annotator if annotator and annotation.annotator == UNNAMED else annotation.annotator
        version = annotation.rubric_version or (metric.wording_version if metric else "")
        label = Label(
            row.key,
            spellings.setdefault(fold(name), name),
            annotation.value,
            criterion,
            version,
            by_model or annotation.by_model,
            True,
            annotation.note,
            annotation.is_correction,
        )
        if (
            not _has_text(annotation)
            and annotation.row_id in stored
            and all(each.key != row.key for each in stored[annotation.row_id])
        ):
            moved.append((annotation, label))
        first, first_annotation = labels.setdefault(label.slot, (label, annotation))
        if label_number(first.value) != label_number(label.value):
            raise UsageError(
                f"{annotation.where}: {name} already gave '{annotation.row_id}' the label "
                f"{first.value} ({first_annotation.where}). "
                "Keep one, or name each label's annotator."
            )
    if textless and (not rows or not cases):
        raise UsageError(
            f"{textless[0].where}: no row has the id '{textless[0].row_id}'. A label belongs to a text.",
            remedy("give_labelled_rows"),
        )
    _check_labelled_again(moved, stored, workspace.store.labels.labels(key) if moved else ())
    if not rows:
        raise UsageError(f"{source} has no labels filled in.")
    if textless:
        notices.warning(
            "%d labels are left out: the data has no row with their id, such as '%s'.",
            len(textless),
            textless[0].row_id,
        )
    return Corpus(
        list(rows.values()),
        [label for label, _ in labels.values()],
        sides,
        {annotation.value for annotation in annotations},
    )


def _has_text(annotation: Annotation) -> bool:
    return {"input", "actual_output"} <= annotation.row.keys()


def _check_labelled_again(
    moved: Sequence[tuple[Annotation, Label]], stored: Mapping[str, Sequence[CorpusRow]], stored_labels: Sequence[Label]
) -> None:
    """Labels that name only an id may go to a new text of that id if their annotators evidently read the new text."""
    earlier = {(each.row_key, each.criterion, fold(each.annotator)): label_number(each.value) for each in stored_labels}
    changed = 0
    for annotation, label in moved:
        given = {
            earlier.get((row.key, label.criterion, fold(label.annotator))) for row in stored[annotation.row_id]
        } - {None}
        changed += bool(given) and label_number(label.value) not in given
    if moved and 2 * changed <= len(moved):
        annotation = moved[0][0]
        raise UsageError(
            f"{annotation.where}: the corpus has another text for '{annotation.row_id}' than the data has, and so for "
            f"{len(moved):,} labels in all. Nothing was read: they may be about the earlier texts. If people did "
            "label the new ones, give the label file their `input` and `actual_output`."
        )


def _row_of(
    annotation: Annotation, cases: dict[str, Case], same_id: Sequence[CorpusRow], *, needs_text: bool
) -> CorpusRow | None:
    is_alone = "actual_output" in annotation.row and annotation.row_id not in cases and not same_id
    if _has_text(annotation) or is_alone:
        row = corpus_row(Case(annotation.row_id, structured(dict(annotation.row), annotation.where)), annotation.where)
    elif annotation.row_id in cases:
        row = corpus_row(cases[annotation.row_id], f"Row '{annotation.row_id}'")
    elif len(same_id) > 1:
        raise UsageError(
            f"{annotation.where}: the corpus has several texts with the id '{annotation.row_id}'.",
            remedy("give_labelled_rows"),
        )
    elif same_id or needs_text:
        return next(iter(same_id), None)
    else:
        row = corpus_row(Case(annotation.row_id, annotation.row), annotation.where)
    return next((_brought_up_to_date(each, row) for each in same_id if _says_the_same(each.case, row.case)), row)


def _says_the_same(stored: Case, given: Case) -> bool:
    """A sheet that has lost columns on its way round the annotators is still about the stored row."""
    return all(stored.text(name).split() == given.text(name).split() for name in JUDGED_TEXTS if name in given.fields)


def _brought_up_to_date(stored: CorpusRow, given: CorpusRow) -> CorpusRow:
    """The stored text and sampling, with the other columns as the file now has them."""
    newer = {
        name: value
        for name, value in given.case.fields.items()
        if name not in JUDGED_TEXTS and given.case.text(name).split() != stored.case.text(name).split()
    }
    return CorpusRow(
        Case(stored.case.id, {**stored.case.fields, **newer}),
        stored.stratum or given.stratum,
        stored.weight,
        stored.key,
    )


def corpus_row(case: Case, where: str) -> CorpusRow:
    """Columns about the sampling become the row's attributes."""
    weight = case.text("sampling_weight").strip().replace(",", ".")
    if weight and not (re.fullmatch(r"\d+(\.\d*)?", weight) and float(weight) > 0):
        raise UsageError(f"{where}: the sampling weight '{weight}' is not a number above 0.")
    fields = {name: value for name, value in case.fields.items() if name not in ("id", "held_out", "sampling_weight")}
    return CorpusRow(Case(case.id, fields), case.text("stratum").strip(), float(weight or 1))


def _of_one_dimension(
    annotations: Sequence[Annotation],
    criteria: Sequence[str],
    dimension: str | None,
    own_names: Collection[str],
    source: str,
) -> list[tuple[Annotation, str]]:
    """The annotations that are about this metric, each with its criterion's text, or nothing for the whole."""
    by_name = {
        fold(name): text
        for number, text in enumerate(criteria, 1)
        for name in (text, str(number), f"criterion {number}", f"c{number}")
    }

    def criterion_named(name: str) -> str | None:
        return by_name.get(fold(name))

    dimensions = {annotation.dimension for annotation in annotations if not criterion_named(annotation.dimension)}
    own = next((name for name in dimensions if fold(name) in {"overall", *map(fold, own_names)}), None)
    chosen = fold(pick_dimension(dimensions, dimension or own, source))
    unsure = next(
        (
            annotation
            for annotation in annotations
            if annotation.rivals and chosen and fold(annotation.dimension) == chosen
        ),
        None,
    )
    if unsure and not (dimension or own):
        raise UsageError(
            f"{source}: the labels could be in {', '.join((unsure.dimension, *unsure.rivals))}.",
            remedy("choose_dimension"),
        )
    selected = []
    for annotation in annotations:
        if criterion := criterion_named(annotation.dimension):
            selected.append((annotation, criterion))
        elif fold(annotation.dimension) in (chosen, ""):
            criterion = criterion_named(annotation.criterion)
            # An exported label may be about a criterion that has since been reworded.
            if annotation.criterion and not criterion and not annotation.rubric_version:
                raise UsageError(
                    f"{annotation.where}: the metric has no criterion '{annotation.criterion}'. "
                    f"{did_you_mean(annotation.criterion, criteria)}"
                )
            selected.append((annotation, criterion or annotation.criterion))
    return selected
