"""The `tool_calls` check, trajectories, and the stock scores."""

import random

import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from calibrant import Checks, GEval, evaluate, score

pytestmark = pytest.mark.usefixtures("project")
FIND, BOOK = {"name": "find", "arguments": {"id": 1}}, {"name": "book", "arguments": {"seats": 2}}


def checked(made, wanted=None, **rules):
    row = {"input": "Q", "actual_output": "A", "tools_called": made, "wanted": wanted}
    return score(Checks(checks=[{"kind": "tool_calls", **rules}]), row)


@pytest.mark.parametrize(
    ("made", "wanted", "passing"),
    [
        ([FIND, BOOK], ["find", "book"], {"superset", "subset", "exact", "in_order"}),
        ([BOOK, FIND], "find, book", {"superset", "subset"}),
        ([FIND, FIND, BOOK], [FIND, BOOK], {"superset", "in_order"}),
        ([FIND], ["find", "find"], {"subset"}),
        ([FIND], [], {"superset", "in_order"}),
        ([], [], {"superset", "subset", "exact", "in_order"}),
        ([FIND], [{"name": "find", "kwargs": {"id": True}}], set()),
        ([{"function": {"name": "find", "arguments": '{"id": 1.0}'}}, "find"], ["find", FIND], {"superset", "subset"}),
    ],
)
def test_calls_are_matched_as_often_as_expected(made, wanted, passing):
    modes = ("superset", "subset", "exact", "in_order")
    assert {
        mode for mode in modes if checked(made, wanted, expected="{{wanted}}", match=mode, arguments=True)
    } == passing


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"forbidden": "book"}, "Step 1 calls book, which is forbidden."),
        ({"requires": {"book": "find"}}, "Step 1 calls book before find."),
        ({"schemas": {"book": {"required": ["name"]}}}, "the arguments of book break its schema"),
        ({"max_steps": 1}, "at most 1 are allowed"),
    ],
)
def test_each_rule_names_what_broke_it(rules, reason):
    assert reason in checked([BOOK, FIND], **rules).reason
    assert checked([FIND], **rules).passed


def test_calls_that_are_unknown_or_unreadable_are_errors():
    assert [checked(made, forbidden="book").status for made in (None, [{"tool": "book"}], '[{"name": "bo')] == [
        "error"
    ] * 3
    with pytest.raises(ValueError, match="needs `expected`"):
        checked([])


def test_broken_calls_slip_past_no_rule():
    assert (
        checked([{"name": "book", "arguments": '{"name": "A'}], schemas={"book": {"required": ["name"]}}).status
        == "fail"
    )
    assert not any(checked(made, forbidden="book") for made in ("find\nbook", "book(id=3)", ["find, book"], [" book"]))
    assert checked([BOOK], expected=[{"name": "book", "params": {"seats": 9}}], arguments=True).status == "error"


def test_the_judge_reads_a_trajectory_as_steps(provider):
    turns = [{"role": "user", "content": "Book."}, {"role": "assistant", "content": "", "tool_calls": [FIND]}]
    score("answer-relevancy", input=turns, actual_output="Done.")
    assert 'assistant: [calls find({"id": 1})]' in provider.seen[0].user
    score(GEval(criteria="It is careful."), input="Q", actual_output="A", tools_called=[FIND, BOOK])
    assert '1. find({"id": 1})\n2. book({"seats": 2})' in provider.seen[-1].user


def test_stock_scores_equal_their_libraries():
    draws, words = (
        random.Random(1),
        ["The", "cat", "sat", "on", "a", "mat", ",", "dog", "ran", "3.5", "café", "home", "."],
    )
    texts = [[" ".join(draws.choices(words, k=draws.randint(1, 20))) for _ in "ab"] for _ in range(100)]
    data = [{"actual_output": output, "expected_output": reference} for output, reference in texts]
    libraries = {
        "rouge": lambda output, reference: RougeScorer(["rougeL"]).score(reference, output)["rougeL"].fmeasure,
        "bleu": lambda output, reference: sacrebleu.sentence_bleu(output, [reference]).score / 100,
        "chrf": lambda output, reference: sacrebleu.sentence_chrf(output, [reference]).score / 100,
    }
    for kind, library in libraries.items():
        scores = [each.score for each in evaluate(Checks(checks=[{"kind": kind}]), data).results]
        assert scores == pytest.approx([library(*pair) for pair in texts], abs=1e-9)


@pytest.mark.parametrize("kind", ["rouge", "bleu", "chrf"])
@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("tôi bán cá ở chợ này", "tôi bán cá ở chợ nay"),
        ("кот сидит на ковре у окна", "кот сидит на ковре у двери"),
        ("猫坐在窗边的垫子上", "猫坐在窗边的椅子上"),
    ],
)
def test_stock_scores_read_any_script(kind, text, near):
    scores = [
        score(Checks(checks=[{"kind": kind}]), actual_output=each, expected_output=["x", text]).score
        for each in (text, near)
    ]
    assert scores[0] == 1
    assert 0.4 < scores[1] < 1
