"""What is stale or due in a workspace."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from calibrant.core.lock import Evidence, standing
from calibrant.files.lock import read_lock
from calibrant.runs.job import Assignment
from calibrant.workspace.calibration.dues import Due
from calibrant.workspace.calibration.evidence import change_since_calibration, evidence_of, standing_of
from calibrant.workspace.calibration.locking import assignments_in
from calibrant.workspace.contracts import as_locked, current_contract, narrower_lock, nearest_entry
from calibrant.workspace.monitoring.corpora import live_corpora
from calibrant.workspace.workspace import Workspace


@dataclass(frozen=True)
class MetricStatus:
    key: str
    name: str
    judge: str = ""
    contract: str = ""
    evidence: Evidence | None = None
    locked: bool = False
    """The lock pins this very contract."""
    to_do: list[str] = field(default_factory=list)
    due: Sequence[Due] = ()
    """Why a recalibration is due. `to_do` says the same in words."""

    @property
    def standing(self) -> str:
        return standing(self.evidence)

    def as_dict(self) -> dict[str, Any]:
        evidence = self.evidence and self.evidence.model_dump(mode="json")
        return vars(self) | {"evidence": evidence, "due": [due.as_dict(time.time()) for due in self.due]}


def status(workspace: Workspace) -> list[MetricStatus]:
    """It makes no judge call."""
    broken: dict[Path, str] = {}
    statuses = [metric_status(workspace, assignment) for assignment in assignments_in(workspace, problems=broken)]
    listed = {each.key for each in statuses}
    for key, path in workspace.presets.items():
        if key not in listed and path not in broken:
            statuses.append(MetricStatus(key, workspace.load_metric(path).name, to_do=["It has no judge yet."]))
    statuses += [MetricStatus(path.stem, path.stem, to_do=[problem]) for path, problem in broken.items()]
    unsaved = workspace.store.labels.only_in_the_store() if workspace.has_store else {}
    live = live_corpora(workspace)
    for corpus, count in sorted(unsaved.items()):
        key = live[corpus][0] if corpus in live else corpus
        if not (owner := next((each for each in statuses if each.key == key), None)):
            statuses.append(owner := MetricStatus(key, key))
        export = f"calibrant labels export {corpus} FILE"
        owner.to_do.append(f"{count:,} labels exist only in the store. Keep them with `{export}`.")
    return statuses


def metric_status(workspace: Workspace, assignment: Assignment) -> MetricStatus:
    narrower = narrower_lock(workspace, assignment)
    if narrower and not evidence_of(workspace, assignment.key, current_contract(workspace, assignment).id):
        assignment = as_locked(workspace, assignment)
    entry, differences = nearest_entry(workspace, assignment)
    locked = entry is not None and not differences
    contract = current_contract(workspace, assignment, entry if locked else None)
    entries, now = read_lock(workspace.root).contracts, time.time()
    found = standing_of(workspace, assignment.key, contract.id, entries, now)
    evidence, dues = found.evidence, found.dues
    if not evidence and not dues:
        # No monitor has noticed a change, so the file's own date is the best guess at when it was made.
        path = workspace.presets.get(assignment.key)
        edited = min(now, path.stat().st_mtime) if path else now
        change = change_since_calibration(workspace, assignment.key, contract.judge, contract.rubric, entries, edited)
        dues = [replace(change, since=now) if change.cause == "judge" else change] if change else []
    to_do = [due.sentence(now) for due in dues]
    to_do += [narrower] if narrower and locked else []
    if evidence and evidence.lapsed and not dues:
        to_do.append(f"It has no band: {evidence.lapsed}. Calibrate it again.")
    if differences:
        to_do.append(f"The lock is stale: {'; '.join(differences)}.")
    elif entry and evidence and _findings(entry.evidence) != _findings(evidence) and not evidence.lapsed:
        to_do.append("The store has newer evidence than the lock. Run `calibrant lock`.")
    elif (
        entry and entry.evidence and evidence and entry.evidence.band != evidence.band and (not dues or dues[0].monitor)
    ):
        to_do.append("The lock still grants the band. Run `calibrant lock` so that CI loses it too.")
    name = assignment.metric.name
    return MetricStatus(assignment.key, name, contract.judge, contract.id, evidence, locked, to_do, dues)


def _findings(evidence: Evidence | None) -> object:
    return evidence and evidence.model_dump(exclude={"measured_at"})
