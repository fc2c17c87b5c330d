"""A metric's contract as far as it is known without a call, and how it compares with the lock."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.errors import UsageError, remedy
from calibrant.core.lock import LockEntry, Pin
from calibrant.core.result import Contract
from calibrant.files.layout import LOCK_FILE
from calibrant.project.lock import read_lock
from calibrant.project.workspace import BoundMetric, Workspace
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RECORDED, RunSpec, models_of


def spec_for(bound: BoundMetric, pinned: dict[str, Pin] | None = None) -> RunSpec:
    recorded = (each.model.removeprefix(RECORDED) for each in models_of(bound.judge))
    return replace(RunSpec.of(bound, recorded={name: {} for name in recorded}), pinned=pinned or {})


def current_contract(workspace: Workspace, bound: BoundMetric, entry: LockEntry | None = None) -> Contract:
    """Under a lock entry's settings, or else the remembered ones."""
    return Runner(workspace, spec_for(bound, entry.models if entry else None)).scorers[0].contract()


def nearest_entry(workspace: Workspace, bound: BoundMetric) -> tuple[LockEntry | None, list[str]]:
    """The metric's lock entry that differs least from it, and how they differ."""
    entries = [entry for entry in read_lock(workspace.root).contracts if entry.metric == bound.key]
    compared = [(entry, list(_differences(entry, current_contract(workspace, bound, entry)))) for entry in entries]
    return min(compared, key=lambda pair: len(pair[1]), default=(None, []))


def as_calibrated(workspace: Workspace, bound: BoundMetric, absent: Collection[str] = STANDARD_FIELDS) -> BoundMetric:
    """The metric under a narrower `sees` that is locked or calibrated, if that hides only fields that are `absent`.

    Its requests are then the very same, so that evidence holds for them until the metric has some of its own.
    """
    known = {entry.contract for entry in read_lock(workspace.root).contracts if entry.metric == bound.key}
    known |= (
        {each.contract for each in workspace.store.calibrations.history(bound.key)} if workspace.has_store else set()
    )

    def is_known(each: BoundMetric) -> bool:
        return current_contract(workspace, each).id in known or _is_locked(workspace, each)

    if not known or bound.metric.sees or not bound.judge or is_known(bound):
        return bound
    for kept in range(len(REQUIRED_FIELDS), len(STANDARD_FIELDS)):
        narrower = replace(bound, metric=bound.metric.model_copy(update={"sees": STANDARD_FIELDS[:kept]}))
        if set(STANDARD_FIELDS[kept:]) <= set(absent) and is_known(narrower):
            return narrower
    return bound


def _is_locked(workspace: Workspace, bound: BoundMetric) -> bool:
    entry, differences = nearest_entry(workspace, bound)
    return entry is not None and not differences


def narrower_evidence(workspace: Workspace, bound: BoundMetric) -> str:
    """What to tell the user if the metric was locked or calibrated with fewer fields shown."""
    if (narrower := as_calibrated(workspace, bound)) is bound:
        return ""
    return (
        "Its lock or calibration is of a judge that sees fewer fields, so it holds only for rows that lack the others. "
        f"Keep it with `sees: [{', '.join(narrower.metric.seen_fields)}]`, or calibrate and lock again."
    )


def _differences(entry: LockEntry, contract: Contract) -> Iterator[str]:
    if entry.contract == contract.id:
        return
    named = []
    if entry.judge != contract.judge:
        named.append(f"the judge was {entry.judge or 'none'} and is {contract.judge or 'none'}")
    if entry.rubric != contract.rubric and contract.judge:
        named.append("the rubric changed")
    if entry.checks != contract.checks:
        named.append("the checks changed")
    named += [
        f"{key} was {entry.scoring.get(key)} and is {contract.scoring.get(key)}"
        for key in sorted({*entry.scoring, *contract.scoring})
        if entry.scoring.get(key) != contract.scoring.get(key)
    ]
    yield from named or ["the prompt, the fields that the judge sees, or the judge's settings changed"]


def locked(workspace: Workspace, spec: RunSpec) -> RunSpec:
    """The run held to the lock. Refuses, before anything is spent, if any contract differs."""
    problems, pins = [], dict[str, Pin]()
    for bound in spec.metrics:
        entry, differences = nearest_entry(workspace, bound)
        if entry is None or differences:
            found = f"{'; '.join(differences) or f'{LOCK_FILE} has no entry for it'}."
            problems.append(f"{bound.metric.name}: {narrower_evidence(workspace, bound) or found}")
            continue
        for model, pin in entry.models.items():
            if pins.setdefault(model, pin).served != pin.served:
                problems.append(f"{model} is pinned to both '{pin.served}' and '{pins[model].served}'.")
            pins[model] = Pin(served=pin.served, adapted=pins[model].adapted | pin.adapted)
    if problems:
        raise UsageError("\n".join(problems), "\n", remedy("undo_or_lock"))
    return replace(spec, pinned=pins)
