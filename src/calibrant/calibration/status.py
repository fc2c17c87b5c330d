"""What is stale or due in a workspace."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from calibrant.calibration.locking import metrics_in
from calibrant.core.errors import Message, UsageError, remedy
from calibrant.core.lock import Evidence, standing
from calibrant.project.alerts import Alert
from calibrant.project.catalogue import Catalogue, ListedMetric, live_corpora
from calibrant.project.evidence import change_since_calibration, standing_of
from calibrant.project.lock import read_lock
from calibrant.project.workspace import BoundMetric, NoJudgeError, Workspace
from calibrant.runs.contracts import as_calibrated, current_contract, narrower_evidence, nearest_entry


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
    due: Sequence[Alert] = ()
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
    statuses = [metric_status(workspace, bound) for bound in metrics_in(workspace, problems=broken)]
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
        owner.to_do.append(
            Message(f"{count:,} labels exist only in the store.", remedy("export_labels", corpus=corpus))
        )
    return statuses


def metric_status(workspace: Workspace, bound: BoundMetric) -> MetricStatus:
    narrower = narrower_evidence(workspace, bound)
    bound = as_calibrated(workspace, bound)
    entry, differences = nearest_entry(workspace, bound)
    locked = entry is not None and not differences
    contract = current_contract(workspace, bound, entry if locked else None)
    entries, now = read_lock(workspace.root).contracts, time.time()
    found = standing_of(workspace, bound.key, contract.id, entries, now)
    evidence, alerts = found.evidence, found.alerts
    if not evidence and not alerts:
        # No monitor has noticed a change, so the file's own date is the best guess at when it was made.
        path = workspace.presets.get(bound.key)
        edited = min(now, path.stat().st_mtime) if path else now
        change = change_since_calibration(workspace, bound.key, contract.judge, contract.rubric, entries, edited)
        alerts = [replace(change, since=now) if change.cause == "judge" else change] if change else []
    to_do = [due.sentence(now) for due in alerts]
    to_do += [narrower] if narrower else []
    if evidence and evidence.lapsed and not alerts:
        to_do.append(f"It has no band: {evidence.lapsed}. Calibrate it again.")
    pinned = entry.evidence if entry else None
    if differences:
        to_do.append(f"The lock is stale: {'; '.join(differences)}.")
    elif entry and evidence and _findings(entry.evidence) != _findings(evidence) and not evidence.lapsed:
        to_do.append(Message("The store has newer evidence than the lock.", remedy("lock")))
    elif pinned and evidence and pinned.band != evidence.band and (not alerts or alerts[0].monitor):
        to_do.append(Message("The lock still grants the band.", remedy("lock_the_loss")))
    name = bound.metric.name
    return MetricStatus(bound.key, name, contract.judge, contract.id, evidence, locked, to_do, alerts)


def _findings(evidence: Evidence | None) -> object:
    return evidence and evidence.model_dump(exclude={"measured_at"})


def statuses_of(workspace: Workspace, listed: ListedMetric) -> list[MetricStatus]:
    """One for each judge that the metric runs under."""
    preset = listed.key if listed.path else None
    try:
        judges = Catalogue(workspace).judges_of(listed)
        try:
            bound_metrics = [workspace.bind(listed.loaded, preset, chosen=each) for each in judges]
        except NoJudgeError:
            if listed.path is None:
                raise
            bound_metrics = metrics_in(workspace, [str(listed.path)])
        return [metric_status(workspace, each) for each in {each.judge: each for each in bound_metrics}.values()]
    except UsageError as error:
        task = "It has no judge yet." if isinstance(error, NoJudgeError) else str(error)
        return [MetricStatus(listed.key, listed.name, to_do=[task])]
