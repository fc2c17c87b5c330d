"""Getting a rubric right: lint, known-outcome rows, and a first draft."""

from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from calibrant.core.case import Case
from calibrant.core.errors import Message, UnreadableReplyError, UsageError, remedy
from calibrant.core.judge_spec import JudgeSpec
from calibrant.core.judging import WritingRequest, object_schema
from calibrant.core.result import Result
from calibrant.datasets.dataset import read_dataset
from calibrant.files.definitions import validate
from calibrant.files.text import shown, write_text
from calibrant.files.yaml_writer import dump_yaml
from calibrant.metrics import lint
from calibrant.metrics.g_eval import GEval
from calibrant.metrics.metric import AnyMetric, Metric
from calibrant.models.judge import ModelJudge
from calibrant.project.editing import free_preset
from calibrant.project.workspace import Workspace
from calibrant.runs.config import RunConfig
from calibrant.runs.preparing import field_errors, find_target, live_columns, plan_data, plan_spec, wanted_fields
from calibrant.runs.runner import Runner, score_cases
from calibrant.runs.spec import RunSpec


def lint_metric(metric: Metric, columns: Collection[str] | None = None) -> list[lint.Finding]:
    """Without `columns`, the known-outcome rows say which fields exist."""
    if columns is None and metric.tests:
        columns = {name for row in metric.tests for name in row.model_extra or ()}
    errors = lint.likely_typos(metric, ()) if columns is None else lint.unknown_fields(metric, columns)
    return [*errors, *lint.warnings(metric)]


def lint_file(workspace: Workspace, reference: str, data: Path | None = None) -> list[lint.Finding]:
    """A definition that does not load is a finding too."""
    try:
        path, is_plan = find_target(workspace, reference, prefer_metric=data is not None)
        if not is_plan:
            metric = workspace.load_metric(path)
            wanted = metric.named_fields
            return lint_metric(metric, read_dataset(data, wanted=wanted, required=("input",)).columns if data else None)
        plan = workspace.load_plan(path)
        # Any judge will do: whether one is set is a matter for the command that runs the plan.
        spec = plan_spec(workspace, path.stem, plan, RunConfig(judge="local"))
        wanted = tuple(wanted_fields(spec))
        columns: Collection[str] = live_columns(spec, plan)
        if not plan.live:
            columns = read_dataset(*plan_data(workspace, path.stem, plan), wanted=wanted, required=("input",)).columns
        warnings = [finding for each in spec.metrics for finding in lint.warnings(each.metric)]
        return [*field_errors(spec, columns, plan.extra_fields), *warnings]
    except UsageError as error:
        return [lint.Finding("error", "invalid", Path(reference).stem, str(error), "")]


@dataclass(frozen=True)
class Trial:
    case: Case
    expected: str
    result: Result

    @property
    def disagrees(self) -> bool:
        return self.result.score is not None and self.expected not in ("either", self.result.status)

    @property
    def unjudged(self) -> bool:
        return self.result.score is None and self.expected != "either"


async def try_known_rows(workspace: Workspace, metric: Metric, judge: JudgeSpec | None = None) -> list[Trial]:
    if errors := [finding for finding in lint_metric(metric) if finding.level == "error"]:
        raise UsageError(Message.lines(errors))
    cases = [row.as_case(number) for number, row in enumerate(metric.tests, 1)]
    asserted = [case for case, row in zip(cases, metric.tests, strict=True) if row.expect != "either"]
    if not asserted:
        raise UsageError(f"'{metric.name}' has no row to test. Add `tests` to it: two passes and two fails.")
    if errors := lint.unanswerable(metric, [[*filter(case.has, case.fields)] for case in asserted]):
        raise UsageError(Message.lines(errors))
    spec = RunSpec.of(workspace.bind(metric, chosen=judge))
    results = await score_cases(workspace, spec, cases, "test")
    return [Trial(case, row.expect, result) for case, row, result in zip(cases, metric.tests, results, strict=True)]


def _texts(*keys: str) -> dict[str, Any]:
    return {key: {"type": "string"} for key in keys}


_EXAMPLES = _texts("pass_example", "fail_example")
_DRAFT_SCHEMAS = {
    "custom_eval": object_schema(
        **_texts("name"),
        criteria={"type": "array", "items": object_schema(**_texts("text", "fully", "partial", "none"), **_EXAMPLES)},
    ),
    "g_eval": object_schema(
        **_texts("name"),
        steps={"type": "array", "items": {"type": "string"}},
        anchors=object_schema(**_texts("1", "2", "3", "4", "5")),
        **_EXAMPLES,
    ),
}


async def draft(
    workspace: Workspace, sentence: str, base: str, judge: JudgeSpec | None, out: Path | None = None
) -> Path:
    """Ask a model for a first rubric, and write it as a preset for the user to edit."""
    if out and out.exists():
        raise UsageError(f"{shown(out)} already exists. Choose another file.")
    if not sentence.strip():
        raise UsageError("Say in one sentence what the metric should measure.")
    instruction = (files(__package__) / "prompts" / f"draft_{base}.txt").read_text("utf-8")
    spec = RunSpec.of(workspace.bind(GEval(criteria=sentence), chosen=judge))

    def read(reply: Any) -> dict[str, Any]:
        try:
            data = {"name": reply["name"], "description": sentence, "base": base, **_drafted_rubric(base, reply)}
            validate(AnyMetric, data, workspace.root)
        except (UsageError, KeyError, TypeError) as error:
            raise UnreadableReplyError(f"it is not a usable rubric ({error})") from None
        return data

    async with aclosing(Runner.ready(workspace, spec, "draft")) as runner:
        if not runner.clients:
            raise UsageError("Drafting needs a model.", remedy("choose_judge"))
        writer = ModelJudge(runner.clients[-1], runner.context, "draft")
        data = await writer.write(WritingRequest(instruction, {"goal": sentence}, _DRAFT_SCHEMAS[base]), read, [])
    path, data = (out, data) if out else free_preset(workspace, data)
    write_text(path, f"# Drafted by {writer.name}. Edit it, add `tests`, then run `calibrant test`.\n{dump_yaml(data)}")
    return path


def _drafted_rubric(base: str, reply: Any) -> dict[str, Any]:
    def examples(part: Any) -> dict[str, Any]:
        return {"examples": {"pass": part["pass_example"], "fail": part["fail_example"]}}

    if base == "g_eval":
        return {"evaluation_steps": reply["steps"], "anchors": reply["anchors"], **examples(reply)}
    criteria = {
        each["text"]: {
            "text": each["text"],
            "anchors": {key: each[key] for key in ("fully", "partial", "none")},
            **examples(each),
        }
        for each in reply["criteria"]
    }
    return {"evaluation_criteria": list(criteria.values())}
