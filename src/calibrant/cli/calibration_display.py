"""A calibration in the terminal."""

from collections.abc import Sequence
from itertools import starmap

from calibrant.cli.terminal import Cell, say, table
from calibrant.core.formats import count, figure, number, percent
from calibrant.reports.calibration import CalibrationReport, JudgeReport
from calibrant.stats.escalation import EscalationFit
from calibrant.stats.stability import ProbeEffect

_DISAGREEMENTS = 5


def show_calibration(report: CalibrationReport) -> None:
    annotators, scale = report.annotators, report.scale
    made = ", model-labelled" * report.model_labelled
    say(
        (report.metric or "Recorded scores", "bold"),
        f"  {count(report.rows, 'row')} on a scale of {scale}, passing from {scale.pass_label}{made}",
    )
    agreement = (
        f"alpha {figure(annotators.alpha)}, weighted kappa {figure(annotators.kappa)}, on {annotators.rows} rows"
    )
    say(("Annotators: ", "bold"), annotators.alpha.note or agreement)
    for judge in report.judges:
        _show_judge(report, judge)
    if report.travel:
        say()
        rows = (
            (each.name, figure(each.figures.kappa), figure(each.figures.kappa_fitted), report.band_of(each))
            for each in report.judges
        )
        table(("Judge", "kappa as is", "refitted", "band"), rows, indent=0)
        say()
        table(("Judge", "against", "kappa"), ((e.first, e.second, figure(e.kappa)) for e in report.pairs), indent=0)
        say((report.travel.why, "bold"))
    for note in report.notes:
        say((note, "yellow"))


def _show_judge(report: CalibrationReport, judge: JudgeReport) -> None:
    figures, labels = judge.figures, report.scale.labels
    say()
    say((judge.name, "bold"), (f"  {count(figures.n, 'row')}, {count(judge.errors, 'error')}", "dim"))
    table(("", "", ""), [((title, "dim"), *texts) for title, *texts in judge.headlines()])
    say()
    rows = ((f"people {label}", *map(str, row)) for label, row in zip(labels, figures.confusion, strict=True))
    table(("", *(f"judge {label}" for label in labels)), rows)
    for title, parts in judge.breakdowns():
        say()
        cells = ((each.name, each.n, percent(each.n / figures.n), each.wrong, figure(each.kappa)) for each in parts)
        table((title, "rows", "share", "wrong", "kappa"), cells)
    if judge.escalation:
        _show_escalation(judge.escalation)
    if judge.probes:
        say()
        table(("Probe", "rows", "shift in score", "movement", "rows flipped", ""), starmap(_probe, judge.probes))
    if judge.disagreements and len(report.judges) == 1:
        say(("\n  Worst disagreements", "dim"))
        for each in judge.worst[:_DISAGREEMENTS]:
            say(
                f"  {each.id}: people {each.human}, judge {each.judge} (score {number(each.score)})  ",
                (" ".join(each.output.split())[:120], "dim"),
            )
            if each.explanation:
                say("    " + each.explanation.strip().replace("\n", "\n  "))
    say()
    say((f"  Band: {report.band_of(judge)}. ", "bold red" if figures.band == "none" else "bold green"), figures.why)
    say(("  Next: ", "bold"), judge.advice)


def _show_escalation(fit: EscalationFit) -> None:
    say(
        f"\n  Escalation, cross-validated. The cheap judge alone: {figure(fit.kappa_cheap)}. "
        f"The strong one: {figure(fit.kappa_strong)}."
    )
    rows = []
    for budget, point in sorted({point.budget: point for point in (*fit.curve, fit.chosen)}.items()):
        bounds = f"{point.bounds[0]:g} to {point.bounds[1]:g}" if point.bounds else "never"
        chosen = "← chosen" * (point is fit.chosen)
        rows.append((percent(budget), percent(point.strong_share), figure(point.kappa), bounds, chosen))
    table(("Budget", "escalated", "kappa", "bounds", ""), rows)


def _probe(name: str, effect: ProbeEffect) -> Sequence[Cell]:
    flipped, biased = figure(effect.flipped, as_percent=True), ("biased" * effect.is_biased, "red")
    return name, effect.n, figure(effect.shift), figure(effect.movement), flipped, biased
