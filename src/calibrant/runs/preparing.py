"""From a plan or metrics, and a config, to a run that is ready to start."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from calibrant.core.case import BASELINE, STANDARD_FIELDS, printable
from calibrant.core.errors import Message, UsageError, did_you_mean, remedy
from calibrant.core.judge_spec import JudgeSpec, as_spec
from calibrant.core.names import fold
from calibrant.core.notices import notices
from calibrant.datasets.columns import finder
from calibrant.datasets.dataset import Dataset, Reading, read_dataset
from calibrant.files.definitions import DefinitionError, read_document, validate
from calibrant.metrics import lint
from calibrant.metrics.metric import AnyMetric, Metric
from calibrant.project.plan import Gate, Plan
from calibrant.project.workspace import BoundMetric, Workspace, as_file, named
from calibrant.runs import experiment_setup
from calibrant.runs.baselines import load_baseline
from calibrant.runs.comparison import Baseline
from calibrant.runs.config import RunConfig
from calibrant.runs.contracts import as_calibrated, locked
from calibrant.runs.spec import RunSpec

NamedMetric = tuple[Metric, str | None]
"""A metric, and the stem of its file if it has one."""


@dataclass(frozen=True)
class PreparedRun:
    spec: RunSpec
    dataset: Dataset
    warnings: Sequence[lint.Finding] = ()
    baseline: Baseline | None = None

    @property
    def fingerprint(self) -> str:
        return self.spec.fingerprint(self.dataset.digest)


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


def prepare(workspace: Workspace, reference: str, config: RunConfig) -> PreparedRun:
    """Check everything that can be checked before anything is spent."""
    path, is_plan = find_target(workspace, reference, prefer_metric=config.data is not None)
    if is_plan:
        return prepare_plan(workspace, path.stem, workspace.load_plan(path), config)
    if config.data is None:
        raise UsageError(f"'{reference}' is a metric, so it needs rows.", remedy("give_data"))
    return prepare_metrics(workspace, [(workspace.load_metric(path), path.stem)], config)


def prepare_metrics(workspace: Workspace, metrics: Sequence[NamedMetric], config: RunConfig) -> PreparedRun:
    """Without a plan, naming a column in a placeholder opts it in."""
    if config.data is None:
        raise UsageError("A metric needs rows. Pass them as `data`.")
    if not metrics:
        raise UsageError("There is no metric to run. Pass at least one.")
    spec = _spec(workspace, ", ".join(stem or metric.name for metric, stem in metrics), metrics, config, None)
    return _with_data(workspace, spec, config.data, config.reading, None)


def prepare_plan(workspace: Workspace, name: str, plan: Plan, config: RunConfig) -> PreparedRun:
    spec = plan_spec(workspace, name, plan, config)
    if config.data is not None:
        data, reading = config.data, config.reading
    else:
        data, reading = plan_data(workspace, name, plan, config.reading)
    return _with_data(
        workspace, spec, data, reading, plan.extra_fields if config.extra_fields is None else config.extra_fields
    )


def plan_data(workspace: Workspace, name: str, plan: Plan, given: Reading | None = None) -> tuple[Path, Reading]:
    """The plan's dataset and how to read it. What is `given` wins."""
    if plan.data is None:
        raise UsageError(
            f"'{name}' is a monitor: the server scores its events. A run of it needs a dataset.", remedy("give_data")
        )
    given = given or Reading()
    columns = {**plan.columns, **given.columns}
    reading = Reading(columns, given.encoding or plan.encoding, given.sheet or plan.sheet, given.limit)
    return workspace.root / plan.data, reading


def plan_spec(workspace: Workspace, name: str, plan: Plan, config: RunConfig) -> RunSpec:
    spec = _spec(workspace, name, plan_metrics(workspace, plan), config, plan)
    if plan.variants and not config.app:
        return replace(spec, variants=experiment_setup.plan_variants(workspace, plan))
    if plan.connector and not config.app:
        return replace(spec, connector=(plan.connector, workspace.connector(plan.connector).located(plan.connector)))
    return spec


