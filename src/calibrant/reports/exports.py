"""A run's results as JSONL, CSV, JUnit XML, Markdown or HTML; and a results file read back."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any, Self

from calibrant.core import formats
from calibrant.core.case import Case, as_text, printable
from calibrant.core.result import Result
from calibrant.core.summary import by_row
from calibrant.datasets.spreadsheets import write_csv
from calibrant.files.text import check_destination, writing
from calibrant.project.workspace import Workspace
from calibrant.runs.report import RunReport
from calibrant.runs.verdict import decide

_FAILURES_IN_MARKDOWN = 10


@dataclass(frozen=True)
class Exportable:
    """A report, with functions that stream its results and its rows from the start."""

    report: RunReport
    results: Callable[[], Iterator[Result]]
    results_of: Callable[[int], Iterator[Result]]
    """Those of one metric, by its index."""
    cases: Callable[[], Iterator[Case]]

    @classmethod
    def stored(cls, workspace: Workspace, report: RunReport) -> Self:
        runs, run = workspace.store.runs, report.run
        return cls(report, partial(runs.results, run), partial(runs.results, run), partial(runs.cases, run))

    def rows(self) -> Iterator[tuple[Case, list[Result]]]:
        return by_row(self.cases(), self.results())


def export(run: Exportable, path: Path) -> None:
    check_destination(path, WRITERS)
    WRITERS[path.suffix.lower()](run, path)


def _jsonl(run: Exportable, path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with writing(path) as file:
        file.writelines(f"{encode(result.as_dict())}\n" for result in run.results())


def _csv(run: Exportable, path: Path) -> None:
    def rows() -> Iterator[list[Any]]:
        for number, result in enumerate(run.results()):
            line = result.as_dict()
            if number == 0:
                yield list(line)
            yield [as_text(value or None) if isinstance(value, list) else value for value in line.values()]

    write_csv(path, rows())


def _junit(run: Exportable, path: Path) -> None:
    """Streamed, so that a large run takes no memory. One suite for each metric, one test for each row."""
    report, verdict = run.report, run.report.verdict

    def xml(text: str) -> str:
        return escape(printable(text))

    def suite(name: str, tests: int, failures: int, errors: int = 0, skipped: int = 0) -> str:
        counts = f'tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}"'
        return f'<testsuite name="{xml(name)}" {counts}>\n'

    def case(suite_name: str, name: str, tag: str | None, message: str, detail: str = "") -> str:
        inner = f'<{tag} message="{xml(message)}">{xml(detail)}</{tag}>' if tag else ""
        return f'  <testcase classname="{xml(suite_name)}" name="{xml(name)}">{inner}</testcase>\n'

    tags = {"fail": "failure", "error": "error", "skipped": "skipped"}
    with writing(path) as file:
        file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="{xml(report.run.name)}">\n')
        for index, metric in enumerate(report.metrics):
            summary = metric.summary
            file.write(suite(summary.name, summary.rows, summary.failed, summary.errors, summary.skipped))
            facts = {
                "contract": summary.contract,
                "band": metric.standing,
                "gate": "; ".join(each.text for each in decide([metric]).caveats if each.effect) or "met",
                "verdict": verdict.state,
            }
            caveats = [
                (f"caveat.{each.code}", each.text) for each in verdict.caveats if each.metric in (None, summary.name)
            ]
            listed = "".join(
                f'<property name="{name}" value="{xml(value)}"/>' for name, value in (*facts.items(), *caveats)
            )
            file.write(f"  <properties>{listed}</properties>\n")
            for result in run.results_of(index):
                file.write(
                    case(summary.name, result.id, tags.get(result.status), result.reason, formats.explained(result))
                )
            file.write("</testsuite>\n")
        # CI systems look at tests alone, so the file must not be green where no row shows why the gate is not met.
        if verdict.state != "met" and not any(each.summary.failed or each.summary.errors for each in report.metrics):
            missed, reasons = verdict.state == "missed", " ".join(each.text for each in verdict.caveats if each.effect)
            file.write(suite("Gate", 1, int(missed), int(not missed)))
            file.write(case("Gate", "verdict", "failure" if missed else "error", reasons) + "</testsuite>\n")
        file.write("</testsuites>\n")


def _markdown(run: Exportable, path: Path) -> None:
    def text(value: str, most: int | None = 300) -> str:
        # The zero-width space keeps a mention or a bare address from coming alive in a pull request.
        inert = re.sub(r"(@|://|www\.)", "\\1\u200b", " ".join(printable(value).split())[:most])
        return re.sub(r"([\\`*_\[\]|~#$!])", r"\\\1", escape(inert, quote=False))

    report = run.report
    lines = [f"## {text(report.run.name)}: {report.verdict.headline.lower()}", ""]
    lines += [f"- {text(caveat.text, None)}" for caveat in report.verdict.caveats]
    counts = "Passed | Failed | Errors | Skipped"
    lines += ["", f"| Metric | Pass rate (95% interval) | Corrected | Minimum | {counts} | Band | Cost |"]
    lines.append("| --- |" + " --- |" * 9)
    for metric in report.metrics:
        summary = metric.summary
        cells = [
            text(summary.name),
            f"{formats.percent(summary.pass_rate)} ({formats.percent_range(metric.interval)})",
            formats.figure(metric.corrected, as_percent=True),
            formats.percent(metric.minimum),
            *map(str, (summary.passed, summary.failed, summary.errors, summary.skipped)),
            text(metric.standing),
            formats.money(summary.spending.cost),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    for table in report.experiment:
        lines += ["", f"### {text(table.metric)}: the variants", "", text(table.sentence, None), ""]
        rows = (table.header, ["---"] * len(table.header), *table.rows)
        lines += [f"| {' | '.join(map(text, row))} |" for row in rows]
    for index, metric in enumerate(report.metrics):
        details = [f"- {title}: {text(figures, None)}" for title, figures in metric.more_figures.items()]
        details += [""] * bool(details)
        if change := metric.change:
            details += [f"Against the baseline: {change.sentence}", ""]
            details += [
                f"- {text(each.id)}: {each.before} → {each.after}" for each in change.flips[:_FAILURES_IN_MARKDOWN]
            ]
        for column, parts in metric.slices.items():
            details += ["", f"| {text(column)} | Rows | Pass rate |", "| --- | --- | --- |"]
            details += [
                f"| {text(value)} | {part.rows} | {formats.percent(part.pass_rate)} |" for value, part in parts.items()
            ]
        failing = (result for result in run.results_of(index) if not result.passed)
        if first := list(islice(failing, _FAILURES_IN_MARKDOWN)):
            unpassed = metric.summary.rows - metric.summary.passed
            details += ["", f"| Row ({len(first)} of {unpassed}) | Status | Why |", "| --- | --- | --- |"]
            details += [f"| {text(result.id)} | {result.status} | {text(result.reason)} |" for result in first]
        lines += ["", f"### {text(metric.summary.name)}", "", *details] if details else []
    with writing(path) as file:
        file.write(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n")


def _html(run: Exportable, path: Path) -> None:
    from calibrant.reports.html import write_html

    write_html(path, "run_report.html", report=run.report, rows=run.rows())


WRITERS = {".jsonl": _jsonl, ".csv": _csv, ".xml": _junit, ".md": _markdown, ".html": _html}
