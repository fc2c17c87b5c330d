"""`base: claims`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant import Case, Claims, GEval, evaluate, score
from support.project import JUDGE, rows

SOURCE = "The  warranty lasts two years. It covers “parts”, but not labour."
SUPPORTED = Claims(name="Supported", criteria="The claim is supported by the context.", source="retrieval_context")


def items(seen):
    return re.findall(r"<item_\d+(?: \w+)?>\n(.*?)\n</item", seen.user, re.S)


def verdicts(seen):
    """A claim says what the judge is to quote for it in braces."""

    def entry(number, claim):
        verdict = "no_claim" if claim.startswith("Hello") else "fails" if "BAD" in claim else "holds"
        return {"item": number, "passage": "".join(re.findall("{(.*)}", claim)), "verdict": verdict, "why": "So."}

    return {"items": [entry(*each) for each in enumerate(items(seen), 1)][::-1]}


def judged(output, metric=SUPPORTED, judge=JUDGE, **fields):
    return score(metric, {"input": "Q", "actual_output": output, "retrieval_context": [SOURCE], **fields}, judge=judge)


@pytest.fixture(autouse=True)
def judge(project, provider):
    provider.script = verdicts


@pytest.mark.parametrize("model", [JUDGE, "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"])
def test_one_request_judges_every_sentence_and_one_failure_fails_the_row(provider, model):
    result = judged("Hello there! It is long {warranty lasts two years}. BAD, it covers labour.", judge=model)
    assert (result.status, result.score, len(provider.seen)) == ("fail", 0.5, 1)
    assert [(each.text[:5], each.met) for each in result.criteria] == [("It is", True), ("BAD, ", False)]
    assert "BAD, it covers labour." in result.reason


@pytest.mark.parametrize(
    ("passage", "holds"),
    [
        ("the warranty lasts", True),
        ('… covers "parts", but', True),
        ("It covers … labour", False),
        ("lasts < two years", False),
        ("lasts five years", False),
        ("arrant", False),
        ("", False),
        (",", False),
    ],
)
def test_a_passage_counts_only_if_it_is_in_the_source(passage, holds):
    assert judged(f"It is so {{{passage}}}", SUPPORTED.model_copy(update={"split": "items"})).passed == holds


def test_nothing_to_judge_is_never_a_pass(provider):
    assert [judged(output).status for output in ("Hello!", "")] == ["skipped"] * 2
    assert judged("It is so.", retrieval_context=[]).error == "missing_value"
    provider.script = lambda seen: {"items": verdicts(seen)["items"][1:]}
    assert judged("It is so {two years}. BAD.").error == "unreadable_reply"


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Ng, e.g., paid $3.50 on Jan. 5. ", "J. K. Rowling wrote No. 7 in the U.S. ", "\nIt sold."],
        ["Do this:\n", "1. Open v2.1.\n", "- Close it\n", "- Wait"],
        ["Run it.\n", "```py\nx = a.b. C\n\nprint(x)\n```\n", "Done."],
        ["保修期为两年。", "价格是3.5元！", "对吗？"],
        ["It works and is not\nsafe for children. ", "他说：“可以。”然后走了。"],
        ["Take vitamin C. ", "It helps."],
    ],
)
def test_sentences_are_split_where_a_reader_would(provider, sentences):
    judged("".join(sentences))
    assert items(provider.seen[0]) == [each.strip() for each in sentences]


def test_splitting_loses_no_word():
    @given(st.lists(st.sampled_from(["Dr.", "a", "B.", "3.5", "\n", " ", "```", "。", "?", "No.", "好"])).map("".join))
    def check(text):
        found = Claims(criteria="It is true.").pieces(Case(actual_output=text))
        assert re.findall(r"\w", "".join(found)) == re.findall(r"\w", text)

    check()


def test_lists_turns_and_atomic_claims(provider):
    passages = Claims(criteria="The passage helps.", of="retrieval_context", split="items", threshold=0.5)
    assert judged("A", passages, retrieval_context=["One. Two.", "BAD"]).passed
    turns = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "BAD. Go."},
        {"role": "user", "content": "?"},
    ]
    by_turn = judged("Sorry.", Claims(criteria="The turn is kind.", split="turns"), input=turns)
    assert [(each.text, each.met) for each in by_turn.criteria] == [("BAD. Go.", False), ("Sorry.", True)]
    provider.script = lambda seen: {"claims": ["One.", "Two.", "BAD."]} if seen.keys == ["claims"] else verdicts(seen)
    assert judged("One, two and three.", Claims(criteria="It is so.", split="atomic")).score == pytest.approx(2 / 3)


def test_turns_and_items_in_other_forms():
    turns = Claims(criteria="The turn is kind.", split="turns")
    assert judged("Sorry.", turns, input=[{"role": "model", "parts": [{"text": "BAD"}]}]).score == 0.5
    assert judged("Sorry.", turns, input="User: Hi\nAssistant: BAD").status == "error"
    for listed in ("One.\n\nBAD", '["One.", "BAD"]'):
        assert judged(listed, Claims(criteria="It helps.", split="items")).score == 0.5


def test_a_passage_inside_a_structure_counts_and_a_panel_goes_by_its_majority(provider):
    result = judged("Hello! Low {Doses are low}.", retrieval_context=[{"text": "Café.\nDoses are low."}])
    assert (result.passed, result.borderline, result.reason) == (True, False, "1 of 1 claims hold. No claim: 'Hello!'.")
    provider.script = lambda seen: {"items": [{"item": 1, "verdict": "fails"}]} if seen.model == "c" else verdicts(seen)
    assert judged("It is {two years}.", judge={"panel": ["vllm/a", "vllm/b", "vllm/c"]}).score == 1


def test_500_claims_work_and_past_the_limit_is_a_named_error(provider):
    assert judged("It is {two years}. " * 499 + "BAD.").score == 0.998
    asked = len(provider.seen)
    assert (judged("It is. " * 1001).error, len(provider.seen)) == ("too_many_claims", asked)


def test_a_report_marks_the_failed_claim_and_its_summary_lists_none(project):
    run = evaluate(SUPPORTED, rows("It is {two years}. BAD <b>one</b>.", retrieval_context=SOURCE))
    run.save("report.html")
    assert 'It is {two years}. <mark class="failed">BAD &lt;b&gt;one&lt;/b&gt;.</mark>' in project.read("report.html")
    assert run.metrics["Supported"].criteria == {}


def test_g_evals_steps_each_get_a_finding_before_the_score(provider):
    provider.script, steps = None, ["Find the question.", "See if it is answered."]
    worked, direct = (judged("[[4:0.6,5:0.4]]", GEval(evaluation_steps=steps, findings=each)) for each in (True, False))
    assert [seen.keys for seen in provider.seen] == [
        ["finding_1", "finding_2", "score", "explanation"],
        ["score", "explanation"],
    ]
    assert (worked.score, direct.score) == (0.85, 0.85)
    assert worked.reason.startswith("1. Because of finding_1. 2. Because of finding_2.")
    assert judged("[[4]]", GEval(evaluation_steps=steps, method="sample")).reason.startswith("1. Because")
    assert worked.contract != direct.contract
