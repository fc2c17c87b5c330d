import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.core.days import DAY
from calibrant.core.labels import Label
from calibrant.monitoring.redaction import PersonalDataRedactor
from support.monitors import WEEK, events

PERSONAL = {
    "first.o'last+tag@mail.example.org": "email",
    "4111 1111 1111 1111": "card",
    "378282246310005": "card",
    "DE89 3704 0044 0532 0130 00": "iban",
    "GB82WEST12345698765432": "iban",
    "078-05-1120": "ssn",
    "192.0.2.17": "ip",
    "2001:db8::17": "ip",
    "+44 20 7946 0958": "phone",
    "(202) 555-0142": "phone",
    "202.555.0142": "phone",
    "020 7946 0958": "phone",
}
redactor = PersonalDataRedactor(["all"])


@given(st.lists(st.tuples(st.sampled_from(sorted(PERSONAL)), st.sampled_from([", ", " or ", ".\n", "。", '": "']))))
def test_personal_data_goes_and_the_text_around_it_stays(pieces):
    text = "".join(value + gap for value, gap in pieces)
    assert redactor.text(text) == "".join(f"[{PERSONAL[value]}]{gap}" for value, gap in pieces)


@pytest.mark.parametrize(
    "text", ["Order #12345678 on 2026-05-03 or 03-05-2026 at 09:30:15", "4111 1111 1111 1112", "v1.2.3.4.5 std::add"]
)
def test_what_only_looks_personal_stays(text):
    assert redactor.text(text) == text


def test_data_inside_json_text_goes_too():
    assert redactor.text(r'{"note": "Card:\n4111111111111111"}') == r'{"note": "Card:\n[card]"}'


@given(st.integers(0, 999), st.integers(0, 999))
def test_a_card_goes_whole_from_among_other_digits(before, after):
    left = PersonalDataRedactor(["card"]).text(f"{before} 4111 1111 1111 1111 {after}")
    assert left.removeprefix(f"{before} ").removesuffix(f" {after}") == "[card]"


@pytest.mark.parametrize("unit", ["a", "1", "4 ", "a.", "a@", ":", "AB12 ", "0 ", "+1"])
def test_long_repeats_do_not_stall_the_patterns(unit):
    assert redactor.text(unit * (40_000 // len(unit)))


def test_redaction_comes_before_the_store_and_the_judge(watched, provider):
    address = "someone@example.org"
    watched.define(redact=["email", "card", {"name": "account", "pattern": r"ACC-\d+"}])
    event = {"id": address, "input": [{"role": "user", "content": address}], "actual_output": "It is ACC-99."}
    receipt = watched.send([event | {"more": {address: 4111111111111111}}, event | {"id": "other@example.org"}])
    watched.work(WEEK)
    assert receipt.accepted == 2
    assert provider.seen[0].output == "It is [account]."
    everything = watched.stored_bytes() + str([seen.body for seen in provider.seen]).encode()
    assert not any(text in everything for text in (b"example.org", b"ACC-99", b"4111111111111111"))


def test_prune_enforces_retention_and_keeps_labelled_rows_and_figures(anywhere):
    watched, store = anywhere, anywhere.workspace.store
    watched.clock.now -= 40 * DAY
    watched.define(retention_days=30).send(events(12, "old"))
    watched.work(WEEK)
    watched.work()
    kept, *unlabelled = store.labels.rows("polite@live")
    store.labels.save("polite@live", given=[Label(kept.key, "a", "pass")])
    watched.clock.now += 20 * DAY
    watched.send(events(3, "new"))
    before = watched.work()
    assert "deleted 12 events older than 30 days" in watched.project.run("prune").out
    assert store.labels.rows("polite@live") == [kept]
    assert len(store.labels.labels("polite@live")) == 1
    assert {event.case.id for event, _ in store.events.latest("live", None)} == {"new0", "new1", "new2"}
    assert [each["pass_rate"] for each in watched.figures["windows"]] == [
        each["pass_rate"] for each in before["windows"]
    ]
    assert len(unlabelled) == 11


def test_no_copy_of_a_pruned_event_stays_on_disk(watched):
    watched.clock.now -= 2 * WEEK
    watched.define(retention_days=0).send(events(12, text="Confidential"))
    watched.work(WEEK)
    watched.send(events(2, "waiting", text="Confidential"))
    assert b"Confidential" in watched.stored_bytes()
    watched.project.run("prune")
    assert b"Confidential" not in watched.stored_bytes()
    assert watched.figures["waiting"] == 0
