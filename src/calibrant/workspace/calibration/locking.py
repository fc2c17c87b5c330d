"""Pinning contracts in calibrant.lock, and holding runs to them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from calibrant.core.errors import UsageError
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.lock import Lock, LockEntry, Pin
from calibrant.core.metric import Metric
from calibrant.core.result import Contract
from calibrant.files.definitions import validate
from calibrant.files.layout import LOCK_FILE
from calibrant.files.lock import read_lock, write_lock
from calibrant.runs.job import RECORDED, Assignment, Job, models_of
from calibrant.workspace.calibration.evidence import evidence_by_contract
from calibrant.workspace.jobs import Prepared, find_target, plan_metrics
from calibrant.workspace.running import idle_bench, working_bench
from calibrant.workspace.workspace import NoJudgeError, Workspace


def assignments_in(
    workspace: Workspace, references: Sequence[str] = (), judge: JudgeSpec | None = None
) -> list[Assignment]:
    """Each metric with each judge that it runs under. With no references, those of every plan and preset."""
    targets = [find_target(workspace, reference) for reference in references]
    everything = [(path, True) for path in workspace.plans.values()] + [
        (path, False) for path in workspace.presets.values()
    ]
    found: list[Assignment] = []
    for path, is_plan in targets or everything:
        if is_plan:
            plan = workspace.load_plan(path)
            for metric, stem in plan_metrics(workspace, plan):
                found += _assigned(workspace, metric, stem, judge, plan.judge, insist=bool(targets))
        elif targets or path.stem not in {each.key for each in found}:
            in_plans = (
                [each for each in assignments_in(workspace, judge=judge) if each.key == path.stem] if targets else []
            )
            found += in_plans or _assigned(
                workspace, workspace.load_metric(path), path.stem, judge, None, insist=bool(targets)
            )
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
        last = (
            workspace.store.calibrations.latest("calibration", metric=stem or metric.name)
            if workspace.has_store
            else None
        )
        if last and last.evidence["judge_spec"]:
            return [
                workspace.assign(metric, stem, chosen=validate(JudgeSpec, last.evidence["judge_spec"], workspace.root))
            ]
        if insist:
            raise
        return []


def _job_for(assignment: Assignment, pinned: dict[str, Pin] | None = None) -> Job:
    recorded = (spec.model.removeprefix(RECORDED) for spec in models_of(assignment.judge))
    return Job(
        name=assignment.key, assignments=(assignment,), pinned=pinned or {}, recorded={name: {} for name in recorded}
    )


def current_contract(workspace: Workspace, assignment: Assignment, entry: LockEntry | None = None) -> Contract:
    """The contract as far as it is known without a call: under a lock entry's settings, or the remembered ones."""
    return idle_bench(workspace, _job_for(assignment, entry.models if entry else None)).scorers[0].contract()


def nearest_entry(workspace: Workspace, assignment: Assignment) -> tuple[LockEntry | None, list[str]]:
    """The metric's lock entry that differs least from it, and how they differ."""
    entries = [entry for entry in read_lock(workspace.root).contracts if entry.metric == assignment.key]
    compared = [(entry, list(_differences(entry, current_contract(workspace, assignment, entry)))) for entry in entries]
    return min(compared, key=lambda pair: len(pair[1]), default=(None, []))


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
    yield from named or ["the prompt or the judge's settings changed, which a new Calibrant release can cause"]


def locked(workspace: Workspace, prepared: Prepared) -> Prepared:
    """The run held to the lock. Refuses, before anything is spent, if any contract differs."""
    problems, pins = [], dict[str, Pin]()
    for assignment in prepared.job.assignments:
        entry, differences = nearest_entry(workspace, assignment)
        if entry is None or differences:
            problems.append(
                f"{assignment.metric.name}: {'; '.join(differences) or f'{LOCK_FILE} has no entry for it'}."
            )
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
    entries = [await _entry(workspace, assignment) for assignment in assignments]
    earlier = read_lock(workspace.root).contracts
    relocked = {entry.metric for entry in entries}
    fresh = {(entry.metric, entry.judge) for entry in entries}
    still_used = {(each.key, current_contract(workspace, each).judge) for each in assignments_in(workspace)} - fresh
    kept = [entry for entry in earlier if entry.metric not in relocked or (entry.metric, entry.judge) in still_used]
    write_lock(workspace.root, Lock(contracts=(*kept, *entries)))
    return entries


async def _entry(workspace: Workspace, assignment: Assignment) -> LockEntry:
    async with working_bench(workspace, _job_for(assignment), "lock") as bench:
        served = await bench.probe(settle=True)
        contract = bench.scorers[0].contract()
        models = {
            each.model.name: Pin(served=served.get(each.model.name, ""), adapted=each.learned)
            for each in bench.channels
        }
    evidence = evidence_by_contract(workspace, [contract.id]).get(contract.id)
    if evidence and evidence.served and not set(evidence.served) <= set(served.values()):
        raise UsageError(
            f"'{assignment.metric.name}' was calibrated on {', '.join(evidence.served)}, but its judge now serves "
            f"{', '.join(served.values())}. Run `calibrant calibrate {assignment.key} --fresh` first."
        )
    return LockEntry(metric=assignment.key, contract=contract.id, **asdict(contract), models=models, evidence=evidence)
