"""Finding what a contract has been shown to be worth, in the store or the lock file, and whether that still holds."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from calibrant.core.hashing import digest
from calibrant.core.lock import Evidence, LockEntry
from calibrant.files.lock import read_lock
from calibrant.workspace.calibration.dues import Due, by_the_calendar, date_of
from calibrant.workspace.workspace import Workspace


@dataclass(frozen=True)
class Standing:
    """A contract's latest calibration, and all that has been found against it."""

    evidence: Evidence | None
    """With no band once a recalibration is overdue."""
    calibration: str
    """It changes with each calibration, which is how a new one clears what was due."""
    dues: Sequence[Due]


def evidence_by_contract(workspace: Workspace, contracts: Iterable[str]) -> dict[str, Evidence]:
    """The evidence of each contract that has any, as it stands today."""
    locked, now = read_lock(workspace.root).contracts, time.time()
    found = {contract: standing_of(workspace, contract, locked, now).evidence for contract in contracts}
    return {contract: evidence for contract, evidence in found.items() if evidence}


def standing_of(workspace: Workspace, contract: str, locked: Sequence[LockEntry], now: float) -> Standing:
    """The newer of the store's evidence and the lock's wins."""
    candidates = [
        *_stored(workspace, contract),
        *((each.evidence, _identity(each.evidence)) for each in locked if each.contract == contract and each.evidence),
    ]
    evidence, calibration = max(candidates, key=lambda pair: pair[0].date) if candidates else (None, "")
    found = workspace.store.watches.dues(contract, calibration) if workspace.has_store else []
    dues = [*(Due(**due) for due in found), *(by_the_calendar(evidence.date, now) if evidence else ())]
    dues.sort(key=lambda due: due.since)
    if evidence and dues and dues[0].is_overdue(now) and not evidence.lapsed:
        lapsed = f"recalibration overdue since {date_of(dues[0].deadline)}: {dues[0].headline}"
        evidence = evidence.model_copy(update={"band": "none", "lapsed": lapsed})
    return Standing(evidence, calibration, dues)


def judge_has_moved(workspace: Workspace, metric: str) -> bool:
    """If so, stored replies are no longer what it would say, and a calibration must not reuse them."""
    store = workspace.store
    locked = [entry for entry in read_lock(workspace.root).contracts if entry.metric == metric]
    contracts = {*store.calibrations.contracts_tried(metric), *(entry.contract for entry in locked)}
    watched = {contract for monitor in store.monitors.all() if monitor.active for contract in monitor.contracts}
    latest = store.calibrations.latest("calibration", metric=metric)
    # What was found against a contract that is no longer in use counts only until the next calibration.
    return any(
        contract in watched or not latest or due.since > latest.created_at
        for contract in contracts
        for due in standing_of(workspace, contract, locked, time.time()).dues
        if due.cause in ("served_model", "sentinels")
    )


def _identity(evidence: Evidence) -> str:
    return digest([str(evidence.date), evidence.corpus, evidence.kappa, evidence.served])


def _stored(workspace: Workspace, contract: str) -> list[tuple[Evidence, str]]:
    if not workspace.has_store:
        return []
    calibrations = workspace.store.calibrations
    record = calibrations.latest("calibration", contract=contract)
    if record is None:
        return []
    stored = record.evidence
    swap = calibrations.latest("swap", contract=stored["rubric"])
    tested = swap.evidence if swap and stored["judge"] in swap.evidence["swap_tested"] else {}
    return [(Evidence.model_validate({**stored["evidence"], **tested}), digest(record.created_at))]


def change_since_calibration(
    workspace: Workspace, metric: str, judge: str, rubric: str, locked: Sequence[LockEntry], since: float
) -> Due | None:
    """For a contract with no evidence: how it differs from the one that the metric was last calibrated under."""
    record = workspace.store.calibrations.latest("calibration", metric=metric) if workspace.has_store else None
    earlier = [(record.evidence["judge"], record.evidence["rubric"])] if record else []
    earlier += [(entry.judge, entry.rubric) for entry in locked if entry.metric == metric and entry.evidence]
    if not earlier:
        return None
    old_judge, old_rubric = next((pair for pair in earlier if pair[0] == judge), earlier[0])
    if old_rubric != rubric:
        return Due("rubric", since, "Its calibration belongs to another contract, with an earlier wording.")
    if old_judge != judge:
        return Due("judge", since, f"It was calibrated with {old_judge}, and is judged by {judge}.")
    return Due("rubric", since, "Its calibration belongs to another contract, with other checks, scoring or prompt.")
