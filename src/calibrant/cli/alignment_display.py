"""An alignment and a discovery in the terminal."""

from calibrant.cli.terminal import say, table
from calibrant.core.formats import count, figure, money, number, percent
from calibrant.reports.alignment import AlignmentReport
from calibrant.reports.discovery import Discovery
from calibrant.runs.estimate import Estimate

_ROWS = 5


def in_a_sentence(estimate: Estimate) -> str:
    cost = "an unknown price" if estimate.high.cost is None else f"up to about {money(estimate.high.cost)}"
    return f"It may make {count(estimate.high.requests, 'request')}, at {cost}. {estimate.cached:,} are stored already."


def show_alignment(report: AlignmentReport) -> None:
    made = ", model-labelled" * report.model_labelled
    say(
        (report.metric or "Recorded scores", "bold"),
        (f"  {report.judge}, {count(report.labelled, 'row')}{made}", "dim"),
    )
    say(report.headline)
    say()
    sides = (("Before", report.before), ("After", report.after))
    header = ("", f"kappa on {count(report.n, 'row')}", "held out")
    table(header, ((title, figure(each.kappa), figure(each.kappa_holdout)) for title, each in sides))
    say()
    steps = ((each.name, figure(each.gain), ("kept" * each.kept, "green"), (each.note, "dim")) for each in report.steps)
    table(("Step", "gain where it was chosen", "", ""), steps)
    if teaching := report.teaching:
        say(
            f"\n  The head learned from {teaching.rows:,} verdicts of {teaching.teacher}, which gets "
            f"{percent(teaching.strong_share)} of the rows. Alone, its kappa is {figure(teaching.kappa_teacher)}."
        )
    for title, rows in (("Mends", report.mended), ("Breaks", report.broken)):
        if report.kept:
            say((f"\n  {title} {count(len(rows), 'row')}", "bold"))
        for row in rows[:_ROWS]:
            moved = f"  {row.id}: people {row.human}, judge {row.before} then {row.after}  "
            say(moved, (" ".join(row.output.split())[:80], "dim"))
    if report.curve:
        say()
        table(
            ("Labels in the fit", *(str(size) for size, _ in report.curve)),
            [("kappa", *(number(each) for _, each in report.curve))],
        )
    say()
    for line in report.diff.splitlines():
        say((line, {"+": "green", "-": "red"}.get(line[:1], "dim")))
    for note in report.notes:
        say((note, "yellow"))
    say(" ".join(filter(None, (report.outlook, f"Cost: {money(report.cost)}.", report.advice))))


def show_discovery(found: Discovery) -> None:
    say(found.headline, " These notes are model-labelled." * found.model_labelled)
    for mode in found.modes:
        say()
        say((mode.name, "bold"), f"  {count(mode.count, 'row')}", (f"  metrics/{mode.metric}.yaml", "dim"))
        say(f"  {mode.criterion}")
        for row in mode.examples:
            say(f"  {row.id}: ", (" ".join(row.note.split())[:140], "dim"))
    say()
    for note in (*found.notes, *[f"{count(found.ungrouped, 'note')} fit no mode."] * bool(found.ungrouped)):
        say((note, "yellow"))
    if found.modes:
        say(f"Cost: {money(found.cost)}. Edit each draft, then try it, as in `calibrant test {found.modes[0].metric}`.")