def plan_metrics(workspace: Workspace, plan: Plan) -> list[NamedMetric]:
    """A preset is read now, so an edit reaches every plan at its next run."""
    metrics: list[NamedMetric] = []
    for entry in plan.metrics:
        if isinstance(entry, str):
            path = workspace.metric_path(entry)
            metrics.append((workspace.load_metric(path), path.stem))
        else:
            metrics.append((entry, None))
    return distinctly_named(metrics)


def field_errors(spec: RunSpec, columns: Collection[str], opted_in: Collection[str] | None) -> list[lint.Finding]:
    """Every name in the spec that no column and no connector output answers to."""
    outputs = _supplied(spec)
    shown = None
    if opted_in is not None:
        shown = (*(name for name in ("id", *columns) if fold(name) in map(fold, opted_in)), *outputs, BASELINE)
    findings = [
        finding for each in spec.metrics for finding in lint.unknown_fields(each.metric, (*columns, *outputs), shown)
    ]
    named_elsewhere = [("extra_fields", name, (*STANDARD_FIELDS, *outputs)) for name in opted_in or ()]
    owner = f"connector {spec.connector[0]}" if spec.connector else "variants"
    named_elsewhere += [(owner, name, ("id",)) for name in _read_by_sources(spec)]
    for owner, name, also in named_elsewhere:
        spelled = fold if owner == "extra_fields" else str
        if spelled(name) not in map(spelled, ("id", *columns, *also)):
            message = f"the dataset has no column '{name}'."
            findings.append(lint.Finding("error", "unknown_placeholder", owner, message, did_you_mean(name, columns)))
    return findings


def wanted_fields(spec: RunSpec) -> list[str]:
    """The columns that the spec names, so that the reader finds them however the dataset spells them."""
    names = [name for each in spec.metrics for name in each.metric.named_fields]
    return [*names, *_read_by_sources(spec)]


def _read_by_sources(spec: RunSpec) -> list[str]:
    columns = (each for each in spec.sources if isinstance(each, str))
    return [*columns, *(name for each in spec.connectors for name in each.needs)]


def _supplied(spec: RunSpec) -> tuple[str, ...]:
    """The fields that come from elsewhere than the dataset, as far as is known before any call."""
    outputs = (name for each in spec.connectors for name in each.gives)
    return (*outputs, *["actual_output"] * bool(spec.variants), *[BASELINE] * (len(spec.variants) > 1))


def live_columns(spec: RunSpec, plan: Plan) -> list[str]:
    """A monitor has no dataset to look at, so its events are taken to hold what it opts in and what it checks."""
    return [*plan.extra_fields, *(name for each in spec.metrics for name in each.metric.checked_fields)]


def _spec(
    workspace: Workspace, name: str, metrics: Sequence[NamedMetric], config: RunConfig, plan: Plan | None
) -> RunSpec:
    metrics = _overridden(workspace, distinctly_named(metrics), config.overrides)
    planned, chosen = plan.judge if plan else None, config.judge
    judge = validate(JudgeSpec, dict(chosen), workspace.root) if isinstance(chosen, Mapping) else as_spec(chosen)
    bound_metrics = tuple(workspace.bind(*each, chosen=judge, planned=planned) for each in metrics)
    gate = _gate(plan.gate if plan else Gate(), bound_metrics, config)
    return RunSpec(
        name=" ".join(printable(config.name or "").split()) or name,
        metrics=bound_metrics,
        config=config,
        gate=gate,
        variants=config.app if isinstance(config.app, Mapping) else {},
        repeats=config.repeats or (plan.repeats if plan else 1),
    )


