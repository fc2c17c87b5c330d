"""From a plan or a metric, and the options of a command, to a job and its dataset."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.errors import UsageError, did_you_mean
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.metric import AnyMetric, Metric
from calibrant.core.names import fold
from calibrant.core.plan import Gate, Plan
from calibrant.files.datasets import Dataset, Reading, read_dataset
from calibrant.files.definitions import DefinitionError, read_document, validate
from calibrant.runs.job import Assignment, Job, written_in_full
from calibrant.scoring import lint
from calibrant.scoring.grade import Explain, check_explain
from calibrant.workspace.contracts import as_locked
from calibrant.workspace.workspace import Workspace, as_file, named

NamedMetric = tuple[Metric, str | None]
"""A metric, and the stem of its file if it has one."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    data: Any = None
    """A path or rows, in place of the plan's dataset."""
    reading: Reading = field(default_factory=Reading)
    judge: JudgeSpec | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Values for the metrics' keys, for this run only."""
    extra_fields: Sequence[str] = ()
    """Columns to opt in beside the plan's."""
    by: Sequence[str] = ()
    function: Callable[[dict[str, Any]], Any] | None = None
    min_pass_rate: float | None = None
    explain: Explain = "failing"
    fresh: bool = False
    concurrency: int | None = None
    max_cost: float | None = None
    recorded: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    owner: str = "command"
    as_locked: bool = True
    """Run under the lock's contract where it sends the same requests as the metric's own."""

    def __post_init__(self) -> None:
        for name, value, low, high in (
            ("min_pass_rate", self.min_pass_rate, 0, 1),
            ("concurrency", self.concurrency, 1, 1000),
            ("max_cost", self.max_cost, 0, math.inf),
            ("limit", self.reading.limit, 1, math.inf),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high}, not {value}.")
        check_explain(self.explain)


@dataclass(frozen=True)
class Prepared:
    job: Job
    dataset: Dataset
    warnings: Sequence[lint.Finding] = ()

    @property
    def fingerprint(self) -> str:
        return self.job.fingerprint(self.dataset.digest)


def find_target(workspace: Workspace, reference: str, *, prefer_metric: bool = False) -> tuple[Path, bool]:
    """The file that a stem or a path names, and whether it is a plan."""
    if path := as_file(reference):
        data = read_document(path).data
        return path, isinstance(data, dict) and "base" not in data and bool({"metrics", "data"} & data.keys())
    plan = named(reference, workspace.plans)
    metric = named(reference, workspace.presets) or named(reference, workspace.built_ins)
    if metric and (prefer_metric or not plan):
        return metric, False
    if plan:
        return plan, True
    known = [*workspace.plans, *workspace.presets, *workspace.built_ins]
    raise UsageError(f"There is no plan or metric '{reference}'. {did_you_mean(reference, known)}")


def prepare(workspace: Workspace, reference: str, options: RunOptions) -> Prepared:
    """Check everything that can be checked before anything is spent."""
    path, is_plan = find_target(workspace, reference, prefer_metric=options.data is not None)
    if is_plan:
        return prepare_plan(workspace, path.stem, workspace.load_plan(path), options)
    if options.data is None:
        raise UsageError(f"'{reference}' is a metric, so it needs rows. Add `--data FILE`.")
    return prepare_metrics(workspace, [(workspace.load_metric(path), path.stem)], options)


def prepare_metrics(workspace: Workspace, metrics: Sequence[NamedMetric], options: RunOptions) -> Prepared:
    """Without a plan, naming a column in a placeholder opts it in."""
    if options.data is None:
        raise UsageError("A metric needs rows. Pass them as `data`.")
    if not metrics:
        raise UsageError("There is no metric to run. Pass at least one.")
    job = _job(workspace, ", ".join(stem or metric.name for metric, stem in metrics), metrics, options, None)
    return _with_data(workspace, job, options.data, options.reading, options, None)


def prepare_plan(workspace: Workspace, name: str, plan: Plan, options: RunOptions) -> Prepared:
    job = plan_job(workspace, name, plan, options)
    if options.data is not None:
        data, reading = options.data, options.reading
    else:
        data, reading = plan_data(workspace, name, plan, options.reading)
    return _with_data(workspace, job, data, reading, options, (*plan.extra_fields, *options.extra_fields))


