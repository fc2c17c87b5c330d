"""A run in the terminal."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import starmap
from typing import TYPE_CHECKING

from calibrant.cli.terminal import STATUS_STYLES, Cell, say, table
from calibrant.core import formats
from calibrant.core.formats import count, money, number, percent, percent_range
from calibrant.core.result import VERDICTS
from calibrant.core.summary import CriterionTally, MetricSummary, StoredResult
from calibrant.core.verdict import Verdict
from calibrant.runs.comparison import Change
from calibrant.runs.estimate import Estimate
from calibrant.runs.metric_report import MetricReport, pass_rate
from calibrant.runs.report import RunReport

if TYPE_CHECKING:
    from calibrant.runs.experiments import Table

_BARS = "·▁▂▃▄▅▆▇█"
_MOST_FLIPS = 20
_EXCERPT = 600


def show_report(report: RunReport) -> None:
    say((report.run.name, "bold"), f"  run {report.run.id}, {count(report.run.size, 'row')}")
    for metric in report.metrics:
        _show_metric(metric)
    show_variants(report.experiment)
    say()
    say((report.verdict.headline, "bold green" if report.verdict.state == "met" else "bold red"))
    show_caveats(report.verdict)


def show_variants(tables: Sequence["Table"]) -> None:
    for each in tables:
        say()
        say((each.metric, "bold"), f"  {count(len(each.ids), 'row')}")
        table(each.header, each.rows)
        for sentence in each.conclusion:
            say(f"  {sentence}")


def show_caveats(verdict: Verdict) -> None:
    for caveat in verdict.caveats:
        say((f"  {caveat.text}", "" if caveat.effect else "yellow"))


def _show_metric(metric: MetricReport) -> None:
    summary, spent = metric.summary, metric.summary.spending
    say()
    say((summary.name, "bold"), (f"  {summary.judge or 'no judge'}, contract {summary.contract}", "dim"))
    unscored = f"{count(summary.errors, 'error')}, {summary.skipped:,} skipped"
    tally = f"{summary.passed:,} passed, {summary.failed:,} failed, {unscored}"
    corrected, tokens = metric.corrected, count(spent.input_tokens + spent.output_tokens, "token")
    interval = f"(95% interval {percent_range(metric.interval)})"
    correction = (corrected.note or "for the judge’s known errors") if corrected else None
    errors = ", ".join(f"{code} {rows:,}" for code, rows in summary.error_codes.items())
    lines: dict[str, Cell | None] = {
        "Rows": tally + f", {summary.borderline:,} borderline" * bool(summary.borderline),
        "Pass rate": f"{percent(summary.pass_rate)} {interval}, minimum {percent(metric.minimum)}",
        "Corrected": correction and f"{formats.figure(corrected, as_percent=True)} {correction}",
        "Scores": f"0 {_histogram(summary)} 1   mean {number(summary.mean)}, threshold {summary.threshold:g}",
        **metric.more_figures,
        "Decided by": formats.stages(summary),
        "Band": metric.standing,
        "Cost": f"{money(spent.cost)} for {count(spent.calls, 'judge call')}, {tokens}",
        "Errors": errors and (errors, "yellow"),
    }
    table(("", ""), [((title, "dim"), text) for title, text in lines.items() if text])
    if summary.criteria:
        say()
        table(("Criterion", "not met", *VERDICTS, "skipped"), starmap(_criterion, summary.criteria.items()))
    for column, parts in metric.slices.items():
        say()
        table((column, "rows", "pass rate", "95% interval", "mean", "errors"), starmap(_slice, parts.items()))
    if metric.change:
        say()
        show_change(metric.change, "  Against the baseline")


def _criterion(text: str, tally: CriterionTally) -> Sequence[Cell]:
    return text, tally.unmet, *(tally.verdicts.get(verdict, 0) for verdict in VERDICTS), tally.skipped


def _slice(value: str, part: MetricSummary) -> Sequence[Cell]:
    interval = percent_range(pass_rate(part).interval or (0, 1))
    return value, part.rows, percent(part.pass_rate), interval, number(part.mean), part.errors


def _histogram(summary: MetricSummary) -> str:
    tallest = max(summary.histogram) or 1
    return "".join(_BARS[-(-rows * (len(_BARS) - 1) // tallest)] * 2 for rows in summary.histogram)


def show_change(change: Change, title: str) -> None:
    say((f"{title}: ", "bold"), (change.sentence, "red" if change.regressed else ""))
    flips = sorted(change.flips, key=lambda flip: flip.after == "pass")[:_MOST_FLIPS]
    if flips:
        rows = (
            (each.id, (f"{each.before} → {each.after}", STATUS_STYLES[each.after]), each.reason[:200]) for each in flips
        )
        table(("", "", ""), rows, indent=4)
    if len(change.flips) > len(flips):
        say(f"    and {len(change.flips) - len(flips):,} more; --json lists them all.")


def show_row(stored: StoredResult, *, with_log: bool) -> None:
    result = stored.result
    say()
    say((f"Row {result.id}", f"bold {STATUS_STYLES[result.status]}"))
    for name in ("input", "actual_output"):
        text = stored.case.text(name)
        say((f"{name}: ", "dim"), text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…")
    say(formats.explained(result))
    if not with_log:
        return
    if result.arithmetic:
        say(("Arithmetic: ", "dim"), result.arithmetic)
    previous = None
    for call in result.calls:
        if call.request != previous:
            say(("Request:", "dim"))
            say(formats.request_text(call.request))
        previous = call.request
        say(
            ("Reply: ", "dim"),
            call.reply if len(call.reply) <= 2 * _EXCERPT else f"{call.reply[: 2 * _EXCERPT]}… (--json has it all)",
        )


def show_estimates(estimates: Sequence[Estimate], title: str = "Metric") -> None:
    def cells(each: Estimate) -> Sequence[Cell]:
        ends = ([f"{amount:,}" for amount in astuple(end)[:3]] + [money(end.cost)] for end in (each.low, each.high))
        requests, *rest = (low if low == high else f"{low} to {high}" for low, high in zip(*ends, strict=True))
        return each.metric, each.judge or "none", each.rows, requests, each.cached, *rest

    header = (title, "judge", "rows", "requests", "already stored", "input tokens", "output tokens", "cost")
    table(header, map(cells, estimates), indent=0)
    say("This is an estimate. No call was made.")
