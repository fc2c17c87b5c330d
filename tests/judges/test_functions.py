"""A Python function as the judge."""

import asyncio
import json
import threading
from functools import partial
from types import SimpleNamespace

import pytest

from calibrant import CalibrantError, CustomEval, evaluate, score
from support.project import rows

POLITE = CustomEval(name="Polite", evaluation_criteria=["It is polite."])


def verdict(word):
    return {"explanation_1": "So it is.", "verdict_1": word}


def plain(text):
    return json.dumps(verdict("none" if "BAD" in text else "fully"))


async def chat(messages, schema):
    await asyncio.sleep(0)
    assert "verdict_1" in schema["properties"]
    return json.loads(plain(messages[1]["content"]))


@pytest.mark.parametrize("function", [plain, chat, lambda system, prompt: plain(prompt) if "polite" in system else ""])
def test_any_function_judges(project, function):
    assert [each.score for each in evaluate(POLITE, rows("Thanks", "BAD"), judge=function).results] == [1, 0]
    assert (
        score(CustomEval(evaluation_criteria=["It is polite."], judge=function), input="a", actual_output="BAD").score
        == 0
    )
    assert evaluate(POLITE, rows("Thanks", "BAD"), judge={"panel": [function, plain]}).metrics["Polite"].mean == 0.5


def test_replies_are_journalled(project):
    prompts, calls = [], 0

    def counting(prompt):
        nonlocal calls
        calls += 1
        prompts.append(prompt)
        return plain(prompt)

    first, second = (evaluate(POLITE, rows("a", "b"), judge=counting) for _ in range(2))
    assert (calls, first.results) == (2, second.results)


class Client:
    def __init__(self, says):
        self.says = says

    def __call__(self, prompt):
        return verdict(self.says)


@pytest.mark.parametrize(
    "judge_that_says",
    [
        lambda word: lambda prompt: verdict(word),
        lambda word: partial(lambda prompt, word: verdict(word), word=word),
        lambda word: (lambda llm: lambda prompt: verdict(llm.model_name))(SimpleNamespace(model_name=word)),
        lambda word: (lambda config: lambda prompt: verdict(config["x"]))({"x": word}),
        lambda word: type("Judge", (), {"model": word, "__call__": lambda self, prompt: verdict(self.model)})(),
        lambda word: (lambda models: lambda prompt: verdict(models[0]))([word]),
        lambda word: (lambda llm: lambda prompt: verdict(llm._model))(SimpleNamespace(_model=word)),
        Client,
        lambda word: Client(word).__call__,
    ],
)
def test_a_function_with_other_settings_is_another_judge(project, judge_that_says):
    results = [score(POLITE, input="a", actual_output="b", judge=judge_that_says(word)) for word in ("fully", "none")]
    assert [each.score for each in results] == [1, 0]
    assert results[0].contract != results[1].contract


def test_plain_functions_run_side_by_side_under_the_limit(folder):
    together = threading.Barrier(12, timeout=30)

    def waits(prompt):
        together.wait()
        return plain(prompt)

    assert evaluate(POLITE, rows(*map(str, range(24))), judge=waits, concurrency=12).passed


def test_what_a_function_raises_or_returns_is_never_a_score(folder):
    class RefusedError(Exception):
        status_code = 429

    failures = [RefusedError()]

    def flaky(prompt):
        if failures:
            raise failures.pop()
        return plain(prompt)

    judges = (flaky, lambda prompt: 1 / 0, lambda prompt: None, lambda prompt: object(), lambda prompt: 1.0)
    errors = [score(POLITE, input="a", actual_output="b", judge=each).error for each in judges]
    assert errors == [None, "judge_failed", *["unreadable_reply"] * 3]
    with pytest.raises(CalibrantError, match="Its parameters may be prompt"):
        score(POLITE, input="a", actual_output="b", judge=lambda question, answer: "")
