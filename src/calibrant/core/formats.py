"""Figures in words, the same in every report."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from calibrant.core.case import printable
from calibrant.core.figures import Figure
from calibrant.core.result import Result
from calibrant.core.summary import MetricSummary


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def percent(value: float | None) -> str:
    """Never rounds a near miss up to 100% or a rare event down to 0%."""
    if value is None:
        return "–"
    return "99.9%" if 0.999 < value < 1 else "0.1%" if 0 < value < 0.001 else f"{value:.1%}".replace(".0%", "%")


def percent_range(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def figure(value: Figure | None, *, as_percent: bool = False) -> str:
    if value is None or value.value is None:
        return "–"
    show = percent if as_percent else number
    return show(value.value) + (f" ({show(value.interval[0])} to {show(value.interval[1])})" if value.interval else "")


def money(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else "under $0.0001" if cost < 0.0001 else f"${cost:.4f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def stages(summary: MetricSummary) -> str:
    decided = ", ".join(f"{stage} {rows:,}" for stage, rows in summary.stages.items()) or "nothing"
    return decided + (f"; checks saved {count(summary.calls_saved, 'judge call')}" if summary.calls_saved else "")


def explained(result: Result) -> str:
    """A result with its verdicts and explanations, as plain text."""
    score = "" if result.score is None else f", score {result.score:.2f}"
    lines = [f"{result.metric}: {result.status}{score}{' (borderline)' * result.borderline}. {result.reason}".strip()]
    for criterion in result.criteria:
        lines.append(f"  [{criterion.verdict}] {criterion.text}")
        lines += [f"      {criterion.explanation}"] * bool(criterion.explanation)
    lines += [f"  [skipped] {skipped.text} {skipped.reason}" for skipped in result.skipped_criteria]
    return printable("\n".join(lines))


def with_failed_claims(text: str, results: Iterable[Result]) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is a claim that failed."""
    spans = []
    for result in results:
        end = 0
        for claim in (each for each in result.criteria if each.is_claim):
            if (start := text.find(claim.text, end)) >= 0:
                end = start + len(claim.text)
                spans += [(start, end)] * (not claim.met)
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [(text[done:start], False), (text[start:end], True)]
            done = end
    return [*pieces, (text[done:], False)]


def request_text(request: Mapping[str, Any]) -> str:
    """A request for reading: each long text as it is, not as a JSON string."""
    texts: list[str] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: set_aside(item) for key, item in value.items()}
        if isinstance(value, list):
            return [set_aside(item) for item in value]
        if isinstance(value, str) and len(value) > 500 and not {" ", "\n"} & set(value):
            return f"{value[:30]}… ({len(value):,} characters)"  # An image's base64.
        if isinstance(value, str) and "\n" in value:
            texts.append(value)
            return f"[text {len(texts)}]"
        return value

    outline = json.dumps(set_aside(dict(request)), ensure_ascii=False)
    return "\n".join([outline, *(f"[text {number}]\n{text}" for number, text in enumerate(texts, 1))])


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"'{text[:80]}…'" if len(text) > 80 else f"'{text}'"
