"""Building a metric's corpus in the store: sampling rows, importing labels and exporting them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from calibrant.core.case import Case
from calibrant.core.corpus import Corpus
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.formats import count
from calibrant.core.labels import CORRECTOR, CorpusRow, Label, label_number, span_of_words
from calibrant.core.names import fold
from calibrant.core.result import Result
from calibrant.datasets.dataset import Reading, read_dataset
from calibrant.labels.reading import corpus_from_file
from calibrant.labels.review import Source
from calibrant.labels.sheets import ABOUT_LABELS, write_sheet
from calibrant.metrics.metric import Metric
from calibrant.project.workspace import Workspace
from calibrant.stats.sampling import stratified_sample
from calibrant.store.labels import Round

FAILURE_MODE = "failure_mode"
"""What a sample is stratified `by`, to follow the discovered failure modes."""

_SCORE_BANDS = ((0.25, "0-0.25"), (0.5, "0.25-0.5"), (0.75, "0.5-0.75"), (2, "0.75-1"))


@dataclass(frozen=True)
class Sample:
    rows: Sequence[CorpusRow]
    added: int
    """How many of them the corpus lacked."""


def stored_corpus(workspace: Workspace, key: str) -> Corpus:
    labels = workspace.store.labels
    return Corpus(labels.rows(key), labels.labels(key))


def sample_dataset(
    workspace: Workspace,
    key: str,
    metric: Metric,
    data: Any,
    size: int,
    *,
    by: str | None = None,
    reading: Reading | None = None,
) -> Sample:
    dataset = read_dataset(data, reading, wanted=(*metric.named_fields, by or "stratum"))
    if by and by not in dataset.columns:
        raise UsageError(f"{dataset.source} has no column '{by}'. {did_you_mean(by, dataset.columns)}")
    return _sample(workspace, key, dataset, {case.id: case.text(by).strip() if by else "" for case in dataset}, size)


def sample_run(
    workspace: Workspace, key: str, metric: Metric, run_id: str, size: int, *, by: str | None = None
) -> Sample:
    """Stratified by a column, or else by what failed and by score band, so that rare failures get labelled."""
    runs = workspace.store.runs
    run = runs.get(run_id)
    keys = [each.key for each in run.summaries]
    if key not in keys:
        raise UsageError(f"The run {run.id} did not score '{metric.name}'. It scored: {', '.join(keys)}.")
    variant = run.summaries[keys.index(key)].variant
    pairs = zip(runs.cases(run, variant=variant), runs.results(run, keys.index(key)), strict=True)
    strata = {
        case.id: case.text(by).strip() if by else _stratum(result) for case, result in pairs if result.score is not None
    }
    if not strata or (by and not any(strata.values())):
        raise UsageError(f"The run {run.id} has no scored row" + (f" with a value in '{by}'." if by else "."))
    if not by:
        common = {stratum for stratum, _ in Counter(strata.values()).most_common(max(1, size // 5 - 1))}
        strata = {row_id: stratum if stratum in common else "other" for row_id, stratum in strata.items()}
    return _sample(workspace, key, runs.cases(run, variant=variant), strata, size)


def sample_failure_modes(workspace: Workspace, key: str, source: Source, size: int) -> Sample:
    """Stratified by the failure modes that were last discovered in those rows."""
    if not (found := workspace.store.reviews.discovery(source.key)):
        raise UsageError("No failure modes have been discovered in these rows.", remedy("discover_first"))
    mode_of = {row_key: mode["name"] for mode in found["modes"] for row_key in mode["row_keys"]}
    cases = list(source.cases())
    return _sample(workspace, key, cases, {case.id: mode_of.get(CorpusRow(case).key, "other") for case in cases}, size)


def _stratum(result: Result) -> str:
    if (stage := result.decided_by or "").startswith("check:"):
        return stage
    band = next(name for limit, name in _SCORE_BANDS if (result.score or 0) < limit)
    unmet = next((f", not met: {each.text[:60]}" for each in result.criteria if not (each.met or each.is_claim)), "")
    return f"{result.status} {band}{unmet * (not result.passed)}"


def _sample(workspace: Workspace, key: str, cases: Iterable[Case], strata: Mapping[str, str], size: int) -> Sample:
    """Add a sample to the corpus, and give its rows. If it adds none, nothing changes."""
    picks = stratified_sample(strata, size)
    stored = {row.key: row for row in workspace.store.labels.rows(key)}
    wanted = {*picks, *(row.case.id for row in stored.values())} & strata.keys()
    offered = [CorpusRow(case, strata[case.id]) for case in cases if case.id in wanted]
    picked = [row for row in offered if row.case.id in picks]
    if all(row.key in stored for row in picked):
        return Sample([stored[row.key] for row in picked], 0)
    # A row that two samples could pick stands for fewer others. Each stratum's weights still add up to its size.
    by_stratum = {strata[row_id]: weight for row_id, weight in picks.items()}
    members = [row for row in offered if row.case.id in picks or row.key in stored]
    weights = {
        row.key: min(by_stratum[row.stratum], stored[row.key].weight if row.key in stored else math.inf)
        for row in members
    }
    sizes, totals = Counter(strata.values()), dict.fromkeys(by_stratum, 0.0)
    for row in members:
        totals[row.stratum] += weights[row.key]
    rows = [
        replace(
            stored.get(row.key, row),
            stratum=row.stratum,
            weight=round(weights[row.key] * sizes[row.stratum] / totals[row.stratum], 6),
        )
        for row in members
    ]
    workspace.store.labels.save(key, rows)
    return Sample([row for row in rows if row.case.id in picks], sum(row.key not in stored for row in rows))


@dataclass(frozen=True)
class Imported:
    added: int
    replaced: int
    unchanged: int
    annotators: Sequence[str]
    round: int
    set_aside: int
    """The labels of the round that has stopped counting."""


def import_labels(
    workspace: Workspace,
    key: str,
    corpus: Corpus,
    *,
    overwrite: bool = False,
    new_round: bool = False,
    confirm: Callable[[str], None] = lambda _: None,
) -> Imported:
    """Store a file's labels, all or none. Importing the same file again changes nothing.

    Before a new round begins, `confirm` is told what that means, and may raise.
    """
    store = workspace.store.labels
    held = {label.slot: label for label in store.labels(key)}
    spellings = {fold(label.annotator): label.annotator for label in held.values()}
    given = [replace(each, annotator=spellings.get(fold(each.annotator), each.annotator)) for each in corpus.labels]

    def is_held(label: Label) -> bool:
        return label.slot in held and label_number(held[label.slot].value) == label_number(label.value)

    this_round_already = all(is_held(each) and held[each.slot].rubric_version == each.rubric_version for each in given)
    set_aside = 0
    if new_round := new_round and bool(held) and not this_round_already:
        confirm(f"{count(len(held), 'label')} will stop counting, and the file's {len(given):,} will take their place.")
        set_aside, held = len(held), {}
    differing = [label for label in given if label.slot in held and not is_held(label)]
    if differing and not overwrite:
        label = differing[0]
        row_id = next(row.case.id for row in corpus.rows if row.key == label.row_key)
        raise UsageError(
            f"{len(differing)} labels differ from stored ones: {label.annotator} gave '{row_id}' "
            f"{held[label.slot].value}, and the file says {label.value}. Nothing was imported.",
            remedy("replace_labels"),
        )
    for criterion in {label.criterion for label in given}:
        span_of_words({label.value for label in (*held.values(), *given) if label.criterion == criterion})
    changed = [label for label in given if not is_held(label)]
    confirmed = [_confirmed(held[each.slot], each) for each in given if is_held(each)]
    store.save(
        key, corpus.rows, [*changed, *(each for each in confirmed if each != held[each.slot])], new_round=new_round
    )
    store.hold_out(key, corpus.held_out)
    annotators = sorted({label.annotator for label in given})
    return Imported(
        len(changed) - len(differing),
        len(differing),
        len(given) - len(changed),
        annotators,
        store.round(key),
        set_aside,
    )


def _confirmed(stored: Label, given: Label) -> Label:
    """The stored label, once a file has said the same. It may bring a note, but takes none away."""
    is_whole = not stored.note or bool(given.note)
    by_model, note = given.by_model or stored.by_model, given.note or stored.note
    return replace(stored, in_a_file=is_whole or stored.in_a_file, by_model=by_model, note=note)


def start_round(workspace: Workspace, key: str) -> int:
    """Label the same rows again, as after a rewrite. The earlier labels are kept, but stop counting."""
    store = workspace.store.labels
    if not store.labels(key):
        raise UsageError(f"The round {store.round(key)} of '{key}' has no labels yet, so it is still new.")
    store.save(key, new_round=True)
    return store.round(key)


def rounds(workspace: Workspace, key: str) -> list[Round]:
    return workspace.store.labels.rounds(key)


def restore_round(workspace: Workspace, key: str, number: int) -> None:
    """Let an earlier round count again. The current one is kept."""
    numbers = [each.number for each in workspace.store.labels.rounds(key)]
    if number not in numbers:
        raise UsageError(f"'{key}' has no round {number}. Its rounds: {', '.join(map(str, numbers)) or 'none'}.")
    workspace.store.labels.restore(key, number)


def write_blank_sheet(path: Path, rows: Sequence[CorpusRow]) -> None:
    """A sheet for one annotator. It leaves out the stratum, which would give away the judge's verdict."""
    write_sheet(path, [_about_the_text(row) | {"label": "", "label_note": ""} for row in rows])


