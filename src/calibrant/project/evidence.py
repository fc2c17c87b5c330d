"""Finding what a contract has been shown to be worth, in the store or the lock file, and whether that still holds."""

import hashlib
import time
from codecs import BOM_UTF8
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calibrant.core.corpus import Corpus
from calibrant.core.days import DAY
from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.lock import Evidence, LabelFile, LockEntry
from calibrant.project.alerts import QUARTER, Alert, by_the_calendar, date_of
from calibrant.project.lock import read_lock
from calibrant.project.workspace import Workspace

_OVERDUE = "recalibration overdue"


@dataclass(frozen=True)
class Standing:
    """A contract's latest calibration, and all that has been found against it."""

    evidence: Evidence | None
    """With no band once it has lapsed."""
    calibration: str
    """It changes when something new is measured, which is how a calibration clears what was due."""
    alerts: Sequence[Alert]


def evidence_of(workspace: Workspace, metric: str, contract: str) -> Evidence | None:
    """As it stands today."""
    return standing_of(workspace, metric, contract, read_lock(workspace.root).contracts, time.time()).evidence


def standing_of(workspace: Workspace, metric: str, contract: str, locked: Sequence[LockEntry], now: float) -> Standing:
    """The later of the store's evidence and the lock's, less the band if anything that it rests on has changed."""
    pinned = [each.evidence for each in locked if (each.metric, each.contract) == (metric, contract) and each.evidence]
    candidates = [*_stored(workspace, metric, contract), *((each, _identity(each)) for each in pinned)]
    evidence, calibration = max(candidates, key=lambda pair: pair[0].moment) if candidates else (None, "")
    found = workspace.store.drift.alerts(contract, calibration) if workspace.has_store else []
    alerts = [*(Alert(**due) for due in found), *(by_the_calendar(evidence.date, now) if evidence else ())]
    alerts.sort(key=lambda due: due.since)
    if evidence is None:
        return Standing(None, calibration, alerts)
    if alerts and alerts[0].is_overdue(now):
        evidence = evidence.lapse(f"{_OVERDUE} since {date_of(alerts[0].deadline)}: {alerts[0].headline}")
    for each in pinned:
        if each.lapsed and _identity(each) == _identity(evidence) and each.measured_at in (None, evidence.measured_at):
            evidence = evidence.lapse(each.lapsed)
    if _labels_changed(workspace, metric, evidence):
        evidence = evidence.lapse("its labels have changed")
    return Standing(evidence, calibration, alerts)


def replies_since(workspace: Workspace, metric: str, contract: str) -> float:
    """From when a judge's stored replies count as evidence. Whatever falls due ends the earlier ones."""
    now = time.time()
    locked = [entry for entry in read_lock(workspace.root).contracts if entry.metric == metric]
    moments = [now - QUARTER + DAY]
    history = workspace.store.calibrations.history(metric)
    for each in {contract, *(entry.contract for entry in locked), *(record.contract for record in history)}:
        standing = standing_of(workspace, metric, each, locked, now)
        causes = ("served_model", "sentinels", *(("traffic", "agreement", "quarter") if each == contract else ()))
        measured = standing.evidence.moment if standing.evidence else 0.0
        moments += [max(due.since, measured) for due in standing.alerts if due.cause in causes]
        lapsed = standing.evidence.lapsed if standing.evidence and each == contract else None
        if lapsed and lapsed.startswith(_OVERDUE) and not standing.alerts:
            moments.append(now)  # Only the lock tells of it, and not since when.
    # What was due once stays out of later calibrations too.
    moments += [record.evidence.get("replies_since", 0.0) for record in history]
    return min(now, max(moments))


def label_file(workspace: Workspace, path: Path) -> LabelFile | None:
    """What a file of the workspace holds, whatever the order of its lines and their endings."""
    if not (path.is_file() and path.resolve().is_relative_to(workspace.root)):
        return None
    lines = sorted(filter(None, map(bytes.strip, path.read_bytes().removeprefix(BOM_UTF8).splitlines())))
    content = hashlib.sha256(b"\n".join(lines)).hexdigest()[:12]
    return LabelFile(path=path.resolve().relative_to(workspace.root).as_posix(), digest=content)


def _labels_changed(workspace: Workspace, metric: str, evidence: Evidence) -> bool:
    if (source := evidence.label_file) and label_file(workspace, workspace.root / source.path) not in (source, None):
        return True
    if not workspace.has_store or workspace.store.labels.changed_at(metric) <= evidence.moment:
        return False
    try:
        stored = Corpus((), workspace.store.labels.labels(metric)).with_overall_labels()
    except UsageError:
        return True
    return stored.hash != evidence.corpus or (stored.model_labelled and not evidence.model_labelled)


def _identity(evidence: Evidence) -> str:
    return digest([str(evidence.date), evidence.corpus, evidence.kappa, evidence.served])


def _stored(workspace: Workspace, metric: str, contract: str) -> list[tuple[Evidence, str]]:
    if not workspace.has_store:
        return []
    calibrations = workspace.store.calibrations
    record = calibrations.latest("calibration", metric, contract)
    if record is None:
        return []
    stored = record.evidence
    swap = calibrations.latest("swap", metric, stored["rubric"])
    tested = swap.evidence if swap and stored["judge"] in swap.evidence["swap_tested"] else {}
    return [(Evidence.model_validate({**stored["evidence"], **tested}), digest(stored["first_measured_at"]))]


def change_since_calibration(
    workspace: Workspace, metric: str, judge: str, rubric: str, locked: Sequence[LockEntry], since: float
) -> Alert | None:
    """For a contract with no evidence: how it differs from the one that the metric was last calibrated under."""
    record = workspace.store.calibrations.latest("calibration", metric) if workspace.has_store else None
    earlier = [(record.evidence["judge"], record.evidence["rubric"])] if record else []
    earlier += [(entry.judge, entry.rubric) for entry in locked if entry.metric == metric and entry.evidence]
    if not earlier:
        return None
    old_judge, old_rubric = next((pair for pair in earlier if pair[0] == judge), earlier[0])
    if old_rubric != rubric:
        return Alert("rubric", since, "Its calibration belongs to another contract, with an earlier wording.")
    if old_judge != judge:
        return Alert("judge", since, f"It was calibrated with {old_judge}, and is judged by {judge}.")
    return Alert("rubric", since, "Its calibration belongs to another contract, with other checks, scoring or prompt.")
