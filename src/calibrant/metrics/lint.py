"""Rubric problems that can be seen without a judge."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.errors import Message, did_you_mean, remedy
from calibrant.core.formats import quoted
from calibrant.metrics.metric import Metric


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    rule: str
    metric: str
    message: str
    suggestion: str

    def __str__(self) -> str:
        return Message(f"{self.metric}: {self.message}", self.suggestion)


def unknown_fields(
    metric: Metric, columns: Collection[str], shown_to_judge: Collection[str] | None = None
) -> list[Finding]:
    """Placeholders and checked fields that name nothing. `shown_to_judge` narrows what a rubric may name."""
    known = {"id", *STANDARD_FIELDS, *columns}
    findings = []
    for name in metric.named_fields:
        if name not in known:
            message, suggestion = f"{{{{{name}}}}} names no field.", did_you_mean(name, known)
        elif (
            name in metric.judged_fields
            and shown_to_judge is not None
            and name not in (*STANDARD_FIELDS, *shown_to_judge)
        ):
            message = f"{{{{{name}}}}} names a column that is not opted in."
            suggestion = Message(remedy("opt_in_field", field=name))
        else:
            continue
        findings.append(Finding("error", "unknown_placeholder", metric.name, message, suggestion))
    return findings


def unanswerable(metric: Metric, held: Iterable[Collection[str]]) -> list[Finding]:
    """The criteria that no row has the values for. `held` lists the sets of fields that the rows have values in."""
    held = [{"id", *REQUIRED_FIELDS, *fields} for fields in held]
    findings = []
    for text, needs in metric.needs.items():
        if not any(fields.issuperset(needs) for fields in held):
            never = [name for name in needs if not any(name in fields for fields in held)]
            lack = f"a value for {' or '.join(never)}" if never else f"values for all of {', '.join(needs)}"
            message = f"{quoted(text)} cannot be judged: no row has {lack}."
            findings.append(Finding("error", "unanswerable", metric.name, message, "Add it, or remove the criterion."))
    return findings


def likely_typos(metric: Metric, fields: Collection[str], cutoff: float = 0.6) -> list[Finding]:
    """Where more columns may exist than `fields`, a name is wrong only if it resembles one that goes unused."""
    named = metric.named_fields

    def resembles(name: str, others: Iterable[str], cutoff: float) -> bool:
        return bool(get_close_matches(name.lower(), [each for each in others if each not in named], 1, cutoff))

    own = [name for name in fields if name not in STANDARD_FIELDS]
    plausible = [
        name for name in named if not resembles(name, STANDARD_FIELDS, 0.85) and not resembles(name, own, cutoff)
    ]
    return unknown_fields(metric, (*fields, *plausible))


def warnings(metric: Metric) -> list[Finding]:
    """Each rule can be silenced by naming it in the metric's `lint_ignore`."""
    return [
        Finding("warning", rule, metric.name, *words)
        for rule, *words in metric.lint()
        if rule not in metric.lint_ignore
    ]
