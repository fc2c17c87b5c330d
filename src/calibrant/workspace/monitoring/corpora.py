"""The corpora of live rows, as the labelling pages and commands find them."""

from pathlib import Path

from calibrant.core.errors import UsageError
from calibrant.workspace.calibration.evidence import evidence_of
from calibrant.workspace.monitoring.monitor import Monitor, live_corpus
from calibrant.workspace.workspace import Workspace, as_file


def live_corpora(workspace: Workspace) -> dict[str, tuple[str, str]]:
    """The metric's key and the monitor's name, by the key of each live corpus that has rows."""
    drawn = workspace.store.watches.corpora() if workspace.has_store else []
    return {key: (key.removesuffix(live_corpus("", monitor)), monitor) for key, monitor in drawn}


def find_corpus(workspace: Workspace, reference: str) -> tuple[Path, str]:
    """The metric's file and the corpus's key, for a metric or for `METRIC@MONITOR`."""
    if live := live_corpora(workspace).get(reference):
        return workspace.metric_path(live[0]), reference
    if "@" in reference and not as_file(reference):
        raise UsageError(f"There is no live corpus '{reference}' yet. A monitor starts one when its first window ends.")
    path = workspace.find_metric(reference)
    return path, path.stem


def calibrated_scale(workspace: Workspace, key: str) -> set[str]:
    """For a live corpus, labels that show which scale its metric was calibrated on. Agreement needs the same one."""
    if key not in (corpora := live_corpora(workspace)):
        return set()
    metric, name = corpora[key]
    monitor = next(Monitor(each) for each in workspace.store.monitors.all() if each.monitor == name)
    contract = next((each.contract for each in monitor.metrics if each.key == metric), None)
    if evidence := contract and evidence_of(workspace, metric, contract):
        return {str(end) for end in evidence.scale}
    return {label.value for label in workspace.store.labels.labels(metric) if not label.criterion}
