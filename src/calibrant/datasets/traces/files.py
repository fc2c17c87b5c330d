"""A saved trace file as a dataset."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.core.formats import count
from calibrant.core.limits import MAX_SPANS_PER_TRACE
from calibrant.core.notices import notices
from calibrant.datasets.traces.assembly import assemble
from calibrant.datasets.traces.reasons import FAULTS, REASONS
from calibrant.datasets.traces.spans import decode
from calibrant.datasets.traces.steps import Step, step_of


def rows_in(requests: bytes | list[Any], source: str) -> Iterator[tuple[str, Any]]:
    """From one OTLP request in protobuf, or any number in JSON."""
    traces: dict[str, list[Step]] = {}
    try:
        for span in (
            span for each in ([requests] if isinstance(requests, bytes) else requests) for span in decode(each)
        ):
            traces.setdefault(span.trace, []).append(step_of(span))
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
    left_out, rows = Counter[str](), []
    for trace, steps in traces.items():
        if len(steps) > MAX_SPANS_PER_TRACE:
            raise UsageError(f"{source}: the trace {trace} has over {MAX_SPANS_PER_TRACE:,} spans, which is the limit.")
        assembled = assemble(trace, steps)
        left_out += assembled.left_out
        rows += assembled.rows
    told = [
        f"{count(spans, 'span')} of a model gave no row. {REASONS[why]}"
        for why, spans in left_out.items()
        if why in FAULTS or not rows
    ]
    if not rows:
        raise UsageError(f"{source} holds no answer.", *told)
    for each in told:
        notices.warning("%s: %s", source, each)
    return ((f"span {row['id']}", row) for row in rows)
