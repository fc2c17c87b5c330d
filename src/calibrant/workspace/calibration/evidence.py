"""Finding what a contract has been shown to be worth: in the store, or else in the lock file."""

from collections.abc import Iterable

from calibrant.core.lock import Evidence
from calibrant.files.lock import read_lock
from calibrant.workspace.workspace import Workspace


def evidence_by_contract(workspace: Workspace, contracts: Iterable[str]) -> dict[str, Evidence]:
    """The evidence of each contract that has any. The newer of the store's and the lock's wins."""
    locked = {entry.contract: entry.evidence for entry in read_lock(workspace.root).contracts}
    found = {}
    for contract in contracts:
        candidates = [each for each in (_stored(workspace, contract), locked.get(contract)) if each]
        if candidates:
            found[contract] = max(candidates, key=lambda evidence: evidence.date)
    return found


def _stored(workspace: Workspace, contract: str) -> Evidence | None:
    if not workspace.has_store:
        return None
    calibrations = workspace.store.calibrations
    record = calibrations.latest("calibration", contract=contract)
    if record is None:
        return None
    stored = record.evidence
    swap = calibrations.latest("swap", contract=stored["rubric"])
    tested = swap.evidence if swap and stored["judge"] in swap.evidence["swap_tested"] else {}
    return Evidence.model_validate({**stored["evidence"], **tested})
