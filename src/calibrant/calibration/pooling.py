"""Measuring again adds to the earlier measurements, and every look at the held-out rows is counted."""

from collections.abc import Sequence

from calibrant.calibration.comparison import CalibrationSet, judge_report, judged_row, served_models
from calibrant.calibration.labelled_rows import text_key
from calibrant.core.hashing import digest
from calibrant.core.lock import Evidence
from calibrant.core.result import Result
from calibrant.metrics.metric import Metric
from calibrant.project.lock import read_lock
from calibrant.project.workspace import Workspace
from calibrant.reports.calibration import JudgeReport
from calibrant.store.calibrations import Measurement


class Pool:
    """One judge's results on a dataset, beside what the same contract and served models gave before."""

    def __init__(
        self,
        workspace: Workspace,
        key: str,
        metric: Metric,
        dataset: CalibrationSet,
        results: Sequence[Result],
        since: float,
    ) -> None:
        self._store, self._metric, self._dataset, self._results = workspace.store.calibrations, metric, dataset, results
        self._contract, self._served = results[0].contract, served_models(results)
        times = workspace.store.replies.times([call.id for result in results for call in result.calls])
        self.oldest_reply = min(times.values(), default=None)
        self._made = {
            row.key: Measurement(
                text_key(row, metric),
                digest(sorted(call.id for call in result.calls)),
                min(times.get(call.id, 0.0) for call in result.calls),
                {"score": result.score, **judged_row(result, metric)},
            )
            for row, result in zip(dataset.rows, results, strict=True)
            if result.calls and result.score is not None
        }
        self._earlier = self._store.measurements(self._contract, self._served, since)
        self.replies = digest(sorted(each.replies for each in self._made.values()), 7)
        """Equal for two measurements that rest on the same replies."""
        outcome = digest([self._contract, dataset.corpus.hash, [result.score for result in results]], 7)
        self.tries = _tries(workspace, key, self._contract) | {f"{outcome}.{self.replies}"}

    def report(self, name: str, objections: Sequence[str] = ()) -> JudgeReport:
        by_text: dict[str, list[Measurement]] = {}
        for each in self._earlier:
            by_text.setdefault(each.text_key, []).append(each)
        earlier = {
            row_key: [each.outcome for each in by_text.get(made.text_key, ()) if each.replies != made.replies]
            for row_key, made in self._made.items()
        }
        # A try that gave the very same scores was no further chance to be lucky.
        chances = len({each.partition(".")[0] for each in self.tries})
        return judge_report(
            name, self._dataset, self._results, self._metric, earlier=earlier, tries=chances, objections=objections
        )

    def keep(self, report: JudgeReport) -> None:
        known = {(each.text_key, each.replies) for each in self._earlier}
        made = list(self._made.values())
        texts = {each.text_key for each in made}
        had_others = any(text in texts for text, _ in known - {(each.text_key, each.replies) for each in made})
        # Measurements that the judge no longer lives up to must not come back in a later pool.
        self._store.add_measurements(
            self._contract, self._served, made, alone=had_others and report.figures.measurements == 1
        )


def _tries(workspace: Workspace, key: str, contract: str) -> set[str]:
    """Those in the store, and those that the lock brought from other machines."""
    history = workspace.store.calibrations.history(key)
    stored = (Evidence.model_validate(each.evidence["evidence"]) for each in history)
    locked = (each.evidence for each in read_lock(workspace.root).contracts if each.metric == key and each.evidence)
    # An alignment and the calibration of its outcome are one look.
    aligned = {each.contract for each in workspace.store.calibrations.history(key, "alignment")}
    aligned -= {contract, *(each.contract for each in history)}
    marks = {mark for evidence in (*stored, *locked) for mark in (evidence.tries or "").split()}
    return marks | {f"{digest(each, 7)}.aligned" for each in aligned}