def plan_data(workspace: Workspace, name: str, plan: Plan, given: Reading | None = None) -> tuple[Path, Reading]:
    """The plan's dataset and how to read it. What is `given` wins."""
    if plan.data is None:
        raise UsageError(
            f"'{name}' is a monitor: `calibrant serve` scores its events. To run it on a dataset, add `--data FILE`."
        )
    given = given or Reading()
    columns = {**plan.columns, **given.columns}
    reading = Reading(columns, given.encoding or plan.encoding, given.sheet or plan.sheet, given.limit)
    return workspace.root / plan.data, reading


def plan_job(workspace: Workspace, name: str, plan: Plan, options: RunOptions) -> Job:
    job = _job(workspace, name, plan_metrics(workspace, plan), options, plan)
    if plan.connector and not options.function:
        return replace(job, connector=(plan.connector, workspace.connector(plan.connector)))
    return job


def plan_metrics(workspace: Workspace, plan: Plan) -> list[NamedMetric]:
    """A preset is read now, so an edit reaches every plan at its next run."""
    metrics: list[NamedMetric] = []
    for entry in plan.metrics:
        if isinstance(entry, str):
            path = workspace.metric_path(entry)
            metrics.append((workspace.load_metric(path), path.stem))
        else:
            metrics.append((entry, None))
    return _distinctly_named(metrics)


def field_errors(job: Job, columns: Collection[str], opted_in: Collection[str] | None) -> list[lint.Finding]:
    """Every name in the job that no column and no connector output answers to."""
    outputs = tuple(job.connector[1].outputs) if job.connector else ()
    shown = None
    if opted_in is not None:
        shown = (*(name for name in ("id", *columns) if fold(name) in map(fold, opted_in)), *outputs)
    findings = [
        finding for each in job.assignments for finding in lint.unknown_fields(each.metric, (*columns, *outputs), shown)
    ]
    named_elsewhere = [("extra_fields", name, (*STANDARD_FIELDS, *outputs)) for name in opted_in or ()]
    if job.connector:
        named_elsewhere += [(f"connector {job.connector[0]}", name, ("id",)) for name in job.connector[1].needs]
    for owner, name, also in named_elsewhere:
        spelled = fold if owner == "extra_fields" else str
        if spelled(name) not in map(spelled, ("id", *columns, *also)):
            message = f"the dataset has no column '{name}'."
            findings.append(lint.Finding("error", "unknown_placeholder", owner, message, did_you_mean(name, columns)))
    return findings


def wanted_fields(job: Job) -> list[str]:
    """The columns that the job names, so that the reader finds them however the dataset spells them."""
    names = [name for each in job.assignments for name in each.metric.named_fields]
    return [*names, *(job.connector[1].needs if job.connector else ())]


def live_columns(job: Job, plan: Plan) -> list[str]:
    """A monitor has no dataset to look at, so its events are taken to hold what it opts in and what it checks."""
    return [*plan.extra_fields, *(name for each in job.assignments for name in each.metric.checked_fields)]


def _job(
    workspace: Workspace, name: str, metrics: Sequence[NamedMetric], options: RunOptions, plan: Plan | None
) -> Job:
    metrics = _overridden(workspace, _distinctly_named(metrics), options.overrides)
    planned = plan.judge if plan else None
    assignments = tuple(workspace.assign(*each, chosen=options.judge, planned=planned) for each in metrics)
    return Job(
        name=name,
        assignments=assignments,
        function=options.function,
        gate=_gate(plan.gate if plan else Gate(), assignments, options.min_pass_rate),
        explain=options.explain,
        fresh=options.fresh,
        concurrency=options.concurrency,
        max_cost=options.max_cost,
        recorded=options.recorded,
        owner=options.owner,
    )


