"""Putting a trace's steps together: one row for each answer that a user saw."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant.core.case import as_text
from calibrant.core.hashing import digest
from calibrant.datasets.conversations import Turn, as_input
from calibrant.datasets.traces.steps import Step

_SHORTEST_QUOTED = 8


@dataclass(frozen=True)
class Assembled:
    rows: list[dict[str, Any]]
    """Each has the id `TRACE-SPAN`, of the model that gave the answer if there is one."""
    left_out: Counter[str]
    """The models' spans that gave no row, by reason."""


def assemble(trace: str, given: Sequence[Step], operations: Collection[str] = ()) -> Assembled:
    """With `operations`, only the spans of those can answer."""
    tree = _Tree(given)
    candidates = [each for each in tree.steps if not operations or each.operation in operations]
    seen = tree.seen_by_the_user([each for each in candidates if tree.answers(each)])
    rows, used, since = [], set(), 0
    for step in seen:
        model = None if operations else tree.answering_model(step)
        around = tree.steps if len(seen) == 1 else tree.leading_to(step, since, seen)
        rows.append({"id": f"{trace}-{(model or step).id}".strip("-"), **_fields(step, model, around)})
        used.add((model or step).id)
        since = step.end

    def reason(step: Step) -> str:
        if operations and step.operation not in operations:
            return "operation"
        return step.problem or ("tool_step" if step.answer is None else "inner_step")

    unused = [each for each in tree.steps if each.kind == "model" and each.id not in used]
    if not rows and not unused:  # An agent's span may be all that there is.
        return Assembled(
            [],
            Counter(each.problem or "no_content" for each in candidates if each.kind == "agent" and not each.answered),
        )
    return Assembled(rows, Counter(map(reason, unused)))


class _Tree:
    def __init__(self, given: Sequence[Step]) -> None:
        by_id = {each.id: each for each in given}
        self.steps = sorted(by_id.values(), key=lambda each: (each.end, -each.start))
        self._above: dict[str, dict[str, Step]] = {}
        self._below: dict[str, list[Step]] = {each.id: [] for each in self.steps}
        for step in self.steps:
            above, parent = self._above.setdefault(step.id, {}), step.parent
            while parent in by_id and parent not in above and parent != step.id:
                above[parent] = by_id[parent]
                self._below[parent] += [step] * (step.kind != "other")
                parent = by_id[parent].parent

    def answers(self, step: Step) -> bool:
        if step.kind == "own":
            return True
        if step.answer is None or any(
            each.kind in ("tool", "retriever") or each.problem == "failed" for each in self._above[step.id].values()
        ):
            return False
        has_model = any(each.kind == "model" for each in self._below[step.id])
        return step.kind == "model" or has_model or (step.kind == "agent" and bool(step.asked))

    def seen_by_the_user(self, answering: Sequence[Step]) -> list[Step]:
        """The outermost, less those that a later step searched for or put into its instructions.

        A text that is only quoted to a later model stays: that may be a call for its title, and the text the answer.
        """
        ids = {each.id for each in answering}
        outermost = [each for each in answering if not ids & self._above[each.id].keys()]
        uses = [
            (each.start, as_text(turn["content"]))
            for each in self.steps
            for turn in each.asked
            if each.kind == "retriever" or turn["role"] in ("system", "tool")
        ]
        uses += [(each.start, as_text(call["arguments"])) for each in self.steps for call in each.calls]

        def is_passed_on(step: Step) -> bool:
            said = as_text(step.answer).strip()
            return len(said) >= _SHORTEST_QUOTED and any(start >= step.end and said in text for start, text in uses)

        has_failed = any(each.problem == "failed" for each in self.steps)
        return [each for each in outermost if (each is outermost[-1] and not has_failed) or not is_passed_on(each)]

    def answering_model(self, step: Step) -> Step | None:
        models = [each for each in (*self._below[step.id], step) if each.kind == "model" and each.answer is not None]
        return next((each for each in reversed(models) if each.answer == step.answer), models[-1] if models else None)

    def leading_to(self, step: Step, since: int, answers: Sequence[Step]) -> list[Step]:
        """Where a trace has several answers: the steps of this one's branch, or those since the last answer."""
        others = {above for each in answers if each is not step for above in (each.id, *self._above[each.id])}
        own = {step.id, *self._above[step.id]}

        def belongs(each: Step) -> bool:
            line = {each.id, *self._above[each.id]}
            if line & (own - others):
                return True
            return not line & (others - own) and (each.id in own or since <= each.end <= step.end)

        return [*filter(belongs, self.steps)]


def _fields(step: Step, model: Step | None, around: Sequence[Step]) -> dict[str, Any]:
    extra = {name: value for each in (*around, model or step, step) for name, value in each.fields.items()}
    if step.kind == "own":
        return extra
    talks = [each for each in (step, model) if each and each.asked]
    turns = talks[0].asked if talks else []
    instructions = next(
        filter(None, ([t["content"] for t in each.asked if t["role"] == "system"] for each in talks)), []
    )
    optional = {
        "tools_called": _calls([step, *around]),
        "retrieval_context": _documents(around),
        "system_instructions": "\n\n".join(map(as_text, instructions)),
    }
    said = {
        "input": as_input([each for each in turns if each["role"] != "system"] or turns),
        "actual_output": step.answer,
    }
    return said | {name: value for name, value in optional.items() if value} | extra


def _calls(steps: Sequence[Step]) -> list[Any]:
    """Several spans tell of one call, but one span that tells of it twice means two."""
    calls: list[Any] = []
    known: Counter[str] = Counter()
    told = [
        [call for turn in (*_this_turn(each.asked), *each.answered) for call in turn.get("tool_calls", ())]
        for each in steps
    ]
    for listed in told:
        again: Counter[str] = Counter()
        for call in listed:
            again[mark := digest(call)] += 1
            calls += [call] * (again[mark] > known[mark])
        known |= again
    # A tool's span may spell the arguments in another way than the model did.
    named = Counter(each["name"] for each in calls)
    for call in (call for each in steps[1:] for call in each.calls):
        named[call["name"]] -= 1
        calls += [call] * (named[call["name"]] < 0)
    return calls


def _this_turn(asked: Sequence[Turn]) -> Sequence[Turn]:
    """What came before the user's last message belongs to earlier answers."""
    return asked[max((at for at, each in enumerate(asked) if each["role"] == "user"), default=0) :]


def _documents(steps: Sequence[Step]) -> list[Any]:
    """After a reranker, the model saw only those that it kept."""
    reranked = [each for each in steps if each.is_reranker and each.documents]
    return _distinct([document for each in reranked or steps for document in each.documents])


def _distinct(values: Sequence[Any]) -> list[Any]:
    return [*{digest(each): each for each in values}.values()]
