import pytest

from calibrant import CalibrantError, Checks, CustomEval, Metric, score
from support.project import JUDGE, rows

pytestmark = pytest.mark.usefixtures("folder")

AGE = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}
CITED = {"kind": "sentence_fraction", "pattern": r"\[\d+\]"}


def checked(output, *checks, **fields):
    return score(Checks(checks=checks), input="Hello", actual_output=output, **fields)


@pytest.mark.parametrize(
    ("check", "holds", "fails"),
    [
        ({"kind": "Non-Empty"}, "0", " \n"),
        ({"kind": "regex", "pattern": r"#\d+$"}, "Order #12\n", "Order 12"),
        ({"kind": "regex", "pattern": r"\bкот\b"}, "мой кот спит", "котлета"),
        ({"kind": "regex", "pattern": "(?i)sorry", "must_match": False}, "Fine \ud83d", "SORRY"),
        ({"kind": "contains", "values": ["refund", "order"], "mode": "all"}, "Order refund", "A refund"),
        ({"kind": "contains", "values": ["cat"]}, "The CAT's here", "category"),
        ({"kind": "contains", "values": ["cat"], "whole_words": False}, "category", "dog"),
        ({"kind": "contains", "values": ["US"], "ignore_case": False}, "the US", "tell us"),
        ({"kind": "contains", "values": ["café"]}, "un cafe\u0301 noir", "deux cafés"),
        ({"kind": "contains", "values": ["東京"]}, "首都は東京です", "首都は京都です"),
        ({"kind": "contains", "values": ["कम"]}, "यह कम है", "यह कमी है"),
        ({"kind": "contains", "values": ["C++"]}, "I use C++.", "I use C."),
        ({"kind": "contains", "values": [5]}, "It costs 5.", "It costs 5.50 or 15"),
        ({"kind": "contains", "values": ["new york"], "mode": "none"}, "York", "New\nYork"),
        ({"kind": "equals", "value": "Yes"}, " Yes\n", "yes"),
        ({"kind": "starts_with", "value": "dear", "ignore_case": True}, "Dear you", "My dear"),
        ({"kind": "ends_with", "value": "?"}, "Why?", "Why? No."),
        ({"kind": "length", "min": 2, "max": 3}, "abc", "abcd"),
        ({"kind": "length", "max": 3, "unit": "words"}, "one two — three", "你好世界"),
        ({"kind": "valid_json"}, '{"a": [1]}', '{"a": NaN}'),
        ({"kind": "valid_json"}, {"already": "parsed"}, "[" * 100_000),
        ({"kind": "json_schema", "schema": AGE}, '{"age": 3}', '{"age": "3"}'),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_check_holds_or_fails_the_row(provider, check, holds, fails):
    assert (checked(holds, check).status, checked(holds, check).score) == ("pass", 1)
    assert (checked(fails, check).status, checked(fails, check).score) == ("fail", 0)
    assert provider.seen == []


def test_a_placeholder_for_a_list_stands_for_each_item():
    check = {"kind": "contains", "values": "{{references}}"}
    assert checked("It is Canberra.", check, references=["Sydney", "canberra"]).passed
    assert not checked("It is Perth.", check, references=["Sydney", "", "canberra"]).passed


def test_citations_must_be_found_whole_in_the_source():
    check, context = {"kind": "citations", "pattern": r"\[(doc-\d+)\]"}, ["doc-12: text", "doc-3: more"]
    assert checked("So [doc-3] and [doc-12].", check, retrieval_context=context).passed
    assert checked("So [doc-1].", check, retrieval_context=context).reason == "'doc-1' not found in retrieval_context."


@pytest.mark.parametrize(
    ("output", "share"),
    [
        ("One [1]. Two. Three [2]. Four.", 0.5),
        ("Dr. Lee gave 2.5 mg, e.g. daily [1]. It helped. [2] That is all.", 2 / 3),
        ("1. First [1]\n2. Second\n3. Third\n4. Fourth", 0.25),
        ("一句[1]。二句。", 0.5),
        ("Take vitamin D. It helps [1].", 0.5),
        ("", 0),
    ],
)
def test_a_measuring_check_gives_its_value_as_the_score(output, share):
    result = checked(output, CITED)
    assert (result.score, result.passed) == (pytest.approx(share), share >= 0.5)


def test_without_a_judge_a_row_needs_a_pass_check_only_if_all_checks_are_such():
    passing = {"kind": "equals", "value": "yes", "decides": "pass"}
    assert [checked(output, passing).status for output in ("yes", "no")] == ["pass", "fail"]
    assert checked("no", passing, {"kind": "non_empty"}).status == "pass"


def test_a_guard_that_lacks_its_value_is_an_error_and_a_shortcut_is_skipped():
    check = {"kind": "equals", "value": "{{expected_output}}"}
    assert checked("x", check).status == "error"
    assert checked("x", check | {"decides": "pass"}).status == "skipped"


def test_a_pattern_that_would_never_finish_is_a_row_error():
    assert checked("a" * 60 + "!", {"kind": "regex", "pattern": "(a|aa)+$"}).error == "check_failed"


def test_checks_decide_in_order_and_the_summary_counts_the_calls_saved(project, provider):
    checks = [{"kind": "non_empty"}, {"kind": "equals", "value": "OK", "decides": "pass"}, CITED]
    project.write("metrics/m.yaml", {"base": "custom_eval", "evaluation_criteria": ["Polite."], "checks": checks})
    project.write("rows.jsonl", rows("", "OK", "A [1]. Bb. Cc.", "Fine [1]."))
    summary = project.run("run", "m", "--data", "rows.jsonl", "--json", "--out", "out.jsonl").metric
    assert [(line["decided_by"], line["score"]) for line in project.lines("out.jsonl")] == [
        ("check:non_empty", 0),
        ("check:equals", 1),
        ("check:sentence_fraction", 0),
        ("judge", 1),
    ]
    assert (summary["judge_calls"], summary["calls_saved"], len(provider.seen)) == (1, 3, 1)


def test_a_python_check_comes_from_the_workspace_and_its_source_is_in_the_contract(project):
    code = "LIMIT = {}\ndef short(row):\n    return len(row['actual_output']) < LIMIT, 'Counted.'\n"
    path = project.write("metrics/m.yaml", {"base": "checks", "checks": [{"kind": "python", "function": "mine.short"}]})
    results = []
    for limit in (9, 3):
        project.write("checks/mine.py", code.format(limit))
        results.append(score(Metric.load(path), input="Hi", actual_output="Hello"))
    assert [(each.status, each.reason) for each in results] == [("pass", "Counted."), ("fail", "Counted.")]
    assert results[0].contract != results[1].contract


@pytest.mark.parametrize("function", ["mine.system", "../mine.short", "mine.shrot"])
def test_only_a_function_that_a_file_in_checks_defines_can_be_named(project, function):
    project.write("checks/mine.py", "from os import system\ndef short(row): return True\n")
    path = project.write("metrics/m.yaml", {"base": "checks", "checks": [{"kind": "python", "function": function}]})
    with pytest.raises(CalibrantError, match=r"no function.*mine\.short"):
        Metric.load(path)


def divides(row):
    return None if row["actual_output"] == "none" else 1 / int(row["actual_output"])


@pytest.mark.parametrize(("output", "status"), [("1", "pass"), ("4", "fail"), ("0", "error"), ("none", "error")])
def test_a_python_check_that_breaks_is_an_error_not_a_score(output, status):
    metric = CustomEval(evaluation_criteria=["Polite."], checks=[{"kind": "python", "function": divides}])
    assert score(metric, input="Hi", actual_output=output, judge=JUDGE).status == status


def test_a_schema_cannot_fetch_a_remote_reference(provider):
    with pytest.raises(ValueError, match="not a usable JSON Schema"):
        Checks(checks=[{"kind": "json_schema", "schema": {"$ref": f"{provider.url}/schema.json"}}])


@pytest.mark.parametrize("decides", ["fail", "pass"])
def test_a_measuring_check_with_a_bar_of_its_own_is_not_held_to_the_threshold_too(decides):
    result = checked("One [1]. Two. Three. Four.", CITED | {"at_least": 0.2, "decides": decides})
    assert (result.status, result.score) == ("pass", 0.25)


def test_values_are_compared_as_they_were_written():
    equals = {"kind": "equals", "value": "{{expected_output}}"}
    assert [
        checked(output, equals, expected_output=value).passed for output, value in (("3.0", 3.0), ("2⁵", "25"))
    ] == [True, False]
    within = {"kind": "contains", "field": "expected_output", "values": "{{actual_output}}"}
    assert not checked("", within, expected_output="Paris").passed


def test_a_closures_values_are_in_the_contract():
    def shorter_than(limit):
        def check(row):
            return len(row["actual_output"]) < limit

        return {"kind": "python", "function": check}

    assert checked("Hello", shorter_than(1)).contract != checked("Hello", shorter_than(9)).contract