def _with_data(
    workspace: Workspace, spec: RunSpec, data: Any, reading: Reading, opted_in: Sequence[str] | None
) -> PreparedRun:
    config = spec.config
    required = ("input",) if spec.sources else ("actual_output",)
    dataset = read_dataset(data, reading, wanted=wanted_fields(spec), required=required)
    if spec.repeats > 1:
        if not (spec.connectors or spec.calls_a_function):
            raise UsageError("Repeats need an application to ask again: a connector or a function.")
        dataset = experiment_setup.repeated(dataset, spec.repeats, wanted_fields(spec))
    comparing = next((each.metric.name for each in spec.metrics if each.metric.compares), None)
    if comparing and BASELINE not in (*dataset.columns, *_supplied(spec)):
        if config.baseline is None:
            raise UsageError(
                f"'{comparing}' needs an output to compare with: a column '{BASELINE}', a baseline run or a variant."
            )
        dataset = experiment_setup.with_baseline_outputs(workspace, dataset, config.baseline, wanted_fields(spec))
        spec = replace(spec, against_baseline=True)
    supplied, errors = _supplied(spec), []
    if spec.calls_a_function:
        # What a function returns is known only once it is called, so a name that it leaves out is a row's error.
        supplied = tuple(wanted_fields(spec))
        not_returned = (*dataset.columns, *_read_by_sources(spec), BASELINE)
        returned = [name for name in (*supplied, *(opted_in or ())) if name not in not_returned]
        errors += field_errors(
            spec, (*dataset.columns, *returned), None if opted_in is None else (*opted_in, *returned)
        )
        errors += [each for one in spec.metrics for each in lint.likely_typos(one.metric, dataset.columns, 0.85)]
        expected = (name for name in supplied if name in returned and name not in STANDARD_FIELDS)
        spec = replace(spec, expected_fields=tuple(expected))
    else:
        errors += field_errors(spec, dataset.columns, opted_in)
    held = [{*fields, *supplied} for fields in dataset.held]
    if "input" not in dataset.columns:
        for metric in (each.metric for each in spec.metrics if each.metric.needs_input):
            raise UsageError(
                f"{dataset.source} has no column 'input', which '{metric.name}' needs.",
                remedy("map_column", field="input"),
            )
        notices.info(f"{dataset.source} has no column 'input', so each output is judged alone.")
    errors = errors or [finding for each in spec.metrics for finding in lint.unanswerable(each.metric, held)]
    if errors:
        raise UsageError(Message.lines(errors))
    sliceable = ["id", *dataset.columns, *_supplied(spec)]
    for column in config.by:
        if not finder(column, tuple(sliceable)):
            raise UsageError(
                f"{dataset.source} has no column '{column}' to slice by. {did_you_mean(column, sliceable)}"
            )
    warnings = [finding for each in spec.metrics for finding in lint.warnings(each.metric)]
    absent = () if spec.calls_a_function else {*STANDARD_FIELDS} - {*dataset.columns, *supplied}
    spec = replace(
        spec, source=dataset.source, metrics=tuple(as_calibrated(workspace, each, absent) for each in spec.metrics)
    )
    spec = spec.configured(limit=reading.limit if reading.limit == dataset.size else None)
    baseline = (
        load_baseline(workspace, config.baseline, None if spec.against_baseline else dataset)
        if config.baseline is not None
        else None
    )
    spec = locked(workspace, spec) if config.locked else spec
    if spec.variants:
        spec = experiment_setup.for_each_variant(spec, has_baseline_outputs=BASELINE in dataset.columns)
    return PreparedRun(spec, dataset, warnings, baseline)


def distinctly_named(metrics: Sequence[NamedMetric]) -> list[NamedMetric]:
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
                metric = validate(AnyMetric, metric.written() | applying, workspace.root)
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


def _gate(gate: Gate, bound_metrics: Sequence[BoundMetric], config: RunConfig) -> Gate:
    """The gate with the config's changes, and each metric under its display name."""
    names = {fold(name): each.metric.name for each in bound_metrics for name in (each.key, each.metric.name)}
    changes: dict[str, Any] = {}
    for key in ("metrics", "min_mean"):
        if isinstance(minimums := getattr(gate, key), dict):
            if name := next((name for name in minimums if fold(name) not in names), None):
                raise UsageError(f"gate.{key}: the plan has no metric '{name}'. {did_you_mean(name, names.values())}")
            changes[key] = {names[fold(name)]: minimum for name, minimum in minimums.items()}
    changes |= {"metrics": {}} if config.min_pass_rate is not None else {}
    chosen = {key: getattr(config, key) for key in ("min_pass_rate", "min_mean", "max_latency")}
    return gate.model_copy(update=changes | {key: value for key, value in chosen.items() if value is not None})