def _with_data(
    workspace: Workspace, job: Job, data: Any, reading: Reading, options: RunOptions, opted_in: Sequence[str] | None
) -> Prepared:
    required = ("input",) if job.connector or job.function else REQUIRED_FIELDS
    dataset = read_dataset(data, reading, wanted=wanted_fields(job), required=required)
    supplied = tuple(job.connector[1].outputs) if job.connector else ()
    errors = []
    if job.function:
        # What a function returns is known only once it is called, so a name that it leaves out is a row's error.
        supplied = tuple(wanted_fields(job))
        returned = [name for name in (*supplied, *(opted_in or ())) if name not in dataset.columns]
        errors += field_errors(job, (*dataset.columns, *returned), None if opted_in is None else (*opted_in, *returned))
        errors += [each for one in job.assignments for each in lint.likely_typos(one.metric, dataset.columns, 0.85)]
        expected = (name for name in supplied if name in returned and name not in STANDARD_FIELDS)
        job = replace(job, expected_fields=tuple(expected))
    else:
        errors += field_errors(job, dataset.columns, opted_in)
    held = [{*fields, *supplied} for fields in dataset.held]
    errors = errors or [finding for each in job.assignments for finding in lint.unanswerable(each.metric, held)]
    if errors:
        raise UsageError("\n".join(map(str, errors)))
    sliceable = ["id", *dataset.columns, *(job.connector[1].outputs if job.connector else ())]
    for column in options.by:
        if fold(column) not in map(fold, sliceable):
            raise UsageError(
                f"{dataset.source} has no column '{column}' to slice by. {did_you_mean(column, sliceable)}"
            )
    warnings = [finding for each in job.assignments for finding in lint.warnings(each.metric)]
    if options.as_locked and not job.function:
        absent = {*STANDARD_FIELDS} - {*dataset.columns, *supplied}
        job = replace(job, assignments=tuple(as_locked(workspace, each, absent) for each in job.assignments))
    return Prepared(
        replace(job, source=dataset.source, limit=reading.limit if reading.limit == dataset.size else None),
        dataset,
        warnings,
    )


def _distinctly_named(metrics: Sequence[NamedMetric]) -> list[NamedMetric]:
    seen: Counter[str] = Counter()
    distinct = []
    for metric, stem in metrics:
        seen[metric.name] += 1
        if seen[metric.name] > 1:
            if "name" in metric.model_fields_set:
                raise UsageError(f"Two metrics are named '{metric.name}'. Each needs a name of its own.")
            metric = metric.model_copy(update={"name": f"{metric.name} {seen[metric.name]}"})
        distinct.append((metric, stem))
    return distinct


def _overridden(workspace: Workspace, metrics: list[NamedMetric], overrides: Mapping[str, Any]) -> list[NamedMetric]:
    """Each override goes to the metrics that it applies to, and must apply to at least one."""
    changed = []
    refusals: dict[str, list[UsageError]] = {key: [] for key in overrides}
    for metric, stem in metrics:
        applying = dict(overrides)
        while applying:
            try:
                metric = validate(AnyMetric, written_in_full(metric) | applying, workspace.root)
                break
            except DefinitionError as error:
                refusal = UsageError(f"--set on '{metric.name}': {error}")
                foreign = {str(each.steps[0]) for each in error.problems if each.inapplicable} & applying.keys()
                if not foreign:
                    raise refusal from None
                for key in foreign:
                    refusals[key].append(refusal)
                    del applying[key]
        changed.append((metric, stem))
    if unused := next((errors for errors in refusals.values() if len(errors) == len(metrics)), None):
        raise unused[0]
    return changed


def _gate(gate: Gate, assignments: Sequence[Assignment], min_pass_rate: float | None) -> Gate:
    """The gate with each metric under its display name."""
    if min_pass_rate is not None:
        return Gate(min_pass_rate=min_pass_rate, require=gate.require)
    names = {fold(name): each.metric.name for each in assignments for name in (each.key, each.metric.name)}
    for name in gate.metrics:
        if fold(name) not in names:
            raise UsageError(f"gate.metrics: the plan has no metric '{name}'. {did_you_mean(name, names.values())}")
    minimums = {names[fold(name)]: minimum for name, minimum in gate.metrics.items()}
    return Gate(min_pass_rate=gate.min_pass_rate, metrics=minimums, require=gate.require)
