from calibrant import GEval, score


def test_a_cheap_grade_that_is_escalated_gets_no_explanation(project, provider):
    metric = GEval(criteria="Warm.", method="sample", n_samples=1, threshold=0.8)
    judge = {"cheap": "openai/small", "strong": "openai/large", "low": 0.4, "high": 0.6}
    results = [score(metric, input="Q", actual_output=f"[[{point}]]", judge=judge) for point in (3, 1)]
    assert [(each.decided_by, bool(each.reason)) for each in results] == [("judge:strong", True), ("judge:cheap", True)]
    assert [seen.body["model"] for seen in provider.seen if "Already decided" in seen.user] == ["large", "small"]
