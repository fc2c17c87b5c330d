"""What is stale or due in a workspace."""

from dataclasses import dataclass, field

from calibrant.core.lock import Evidence, standing
from calibrant.runs.job import Assignment
from calibrant.workspace.calibration.evidence import evidence_by_contract
from calibrant.workspace.calibration.locking import assignments_in, current_contract, nearest_entry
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

    @property
    def standing(self) -> str:
        return standing(self.evidence)


def status(workspace: Workspace) -> list[MetricStatus]:
    """It makes no judge call."""
    statuses = [metric_status(workspace, assignment) for assignment in assignments_in(workspace)]
    listed = {each.key for each in statuses}
    for key, path in workspace.presets.items():
        if key not in listed:
            statuses.append(MetricStatus(key, workspace.load_metric(path).name, to_do=["It has no judge yet."]))
    unsaved = workspace.store.labels.only_in_the_store() if workspace.has_store else {}
    statuses += [MetricStatus(key, key) for key in unsaved.keys() - {each.key for each in statuses}]
    for each in statuses:
        if count := unsaved.pop(each.key, 0):
            each.to_do.append(f"{count:,} labels exist only in the store. Keep them with `calibrant labels export`.")
    return statuses


def metric_status(workspace: Workspace, assignment: Assignment) -> MetricStatus:
    entry, differences = nearest_entry(workspace, assignment)
    locked = entry is not None and not differences
    contract = current_contract(workspace, assignment, entry if locked else None)
    evidence = evidence_by_contract(workspace, [contract.id]).get(contract.id)
    to_do = []
    if differences:
        to_do.append(f"The lock is stale: {'; '.join(differences)}.")
    elif entry and evidence and entry.evidence != evidence and not evidence.lapsed:
        to_do.append("The store has newer evidence than the lock. Run `calibrant lock`.")
    if (
        not evidence
        and workspace.has_store
        and workspace.store.calibrations.latest("calibration", metric=assignment.key)
    ):
        to_do.append("Its calibration belongs to another contract. Run `calibrant calibrate` again.")
    return MetricStatus(assignment.key, assignment.metric.name, contract.judge, contract.id, evidence, locked, to_do)
