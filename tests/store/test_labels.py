import time

from calibrant.core.case import Case
from calibrant.core.labels import CorpusRow, Label
from support.texts import AWKWARD

ROWS = [CorpusRow(Case(f"{AWKWARD} {n}", input=AWKWARD, actual_output=str(n)), AWKWARD, 1.5) for n in range(20)]
KEY = ROWS[0].key


def test_rows_and_labels_come_back_unchanged_and_in_order(store):
    label = Label(KEY, AWKWARD, "4", AWKWARD, "v1", by_model=True)
    store.labels.save(AWKWARD, ROWS, [label])
    store.labels.save(AWKWARD, ROWS[:3])
    assert store.labels.rows(AWKWARD) == ROWS
    assert store.labels.labels(AWKWARD) == [label]
    assert store.labels.rows("another") == []


def test_an_annotators_last_label_stands_even_within_one_save(store):
    store.labels.save("m", [ROWS[0], ROWS[0]], [Label(KEY, "a", "1"), Label(KEY, "a", "2"), Label(KEY, "b", "3")])
    assert {(each.annotator, each.value) for each in store.labels.labels("m")} == {("a", "2"), ("b", "3")}
    store.labels.retract("m", KEY, "a")
    assert store.labels.labels("m") == [Label(KEY, "b", "3")]


def test_a_criterion_may_be_longer_than_an_index_entry(store):
    label = Label(KEY, "a", "fully", " ".join(map(str, range(5000))))
    store.labels.save("m", given=[label])
    assert store.labels.labels("m") == [label]


def test_a_new_round_sets_earlier_labels_aside(store):
    store.labels.save(AWKWARD, ROWS, [Label(KEY, "a", "1"), Label(KEY, "b", "1")])
    store.labels.save(AWKWARD, given=[Label(KEY, "a", "5")], new_round=True)
    assert (store.labels.round(AWKWARD), store.labels.labels(AWKWARD)) == (2, [Label(KEY, "a", "5")])
    assert store.labels.only_in_the_store() == {AWKWARD: 1}
    store.labels.mark_in_a_file(AWKWARD, time.time())
    assert store.labels.only_in_the_store() == {}


def test_a_group_never_changes_sides(store):
    store.labels.hold_out("m", {AWKWARD: True})
    store.labels.hold_out("m", {AWKWARD: False, "new": False})
    assert store.labels.held_out("m", [AWKWARD, "new", "unknown"]) == {AWKWARD: True, "new": False}


def test_calibrations(store):
    store.calibrations.add(AWKWARD, "calibration", "first", {"why": AWKWARD}, [AWKWARD])
    store.calibrations.add(AWKWARD, "calibration", "second", {"kappa": 0.7}, {AWKWARD: 1})
    store.calibrations.add(AWKWARD, "swap", "rubric", {}, "swap")
    assert store.calibrations.latest("calibration", metric=AWKWARD).contract == "second"
    assert store.calibrations.latest("calibration", AWKWARD, "first").evidence == {"why": AWKWARD}
    assert store.calibrations.latest("swap", metric="another") is None
    assert store.calibrations.latest_report("calibration", AWKWARD) == {AWKWARD: 1}
    assert {each.contract for each in store.calibrations.history(AWKWARD)} == {"first", "second"}
