"""Pinning contracts in calibrant.lock, and holding runs to them."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path

from calibrant.core.errors import UsageError, remedy
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.lock import Lock, LockEntry, Pin
from calibrant.files.definitions import validate
from calibrant.metrics.metric import Metric
from calibrant.project.evidence import evidence_of
from calibrant.project.lock import read_lock, write_lock
from calibrant.project.workspace import BoundMetric, NoJudgeError, Workspace
from calibrant.runs.contracts import as_calibrated, current_contract, spec_for
from calibrant.runs.preparing import find_target, plan_metrics
from calibrant.runs.runner import Runner


def metrics_in(
    workspace: Workspace,
    references: Sequence[str] = (),
    judge: JudgeSpec | None = None,
    problems: dict[Path, str] | None = None,
) -> list[BoundMetric]:
    """Each metric with each judge that it runs under. With no references, those of every plan and preset.

    With `problems`, a file that does not load is noted there, and the others are still gone through.
    """
    targets = [find_target(workspace, reference) for reference in references]
    everything = [(path, True) for path in workspace.plans.values()] + [
        (path, False) for path in workspace.presets.values()
    ]
    found: list[BoundMetric] = []
    for path, is_plan in targets or everything:
        try:
            if is_plan:
                plan = workspace.load_plan(path)
                for metric, stem in plan_metrics(workspace, plan):
                    found += _bound(workspace, metric, stem, judge, plan.judge, insist=bool(targets))
            elif targets or path.stem not in {each.key for each in found}:
                others = metrics_in(workspace, judge=judge, problems={}) if targets else []
                found += [each for each in others if each.key == path.stem] or _bound(
                    workspace, workspace.load_metric(path), path.stem, judge, None, insist=bool(targets)
                )
        except UsageError as error:
            if problems is None:
                raise
            problems[path] = str(error)
    return list({(each.key, each.metric.version, each.judge): each for each in found}.values())


def _bound(
    workspace: Workspace,
    metric: Metric,
    stem: str | None,
    chosen: JudgeSpec | None,
    planned: JudgeSpec | None,
    *,
    insist: bool,
) -> list[BoundMetric]:
    """A metric that names no judge anywhere takes the one that it was last calibrated with."""
    try:
        return [workspace.bind(metric, stem, chosen=chosen, planned=planned)]
    except NoJudgeError:
        last = workspace.store.calibrations.latest("calibration", stem or metric.name) if workspace.has_store else None
        if last and last.evidence["judge_spec"]:
            return [
                workspace.bind(metric, stem, chosen=validate(JudgeSpec, last.evidence["judge_spec"], workspace.root))
            ]
        if insist:
            raise
        return []


async def lock(workspace: Workspace, references: Sequence[str] = (), judge: JudgeSpec | None = None) -> list[LockEntry]:
    """Pin each contract with its evidence. It asks each judge once, to learn which model it serves."""
    bound_metrics = metrics_in(workspace, references, judge)
    if not bound_metrics:
        raise UsageError(
            "There is no metric with a judge to lock. Name a metric and its judge.", remedy("choose_judge")
        )
    entries = [await _entry(workspace, _with_evidence(workspace, bound)) for bound in bound_metrics]
    earlier = read_lock(workspace.root).contracts
    relocked = {entry.metric for entry in entries}
    fresh = {(entry.metric, entry.judge) for entry in entries}
    broken: dict[Path, str] = {}
    used = {(each.key, current_contract(workspace, each).judge) for each in metrics_in(workspace, problems=broken)}
    # A file that does not load may use any entry.
    kept = [
        entry
        for entry in earlier
        if (pair := (entry.metric, entry.judge)) not in fresh
        and (entry.metric not in relocked or pair in used or broken)
    ]
    write_lock(workspace.root, Lock(contracts=(*kept, *entries)))
    return entries


def _with_evidence(workspace: Workspace, bound: BoundMetric) -> BoundMetric:
    """Locking again must not trade a calibrated contract for an uncalibrated one that sends the same requests."""
    candidates = (bound, as_calibrated(workspace, bound))
    return next(
        (each for each in candidates if evidence_of(workspace, each.key, current_contract(workspace, each).id)),
        bound,
    )


async def _entry(workspace: Workspace, bound: BoundMetric) -> LockEntry:
    async with aclosing(Runner.ready(workspace, spec_for(bound), "lock")) as runner:
        served = await runner.probe(settle=True)
        contract = runner.scorers[0].contract()
        models = {
            each.model.name: Pin(served=served.get(each.model.name, ""), adapted=each.learned)
            for each in runner.clients
        }
    evidence = evidence_of(workspace, bound.key, contract.id)
    if evidence and evidence.served and not set(evidence.served) <= set(served.values()):
        raise UsageError(
            f"'{bound.metric.name}' was calibrated on {', '.join(evidence.served)}, but its judge now serves "
            f"{', '.join(served.values())}.",
            remedy("recalibrate", metric=bound.key),
        )
    return LockEntry(metric=bound.key, contract=contract.id, **asdict(contract), models=models, evidence=evidence)
