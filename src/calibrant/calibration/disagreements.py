"""All the rows on which the latest calibration found the judge and people apart, and correcting a person's label."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from calibrant.calibration.calibrate import latest_report
from calibrant.core.case import as_text
from calibrant.core.errors import UsageError, did_you_mean, remedy
from calibrant.core.labels import CORRECTOR, Label, checked_note, label_number, tidy_label, turned
from calibrant.core.result import VERDICTS
from calibrant.labels.sheets import write_sheet
from calibrant.project.workspace import Workspace
from calibrant.reports.calibration import Disagreement

Kind = Literal["lenient", "harsh", "verdict"]
KINDS = {"lenient": "The judge is kinder", "harsh": "The judge is harsher", "verdict": "Pass or fail differs"}


class Disagreements(Sequence[Disagreement]):
    """From the worst down. Held-out rows are never among them."""

    def __init__(self, workspace: Workspace, key: str, kind: Kind | None = None, containing: str = "") -> None:
        if kind and kind not in KINDS:
            raise UsageError(f"There is no kind '{kind}'. {did_you_mean(kind, get_args(Kind))}")
        if not (report := latest_report(workspace, key)):
            raise UsageError(f"'{key}' has not been calibrated here.", remedy("calibrate_first", metric=key))
        self._workspace, self.key, self.scale, self.judge = workspace, key, report.scale, report.judges[0].name
        self._all = report.judges[0].disagreements
        self._rows = [each for each in self._all if self._is_of(kind, each) and containing.casefold() in _text(each)]
        labels = workspace.store.labels.labels(key)
        self.corrections = {each.row_key: label_number(each.value) for each in labels if each.is_correction}
        """The corrected label, by a row's key."""
        self.can_correct = {each.row_key: each.rubric_version for each in labels}
        """The rows whose labels are in the store, with the wording that those were made under."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def records(self) -> list[dict[str, Any]]:
        """Each with its whole row."""
        return [
            {"id": each.id, **(each.fields or {"input": each.input, "actual_output": each.output})}
            | {"human_label": each.human, "judge_label": each.judge, "judge_score": each.score}
            | {"judge_explanation": each.explanation, "label_note": each.note}
            | {"corrected_to": self.corrections.get(each.key)}
            for each in self
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them as .csv, .xlsx or .jsonl."""
        write_sheet(Path(path), self.records())

    def correct(self, row: str, label: object, note: str = "") -> None:
        """Replace people's label of the row with that id. None takes the correction back.

        It counts in the figures and in alignment, but cannot earn a band, since the judge's answer was in sight.
        """
        found = [each for each in self._all if row in (each.id, each.key)]
        if len(found) != 1:
            ids = [each.key if found else each.id for each in found or self._all]
            problem = f"Several rows have the id '{row}'." if found else f"'{row}' is not among the disagreements."
            raise UsageError(f"{problem} {did_you_mean(row, ids[:30])}")
        store, key = self._workspace.store.labels, found[0].key
        if key not in self.can_correct:
            raise UsageError("This label was read from a file, and is not in the store.", remedy("import_labels"))
        if label is None:
            if self.corrections.pop(key, None) is not None:
                store.retract(self.key, key, CORRECTOR)
            return
        value = tidy_label(as_text(label))
        is_other_scale = value in (VERDICTS if self.scale.is_binary else ("pass", "fail"))
        if value is None or is_other_scale or label_number(value) not in self.scale.labels:
            raise UsageError(f"'{label}' is not on the scale of {self.scale}.")
        number = self.corrections[key] = label_number(value)
        store.save(
            self.key,
            given=[
                Label(
                    key,
                    CORRECTOR,
                    str(number),
                    "",
                    self.can_correct[key],
                    note=checked_note(note),
                    is_correction=True,
                )
            ],
        )

    def _is_of(self, kind: Kind | None, each: Disagreement) -> bool:
        judge, human = (turned(label, each.is_reversed) for label in (each.judge, each.human))
        differs = (judge >= self.scale.pass_label) != (human >= self.scale.pass_label)
        return {"lenient": judge > human, "harsh": judge < human, "verdict": differs, None: True}[kind]


def _text(each: Disagreement) -> str:
    return "\n".join(
        map(as_text, (each.id, each.output, each.note, each.explanation, *each.fields.values()))
    ).casefold()
