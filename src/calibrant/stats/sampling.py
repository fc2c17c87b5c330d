"""Which rows to label, and which to hold out. Both are settled by hashes, so row order does not matter."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_low

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest

HOLDOUT_SHARE = 0.2


def assign_holdout(
    groups: Sequence[str], labels: Sequence[int], earlier: Mapping[str, bool] | None = None
) -> dict[str, bool]:
    """Whether each group is held out, given each row's group and human label.

    Groups in `earlier` keep their side. New ones are placed so that about a fifth of the rows at
    each label are held out; a group of several rows counts under its median label.
    """
    held_out = dict(earlier or {})
    labels_by_group: dict[str, list[int]] = defaultdict(list)
    for group, label in zip(groups, labels, strict=True):
        labels_by_group[group].append(label)
    sizes_by_label: dict[int, dict[str, int]] = defaultdict(dict)
    for group, own_labels in labels_by_group.items():
        sizes_by_label[median_low(own_labels)][group] = len(own_labels)

    rows_owed = 0.0
    for _, sizes in sorted(sizes_by_label.items()):
        # Only the rounding is carried over to the next label, so that rare labels add up to their share.
        rows_owed = max(-0.5, min(rows_owed, 0.5))
        for group in sorted(sizes, key=lambda group: (group not in held_out, digest(group))):
            rows_owed += HOLDOUT_SHARE * sizes[group]
            if held_out.setdefault(group, rows_owed >= sizes[group] / 2):
                rows_owed -= sizes[group]
    return held_out


def stratified_sample(strata: Mapping[str, str], size: int, seed: int = 0) -> dict[str, float]:
    """Pick `size` rows, given each row id's stratum. Returns the picked ids with their sampling weights.

    Strata get equal shares as far as their rows allow, which over-represents the rare ones. A weight
    is the number of rows that a pick stands for. A larger sample with the same seed keeps earlier picks.
    """
    members: dict[str, list[str]] = defaultdict(list)
    for row_id, stratum in strata.items():
        members[stratum].append(row_id)
    if size < len(members):
        raise UsageError(
            f"A sample of {size} rows cannot cover {len(members)} strata. "
            "Ask for more rows, or stratify by a column with fewer values."
        )
    turns = ((turn, stratum) for stratum, ids in members.items() for turn in range(min(size, len(ids))))
    quotas = {stratum: turn + 1 for turn, stratum in heapq.nsmallest(size, turns)}
    weights = {
        row_id: len(members[stratum]) / quota
        for stratum, quota in quotas.items()
        for row_id in heapq.nsmallest(quota, members[stratum], key=lambda row_id: digest([seed, row_id]))
    }
    return {row_id: weights[row_id] for row_id in strata if row_id in weights}