def check_nothing_is_lost(workspace: Workspace, key: str, metric: Metric, path: Path) -> None:
    """Refuse to export over a file that may hold labels which the store lacks."""
    stored = stored_corpus(workspace, key)
    held = {(*label.slot, label.value, note) for label in stored.labels for note in (label.note, "")}
    try:
        in_the_file = corpus_from_file(workspace, path, metric=metric, key=key).labels
    except UsageError:
        in_the_file = None
    if in_the_file is None or any((*label.slot, label.value, label.note) not in held for label in in_the_file):
        raise UsageError(f"{path} holds something that the store lacks.", remedy("force_export"))


def export_labels(workspace: Workspace, key: str, path: Path, *, wide: bool = False) -> int:
    """Write the current round with its texts, so that the file alone rebuilds the corpus. Gives the label count."""
    started = time.time()
    corpus = stored_corpus(workspace, key)
    if not corpus.rows:
        raise UsageError(f"'{key}' has no corpus yet.", remedy("sample_rows"))
    sides = workspace.store.labels.held_out(key, {row.group for row in corpus.rows})
    by_row: dict[str, list[Label]] = {}
    for label in sorted(corpus.labels, key=lambda label: label.slot):
        by_row.setdefault(label.row_key, []).append(label)
    records: list[dict[str, Any]] = []
    for row in corpus.rows:
        side = {True: "yes", False: "no", None: ""}[sides.get(row.group)]
        about = _about_the_text(row) | {"stratum": row.stratum, "sampling_weight": row.weight, "held_out": side}
        lines: dict[object, dict[str, Any]] = {}
        for label in by_row.get(row.key, ()):
            made = {
                "criterion": label.criterion,
                "labelled_by": "model" if label.by_model else CORRECTOR if label.is_correction else "person",
                "label_note": label.note,
                "rubric_version": label.rubric_version,
            }
            line = lines.setdefault(tuple(made.values()) if wide else label.slot, about | made)
            line |= (
                {f"label: {label.annotator}": label.value}
                if wide
                else {"annotator": label.annotator, "label": label.value}
            )
        records += lines.values() or [about | {"label": ""}]
    write_sheet(path, records)
    workspace.store.labels.mark_in_a_file(key, started)
    return len(corpus.labels)


def _about_the_text(row: CorpusRow) -> dict[str, Any]:
    fields = {name: value for name, value in row.case.fields.items() if name not in (*ABOUT_LABELS, "stratum")}
    return {"id": row.case.id, **fields}
