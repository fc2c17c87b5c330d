"""How well people agree with each other: the ceiling on what a judge can be shown to do."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.core.figures import Figure
from calibrant.stats.agreement import mid_ranks, plain_kappa


@dataclass(frozen=True)
class AnnotatorAgreement:
    alpha: Figure
    """Ordinal Krippendorff alpha."""
    kappa: Figure
    """Quadratic-weighted kappa of each row's first two annotators, in name order (a2 before a10)."""
    rows: int
    """The rows with two or more annotators; both figures rest on these alone."""


def annotator_agreement(labels_by_row: Iterable[Mapping[str, int]]) -> AnnotatorAgreement:
    """Agreement among annotators, given each row's labels by annotator name."""
    rows = [
        [labels[name] for name in sorted(labels, key=_natural_order)] for labels in labels_by_row if len(labels) >= 2
    ]
    if not rows:
        unknown = Figure.undefined("No row has labels from two annotators.")
        return AnnotatorAgreement(unknown, unknown, 0)
    one_label = Figure.undefined(
        "The annotators gave every row the same label, so agreement cannot be told from chance. "
        "Label both good and bad rows."
    )
    first, second = [row[0] for row in rows], [row[1] for row in rows]
    return AnnotatorAgreement(
        alpha=Figure(_ordinal_alpha(rows)) if len(set().union(*rows)) > 1 else one_label,
        kappa=Figure(plain_kappa(first, second)) if len({*first, *second}) > 1 else one_label,
        rows=len(rows),
    )


def _ordinal_alpha(rows: Sequence[Sequence[int]]) -> float:
    # The ordinal distance between two labels is the squared gap of their mid-ranks, so alpha
    # compares the variance of ranks within rows with their variance overall.
    ranks = mid_ranks(np.concatenate(rows))
    sizes = np.array([len(row) for row in rows])
    row_of = np.repeat(np.arange(len(rows)), sizes)
    squared_gaps = (ranks - (np.bincount(row_of, ranks) / sizes)[row_of]) ** 2
    within = np.mean(squared_gaps * (sizes / (sizes - 1))[row_of])
    return float(1 - within / ranks.var(ddof=1))


def _natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
