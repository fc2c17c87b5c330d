"""What an edit of a preset would do, before it is saved."""

import math
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice
from typing import Any

from calibrant.core.case import STANDARD_FIELDS, Case
from calibrant.core.errors import Message, UsageError
from calibrant.core.hashing import digest
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.result import Result
from calibrant.core.summary import Run
from calibrant.files.definitions import read_definition, validate
from calibrant.files.yaml_writer import edit_yaml
from calibrant.metrics import lint
from calibrant.metrics.metric import Metric
from calibrant.project.catalogue import ListedMetric, ListedPlan
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.history import is_calibration
from calibrant.runs.runner import Runner
from calibrant.runs.spec import RunSpec

FLIP_ROWS = 40
"""The most rows that a preview pays for."""
_STORED_ROWS = 2000
_RUNS_SEARCHED = 50


@dataclass(frozen=True)
class Impact:
    plans: list[tuple[ListedPlan, list[str]]]
    """Each plan that uses the preset, with the fields that the edit names and the plan does not opt in."""
    diff: list[str]
    changes_results: bool
    recent_run: Run | None


def impact(workspace: Workspace, preset: ListedMetric, edited: Metric, data: Mapping[str, Any]) -> Impact:
    assert preset.path
    text = read_definition(preset.path)
    connectors = workspace.settings.connectors
    plans = []
    for listed in preset.plans:
        assert listed.plan
        connector = connectors.get(listed.plan.connector or "")
        shown = (*STANDARD_FIELDS, *listed.plan.extra_fields, *(connector.outputs if connector else ()))
        plans.append((listed, [name for name in edited.judged_fields if name not in shown]))
    changes_results = (edited.version, edited.judge) != (preset.loaded.version, preset.loaded.judge)
    recent = _recent_run(workspace, preset.key)
    return Impact(plans, diff_lines(text, edit_yaml(text, dict(data))), changes_results, recent and recent[0])


def diff_lines(before: str, after: str) -> list[str]:
    return list(unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[2:]


@dataclass(frozen=True)
class FlipPreview:
    run: Run
    tried: int
    flips: list[tuple[Case, Result, Result]]
    """Each row that would change sides, as the saved metric and the edited one score it."""
    unjudged: list[Result]
    """Rows that one of the two could not score, which is no flip."""


async def preview_flips(workspace: Workspace, preset: ListedMetric, edited: Metric) -> FlipPreview:
    """Score a recent run's rows under both definitions: all that stored replies can answer for, or else a sample."""
    if not (recent := _recent_run(workspace, preset.key)):
        raise UsageError(f"No recent run has scored '{preset.name}', so there are no rows to try.")
    run, index = recent
    runs = workspace.store.runs
    step = math.ceil(run.size / _STORED_ROWS)
    scored = zip(runs.cases(run, variant=run.summaries[index].variant), runs.results(run, index), strict=True)
    cases = [case for case, result in islice(scored, 0, None, step) if result.score is not None]
    if errors := lint.unknown_fields(edited, {name for case in cases for name in case.fields}):
        raise UsageError(Message.lines(errors))
    frozen = run.definition["metrics"][index]["judge"]
    judge = frozen and validate(JudgeSpec, frozen, workspace.root)
    bound_metrics = tuple(workspace.bind(each, preset.key, planned=judge) for each in (preset.loaded, edited))
    spec = RunSpec(name=preset.key, metrics=bound_metrics, config=RunConfig(explain="none"))
    async with aclosing(Runner.ready(workspace, spec, "preview")) as runner:
        runner.context.stored_only = True
        pairs = list(zip(cases, await runner.score_now(cases), strict=True))
        unknown = [case for case, results in pairs if any(each.error == "not_stored" for each in results)]
        if unknown:
            # Rows that stored replies decide are unlike the rest, so only a sample of all rows is fair.
            runner.context.stored_only = False
            is_few = len(unknown) <= FLIP_ROWS
            cases = cases if is_few else sorted(cases, key=lambda case: digest(case.id))[:FLIP_ROWS]
            pairs = list(zip(cases, await runner.score_now(cases), strict=True))
    flips, unjudged = [], []
    for case, (before, after) in pairs:
        if before.score is None or after.score is None:
            unjudged.append(after if after.score is None else before)
        elif before.passed != after.passed:
            flips.append((case, before, after))
    return FlipPreview(run, len(cases), flips, unjudged)


def runs_of(workspace: Workspace, key: str) -> list[tuple[Run, int]]:
    """The recent runs of datasets that scored the metric, newest first, each with the metric's index."""
    return [
        (run, index)
        for run in workspace.store.runs.recent(_RUNS_SEARCHED)
        if not is_calibration(run)
        for index, each in enumerate(run.definition["metrics"])
        if (each["preset"] or each["definition"]["name"]) == key and run.summaries[index].scored
    ]


def _recent_run(workspace: Workspace, key: str) -> tuple[Run, int] | None:
    return next(iter(runs_of(workspace, key)), None)
