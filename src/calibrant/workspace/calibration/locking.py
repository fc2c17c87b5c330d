"""Pinning contracts in calibrant.lock, and holding runs to them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.lock import Lock, LockEntry, Pin
from calibrant.core.metric import Metric
from calibrant.files.definitions import validate
from calibrant.files.layout import LOCK_FILE
from calibrant.files.lock import read_lock, write_lock
from calibrant.runs.job import Assignment
from calibrant.workspace.calibration.evidence import evidence_of
from calibrant.workspace.contracts import as_locked, current_contract, job_for, narrower_lock, nearest_entry
from calibrant.workspace.jobs import Prepared, find_target, plan_metrics
from calibrant.workspace.running import working_bench
from calibrant.workspace.workspace import NoJudgeError, Workspace


def assignments_in(
    workspace: Workspace,
    references: Sequence[str] = (),
    judge: JudgeSpec | None = None,
    problems: dict[Path, str] | None = None,
) -> list[Assignment]:
    """Each metric with each judge that it runs under. With no references, those of every plan and preset.

    With `problems`, a file that does not load is noted there, and the others are still gone through.
    """
    targets = [find_target(workspace, reference) for reference in references]
    everything = [(path, True) for path in workspace.plans.values()] + [
        (path, False) for path in workspace.presets.values()
    ]
    found: list[Assignment] = []
    for path, is_plan in targets or everything:
        try:
            if is_plan:
                plan = workspace.load_plan(path)
                for metric, stem in plan_metrics(workspace, plan):
                    found += _assigned(workspace, metric, stem, judge, plan.judge, insist=bool(targets))
            elif targets or path.stem not in {each.key for each in found}:
                others = assignments_in(workspace, judge=judge, problems={}) if targets else []
                found += [each for each in others if each.key == path.stem] or _assigned(
                    workspace, workspace.load_metric(path), path.stem, judge, None, insist=bool(targets)
                )
        except UsageError as error:
            if problems is None:
                raise
            problems[path] = str(error)
    return list({(each.key, each.metric.version, each.judge): each for each in found}.values())


def _assigned(
    workspace: Workspace,
    metric: Metric,
    stem: str | None,
    chosen: JudgeSpec | None,
    planned: JudgeSpec | None,
    *,
    insist: bool,
) -> list[Assignment]:
    """A metric that names no judge anywhere takes the one that it was last calibrated with."""
    try:
        return [workspace.assign(metric, stem, chosen=chosen, planned=planned)]
    except NoJudgeError:
        last = workspace.store.calibrations.latest("calibration", stem or metric.name) if workspace.has_store else None
        if last and last.evidence["judge_spec"]:
            return [
                workspace.assign(metric, stem, chosen=validate(JudgeSpec, last.evidence["judge_spec"], workspace.root))
            ]
        if insist:
            raise
        return []


def locked(workspace: Workspace, prepared: Prepared) -> Prepared:
    """The run held to the lock. Refuses, before anything is spent, if any contract differs."""
    problems, pins = [], dict[str, Pin]()
    for assignment in prepared.job.assignments:
        entry, differences = nearest_entry(workspace, assignment)
        if entry is None or differences:
            found = f"{'; '.join(differences) or f'{LOCK_FILE} has no entry for it'}."
            problems.append(f"{assignment.metric.name}: {narrower_lock(workspace, assignment) or found}")
            continue
        for model, pin in entry.models.items():
            if pins.setdefault(model, pin).served != pin.served:
                problems.append(f"{model} is pinned to both '{pin.served}' and '{pins[model].served}'.")
            pins[model] = Pin(served=pin.served, adapted=pins[model].adapted | pin.adapted)
    if problems:
        raise UsageError("\n".join([*problems, "Undo the change, or calibrate again and run `calibrant lock`."]))
    return replace(prepared, job=replace(prepared.job, pinned=pins))


async def lock(workspace: Workspace, references: Sequence[str] = (), judge: JudgeSpec | None = None) -> list[LockEntry]:
    """Pin each contract with its evidence. It asks each judge once, to learn which model it serves."""
    assignments = assignments_in(workspace, references, judge)
    if not assignments:
        raise UsageError("There is no metric with a judge to lock. Name a metric, and pass `--judge` if it sets none.")
    entries = [await _entry(workspace, _with_evidence(workspace, assignment)) for assignment in assignments]
    earlier = read_lock(workspace.root).contracts
    relocked = {entry.metric for entry in entries}
    fresh = {(entry.metric, entry.judge) for entry in entries}
    broken: dict[Path, str] = {}
    used = {(each.key, current_contract(workspace, each).judge) for each in assignments_in(workspace, problems=broken)}
    # A file that does not load may use any entry.
    kept = [
        entry
        for entry in earlier
        if (pair := (entry.metric, entry.judge)) not in fresh
        and (entry.metric not in relocked or pair in used or broken)
    ]
    write_lock(workspace.root, Lock(contracts=(*kept, *entries)))
    return entries


def _with_evidence(workspace: Workspace, assignment: Assignment) -> Assignment:
    """Locking again must not trade a calibrated contract for an uncalibrated one that sends the same requests."""
    candidates = (assignment, as_locked(workspace, assignment))
    return next(
        (each for each in candidates if evidence_of(workspace, each.key, current_contract(workspace, each).id)),
        assignment,
    )


async def _entry(workspace: Workspace, assignment: Assignment) -> LockEntry:
    async with working_bench(workspace, job_for(assignment), "lock") as bench:
        served = await bench.probe(settle=True)
        contract = bench.scorers[0].contract()
        models = {
            each.model.name: Pin(served=served.get(each.model.name, ""), adapted=each.learned)
            for each in bench.channels
        }
    evidence = evidence_of(workspace, assignment.key, contract.id)
    if evidence and evidence.served and not set(evidence.served) <= set(served.values()):
        raise UsageError(
            f"'{assignment.metric.name}' was calibrated on {', '.join(evidence.served)}, but its judge now serves "
            f"{', '.join(served.values())}. Run `calibrant calibrate {assignment.key} --fresh` first."
        )
    return LockEntry(metric=assignment.key, contract=contract.id, **asdict(contract), models=models, evidence=evidence)
