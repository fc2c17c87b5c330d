"""Turning a run into an experiment: variants, repeats, and what a pairwise metric compares with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from calibrant.core.case import BASELINE, BASELINE_RUN, Case
from calibrant.core.errors import UsageError
from calibrant.core.summary import variant_name
from calibrant.datasets.dataset import Dataset
from calibrant.project.plan import Plan
from calibrant.project.workspace import Workspace
from calibrant.runs.baselines import is_results_file
from calibrant.runs.spec import RunSpec, Source


def plan_variants(workspace: Workspace, plan: Plan) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for name, variant in plan.variants.items():
        if variant.column:
            sources[name] = variant.column
            continue
        chosen = variant.connector or plan.connector or ""
        connector = workspace.connector(chosen).located(chosen)
        if variant.body and not isinstance(connector.body, dict):
            raise UsageError(
                f"The variant '{name}' sets keys of a body, but the connector '{chosen}' sends no mapping."
            )
        sources[name] = (
            connector.model_copy(update={"body": connector.body | variant.body}) if variant.body else connector
        )
    return sources


def with_baseline_outputs(workspace: Workspace, dataset: Dataset, baseline: Any, wanted: Sequence[str]) -> Dataset:
    """Each row with the output that an earlier run had for its id."""
    if isinstance(baseline, str) and not is_results_file(baseline):
        run = workspace.store.runs.get(baseline)
        earlier = workspace.store.runs.cases(run)
    elif isinstance(cases := getattr(baseline, "cases", None), list):
        run, earlier = baseline.report.run, iter(cases)
    else:
        raise UsageError("A pairwise metric needs the baseline's outputs, which results lack. Name a stored run.")
    if run.variants:
        raise UsageError(f"The run {run.id} has several variants' outputs. Name a run of one.")
    held = {case.id: (case.text("input"), case.value("actual_output")) for case in earlier}

    def joined(case: Case) -> Iterator[Case]:
        asked, output = held.get(case.id) or held.get(case.id.rpartition("#")[0]) or ("", None)
        yield Case(
            case.id, {**case.fields, BASELINE: output if asked == case.text("input") else None, BASELINE_RUN: run.id}
        )

    return dataset.changed(joined, wanted)


def repeated(dataset: Dataset, repeats: int, wanted: Sequence[str]) -> Dataset:
    """A row's repeats share a group, since they are not independent."""

    def copies(case: Case) -> Iterator[Case]:
        for number in range(1, repeats + 1):
            yield Case(f"{case.id}#{number}", {**case.fields, "group": case.group or case.id})

    return dataset.changed(copies, wanted)


def for_each_variant(spec: RunSpec, *, has_baseline_outputs: bool) -> RunSpec:
    """Each metric once for each variant. Without other outputs to compare with, the first variant's are those."""
    first = next(iter(spec.variants))
    metrics = tuple(
        each.for_variant(name)
        for each in spec.metrics
        for name in spec.variants
        if name != first or has_baseline_outputs or not each.metric.compares
    )

    def by_variant(values: dict[str, float]) -> dict[str, float]:
        return {variant_name(metric, name): value for metric, value in values.items() for name in spec.variants}

    gate = spec.gate
    means = {"min_mean": by_variant(gate.min_mean)} if isinstance(gate.min_mean, dict) else {}
    return replace(spec, metrics=metrics, gate=gate.model_copy(update={"metrics": by_variant(gate.metrics), **means}))
