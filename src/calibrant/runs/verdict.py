"""The one function that gives a verdict. Nothing is met by default: each requirement has to be shown."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from calibrant.core.formats import count, money, quoted
from calibrant.core.lock import BANDS, ONE_ANNOTATOR
from calibrant.core.summary import Run
from calibrant.core.verdict import Caveat, Requirement, Verdict
from calibrant.runs.metric_report import MetricReport


def decide(metrics: Sequence[MetricReport], run: Run | None = None, notes: Sequence[Caveat] = ()) -> Verdict:
    """Of a run, or without one, of a monitor's window."""
    asked: list[Requirement] = []
    if run and not (run.state == "done" and all(run.is_sparse or each.summary.rows == run.size for each in metrics)):
        how = "stopped after" if run.state in ("stopped", "done") else "has only reached"
        asked.append(
            Caveat("stopped", f"The run {how} {run.done:,} of {run.size:,} rows. {run.message}".strip(), "undecided")
        )
    else:
        asked += [requirement for each in metrics for requirement in _requirements(each)]
    asked += [note for note in notes if note.effect]
    notes = [note for note in notes if not note.effect]
    found = [*(_notes_on_run(run) if run else ()), *(note for each in metrics for note in _notes(each)), *notes]
    return Verdict.of(asked, found)


def _about(metric: MetricReport, code: str, text: str, effect: Literal["missed", "undecided"] | None = None) -> Caveat:
    return Caveat(code, f"{metric.summary.name}: {text}.", effect, metric.summary.name)


def _requirements(metric: MetricReport) -> Iterator[Requirement]:
    summary = metric.summary
    if summary.scored and not summary.errors:
        yield "met"
    elif summary.errors:
        yield _about(metric, "errors", f"{summary.errors:,} of {summary.rows:,} rows could not be judged", "undecided")
    else:
        yield _about(metric, "nothing_judged", "no row had anything to judge", "undecided")
    for text in _never_judged(metric):
        problem = f"{quoted(text)} was judged on no row: {summary.criteria[text].lacking:,} lacked a value for it"
        yield _about(metric, "criterion_unjudged", problem, "undecided")
    if summary.pass_rate >= metric.minimum - 1e-12:
        yield "met"
    else:
        text = f"{summary.passed:,} of {summary.rows:,} rows pass, under the minimum of {100 * metric.minimum:g}%"
        yield _about(metric, "pass_rate", text, "missed")
    if metric.least_mean is not None:
        mean = summary.score_sum / max(1, summary.rows)
        text = f"the mean score is {mean:.3f}, under the minimum of {metric.least_mean:g}"
        yield "met" if mean >= metric.least_mean - 1e-9 else _about(metric, "mean", text, "missed")
    if metric.most_latency is not None:
        yield _in_time(metric, metric.most_latency)
    if (preferences := metric.preferences) and preferences.is_mostly_by_place:
        yield _about(metric, "position_bias", preferences.bias, "undecided")
    if metric.required_band and summary.judge:
        if metric.evidence and BANDS.index(metric.evidence.band) >= BANDS.index(metric.required_band):
            yield "met"
        else:
            text = f"the gate requires the band {metric.required_band}, but it is {metric.standing}"
            if metric.evidence and (metric.evidence.band, metric.required_band) == (ONE_ANNOTATOR, "ci"):
                text += ". Have a second person label, or give the gate `annotators: 1`"
            yield _about(metric, "band", text, "missed")
    if metric.change:
        yield metric.change.requirement


def _in_time(metric: MetricReport, most: float) -> Requirement:
    if (seconds := metric.summary.latency(0.95, of_all_rows=True)) is None:
        return _about(metric, "latency_unknown", "over 5% of the rows have no latency", "undecided")
    text = f"95% of the answers take up to {seconds:g} s, over the limit of {most:g} s"
    return "met" if seconds <= most else _about(metric, "latency", text, "missed")


def _never_judged(metric: MetricReport) -> list[str]:
    """The criteria that lacked a value on every row that reached the judge."""
    summary = metric.summary
    reached = summary.skipped + sum(rows for stage, rows in summary.stages.items() if stage.startswith("judge"))
    return [text for text, tally in summary.criteria.items() if tally.lacking >= max(1, reached)]


def _notes(metric: MetricReport) -> Iterator[Caveat]:
    if (preferences := metric.preferences) and preferences.favoured_place and not preferences.is_mostly_by_place:
        yield _about(metric, "position_bias", preferences.bias)
    summary, spent, unjudged = metric.summary, metric.summary.spending, _never_judged(metric)
    if summary.skipped and summary.scored:
        text = f"{summary.skipped:,} of {summary.rows:,} rows were skipped, and count as not passed"
        yield _about(metric, "rows_skipped", text)
    for text, tally in summary.criteria.items():
        if tally.skipped and text not in unjudged:
            why = f": {tally.lacking:,} lacked a value for it" if tally.lacking else ""
            skipped = f"{quoted(text)} was skipped on {tally.skipped:,} of {summary.rows:,} rows{why}"
            yield _about(metric, "criterion_skipped", skipped)
    if len(summary.served_models) > summary.models:
        text = f"its results come from more than one served model: {', '.join(sorted(summary.served_models))}"
        yield _about(metric, "mixed_models", text)
    if metric.required_band and metric.evidence and metric.evidence.model_labelled:
        yield _about(metric, "model_labelled", "its band rests on labels that a model made")
    for due in metric.due:
        yield _about(metric, "recalibration_due", due.rstrip("."))
    if spent.unconfirmed_calls:
        calls, most = count(spent.unconfirmed_calls, "call"), money(spent.unconfirmed_cost)
        text = f"no reply gave the cost of {calls}, which is at most {most}"
        yield _about(metric, "cost_unconfirmed", text)
    if metric.change:
        yield from metric.change.notes


def _notes_on_run(run: Run) -> Iterator[Caveat]:
    definition = run.definition
    if definition.get("limit"):
        yield Caveat("limited", f"The run was limited to the first {count(run.size, 'row')} of its dataset.")
    if run.resumed and (definition["connector"] or definition.get("calls_a_function")):
        first, last = (
            f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d %H:%M}" for each in (run.created_at, run.updated_at)
        )
        yield Caveat(
            "resumed", f"The run was resumed. The application's replies were fetched from {first} to {last} UTC."
        )
