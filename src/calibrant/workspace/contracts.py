"""A metric's contract as far as it is known without a call, and how it compares with the lock."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from calibrant.core.case import REQUIRED_FIELDS, STANDARD_FIELDS
from calibrant.core.lock import LockEntry, Pin
from calibrant.core.result import Contract
from calibrant.files.lock import read_lock
from calibrant.runs.bench import Bench
from calibrant.runs.channels import Channels
from calibrant.runs.job import RECORDED, Assignment, Job, models_of
from calibrant.runs.journal import Journal
from calibrant.runs.session import Session
from calibrant.runs.shared import share_rate_limits
from calibrant.workspace.workspace import Workspace


def idle_bench(workspace: Workspace, job: Job, origin: str = "") -> Bench:
    """A bench that has sent nothing: enough for contracts and estimates. It creates no store."""
    replies = workspace.store.replies if workspace.has_store else None
    # A fresh run also finds out afresh what the model accepts.
    channels = Channels(None if job.fresh else replies, concurrency=job.concurrency, pinned=job.pinned)
    bench = Bench(job, channels, Session(Journal(replies, origin, since=job.replies_since), fresh=job.fresh))
    if workspace.database_url:
        share_rate_limits(bench, workspace.store.turns)
    return bench


def job_for(assignment: Assignment, pinned: dict[str, Pin] | None = None) -> Job:
    recorded = (spec.model.removeprefix(RECORDED) for spec in models_of(assignment.judge))
    return Job(
        name=assignment.key, assignments=(assignment,), pinned=pinned or {}, recorded={name: {} for name in recorded}
    )


def current_contract(workspace: Workspace, assignment: Assignment, entry: LockEntry | None = None) -> Contract:
    """Under a lock entry's settings, or else the remembered ones."""
    return idle_bench(workspace, job_for(assignment, entry.models if entry else None)).scorers[0].contract()


def nearest_entry(workspace: Workspace, assignment: Assignment) -> tuple[LockEntry | None, list[str]]:
    """The metric's lock entry that differs least from it, and how they differ."""
    entries = [entry for entry in read_lock(workspace.root).contracts if entry.metric == assignment.key]
    compared = [(entry, list(_differences(entry, current_contract(workspace, assignment, entry)))) for entry in entries]
    return min(compared, key=lambda pair: len(pair[1]), default=(None, []))


def as_locked(workspace: Workspace, assignment: Assignment, absent: Collection[str] = STANDARD_FIELDS) -> Assignment:
    """The assignment under the narrower `sees` that the lock pins, if it hides only fields that are `absent`.

    Its requests are then the very same, so the lock's evidence holds for them.
    """
    if assignment.metric.sees or not assignment.judge or not nearest_entry(workspace, assignment)[1]:
        return assignment
    for count in range(len(REQUIRED_FIELDS), len(STANDARD_FIELDS)):
        narrower = replace(assignment, metric=assignment.metric.model_copy(update={"sees": STANDARD_FIELDS[:count]}))
        if set(STANDARD_FIELDS[count:]) <= set(absent) and not nearest_entry(workspace, narrower)[1]:
            return narrower
    return assignment


def narrower_lock(workspace: Workspace, assignment: Assignment) -> str:
    """What to tell the user if the lock pins the metric with fewer fields shown."""
    if (locked := as_locked(workspace, assignment)) is assignment:
        return ""
    return (
        "The lock pins a judge that is shown fewer fields, so it holds only for rows that lack the others. "
        f"Keep it with `sees: [{', '.join(locked.metric.seen_fields)}]`, or calibrate and lock again."
    )


def _differences(entry: LockEntry, contract: Contract) -> Iterator[str]:
    if entry.contract == contract.id:
        return
    named = []
    if entry.judge != contract.judge:
        named.append(f"the judge was {entry.judge or 'none'} and is {contract.judge or 'none'}")
    if entry.rubric != contract.rubric and contract.judge:
        named.append("the rubric changed")
    if entry.checks != contract.checks:
        named.append("the checks changed")
    named += [
        f"{key} was {entry.scoring.get(key)} and is {contract.scoring.get(key)}"
        for key in sorted({*entry.scoring, *contract.scoring})
        if entry.scoring.get(key) != contract.scoring.get(key)
    ]
    yield from named or ["the prompt, the fields that the judge sees, or the judge's settings changed"]
