"""Servers that speak OpenAI's protocol in their own way, and the settings that a judge takes."""

import base64
import json

import pytest

from calibrant import CalibrantError, CustomEval, GEval, evaluate, score
from support.project import rows
from support.provider import Fails, Raw, Says, by_the_mark

POLITE = CustomEval(name="Polite", evaluation_criteria=["It is polite."])
RATED = GEval(name="Rated", criteria="It is polite.")
ANSWER = json.dumps({"explanation_1": "It thanks.", "verdict_1": "fully"})
DRAFT = json.dumps({"explanation_1": "At first sight.", "verdict_1": "none"})
PIXELS = base64.b64encode(bytes(range(256)) * 400).decode()
PICTURE = [
    {"type": "text", "text": "What is this?"},
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}},
]
pytestmark = pytest.mark.usefixtures("folder")


def completion(content=ANSWER, finish="stop", usage=(), top=(), choice=(), **message):
    choices = [
        {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish, **dict(choice)}
    ]
    counts = {"prompt_tokens": 100, "completion_tokens": 20, **dict(usage)}
    return Raw(json.dumps({"model": "m", "choices": choices, "usage": counts, **dict(top)}))


def judged(judge="vllm/m", metric=POLITE, **fields):
    return evaluate(metric, [{"input": "Hi", "actual_output": "Thanks!", **fields}], judge=judge).results[0]


@pytest.mark.parametrize(
    "reply",
    [
        *(completion(finish=word) for word in ("eos", "eos_token", "end_turn", "STOP", None)),
        completion(
            [{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": ANSWER}]
        ),
        completion(f"Perhaps {DRAFT}? No.</think>\n{ANSWER}"),
        completion(f"<thinking>{DRAFT}</thinking>{ANSWER}"),
        completion(f"The set {{a, b}} is no matter here.\n```json\n{ANSWER}\n```\nDone {{ok}}."),
        completion(None, reasoning_content=ANSWER),
        completion("", reasoning=f"It thanks, so:\n{ANSWER}"),
        completion(reasoning_content=DRAFT),
        completion(top={"error": None}),
    ],
)
def test_a_whole_answer_is_used_in_any_dialect(provider, reply):
    provider.script = lambda _: reply
    assert (judged().score, len(provider.seen)) == (1, 1)


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"{DRAFT} or rather {ANSWER}"),
        completion(f"<think>{ANSWER}"),
        completion('{"explanation_1": "It says ' + ANSWER),
        completion(None, reasoning=f"{ANSWER} But wait,"),
        completion(None, "length", reasoning=ANSWER),
        completion(finish="abort"),
    ],
)
def test_a_draft_is_never_an_answer(provider, reply):
    provider.script = lambda _: reply
    assert judged().error == "unreadable_reply"


@pytest.mark.parametrize(
    "failure",
    [
        Raw('{"error": {"code": 429, "message": "Slow down."}}'),
        Raw('{"error": {"type": "rate_limit_error", "message": "Slow down."}}'),
        completion(DRAFT, "error", choice={"error": {"code": 502, "message": "The host went away."}}),
        Fails(402, {"message": "Credit is held for other requests."}, {"Retry-After": "0"}),
    ],
)
@pytest.mark.parametrize("judge", ["vllm/m", "openrouter/a/m"])
def test_a_passing_failure_is_tried_again(provider, failure, judge):
    provider.replies(failure, failure)
    assert (judged(judge).score, len(provider.seen)) == (1, 3)


@pytest.mark.parametrize("status", [400, 500])
def test_a_model_without_a_system_role_gets_the_rubric_from_the_user(provider, status):
    provider.script = lambda seen: (
        len(seen.body["messages"]) > 1 and Fails(status, {"message": "System role not supported"})
    )
    assert evaluate(POLITE, rows("a", "b"), judge="vllm/gemma").passed
    assert len(provider.seen) == 3
    assert "It is polite." in provider.seen[-1].user


def test_later_rows_get_room_to_think_under_the_same_contract(provider):
    def thinks(seen):
        needed = 20 if seen.output == "short" else 3000
        if seen.body["max_tokens"] < needed:
            return completion("", "length", reasoning="Hmm")
        return completion(usage={"completion_tokens_details": {"reasoning_tokens": needed}})

    provider.script = thinks
    short_first, long_first = (
        evaluate(POLITE, rows(*outputs), judge="ollama/qwen", concurrency=1)
        for outputs in (("short", "long", "longer"), ("long", "short"))
    )
    assert short_first.passed
    assert long_first.passed
    assert len(provider.seen) == 3 + 3
    assert short_first.results[0].contract == long_first.results[0].contract


def test_the_cap_fits_a_small_context(provider):
    def vllm(seen):
        cap, prompt = seen.body.get("max_completion_tokens", 0), len(seen.user) // 4
        asked = f"you requested {cap + prompt} tokens ({prompt} in the messages, {cap} in the completion)"
        if cap + prompt > 8192:
            return Fails(400, {"message": f"This model's maximum context length is 8192 tokens. However, {asked}."})
        return completion(reasoning="Hmm.")

    provider.script = vllm
    run = evaluate(POLITE, rows("a", "b", "c", "long " * 9000), judge="vllm/qwen", concurrency=1)
    assert [each.error for each in run.results] == [None, None, None, "prompt_too_long"]
    assert len(provider.seen) == 5


def test_openrouter_names_its_host_and_its_price(provider):
    provider.script = lambda _: completion(usage={"cost": 0.0123}, top={"provider": "Groq"})
    summary = evaluate(POLITE, rows("a"), judge={"model": "openrouter/a/m", "host": "groq"}).metrics["Polite"]
    assert (summary.served_models, summary.spending.cost) == (["m via Groq"], 0.0123)
    assert provider.seen[0].body["provider"] == {"only": ["groq"], "require_parameters": True}


def test_openrouter_without_a_host_for_probabilities_is_sampled(provider):
    none = Fails(404, {"message": "No endpoints found that can handle the requested parameters."})
    provider.script = lambda seen: "logprobs" in seen.body and none
    assert judged("openrouter/a/m", RATED).score == 1
    assert "response_format" in provider.seen[-1].body


@pytest.mark.parametrize(
    ("error", "most"),
    [
        ({"message": "a/m is not a valid model ID"}, 1),
        ({"message": "Contact us.", "code": "organization_on_hold"}, 1),
        ({"message": "User location is not supported for the API use."}, 1),
        ({"message": "Words that nobody has listed."}, 5),
    ],
)
def test_a_refusal_that_is_not_about_the_row_stops_the_run(folder, provider, error, most):
    provider.script = lambda _: Fails(400, error)
    folder.write("rows.jsonl", rows(*map(str, range(60))))
    ran = folder.run("run", "toxicity", "--data", "rows.jsonl", "--judge", "openrouter/a/m")
    assert (ran.status, len(provider.seen)) == (3, most)
    assert error["message"] in " ".join((ran.out + ran.err).split())


def test_an_azure_deployment_is_treated_as_the_model_that_it_serves(provider, monkeypatch):
    monkeypatch.setenv(
        "AZURE_OPENAI_ENDPOINT", f"{provider.url}/openai/deployments/judge/chat/completions?api-version=1"
    )
    provider.served = "gpt-6-luna"
    refusal = Fails(400, {"message": "Not supported with this model.", "param": "temperature"})
    provider.script = lambda seen: (
        "temperature" in seen.body and seen.body.get("reasoning_effort") != "none" and refusal
    )
    deployed = evaluate(RATED, rows("a", "b", "c"), judge="azure/judge").metrics["Rated"]
    assert [seen.path for seen in provider.seen] == ["/openai/v1/chat/completions"] * 4
    assert deployed.spending.cost > 0


def test_a_404_shows_the_address(provider):
    provider.script = lambda _: Fails(404)
    with pytest.raises(CalibrantError, match=f"{provider.url}/openai/v1/chat/completions"):
        score(POLITE, input="a", actual_output="b", judge="azure/judge")


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("openai/gpt-6-luna", lambda body: (body["reasoning_effort"], body["max_completion_tokens"])),
        ("anthropic/claude-haiku-5-5", lambda body: (body["output_config"]["effort"], body["max_tokens"])),
        (
            "gemini/gemini-3.8-flash",
            lambda body: (
                "".join(body["generationConfig"]["thinkingConfig"].values()).lower(),
                body["generationConfig"]["maxOutputTokens"],
            ),
        ),
    ],
)
def test_a_gateways_headers_the_effort_and_the_cap_are_sent(project, provider, monkeypatch, model, sent):
    monkeypatch.setenv("CALIBRANT_SECRET_GATE", "gate-0123456789")
    settings = {"headers": {"X-Gate": "Key ${CALIBRANT_SECRET_GATE}"}, "reasoning_effort": "High", "max_tokens": 900}
    provider.script = lambda seen: Says(ANSWER.replace("It thanks.", seen.headers["x-gate"]))
    result = judged({"model": model, **settings})
    [seen] = provider.seen
    assert (seen.headers["x-gate"], sent(seen.body)) == ("Key gate-0123456789", ("high", 900))
    assert result.contract != judged({"model": model, "headers": settings["headers"]}).contract
    assert not any(b"gate-0123456789" in path.read_bytes() for path in project.root.glob(".calibrant/*"))


def test_settings_that_cannot_hold_are_refused(provider):
    for settings, words in (
        ({"headers": {"Authorization": "Bearer abcd1234efgh"}}, "holds a key"),
        ({"headers": {"X-Gate": "${CALIBRANT_SECRET_UNSET}"}}, "CALIBRANT_SECRET_UNSET"),
        ({"headers": {"X-Gate": "${OPENAI_API_KEY}"}}, "Only variables"),
        ({"host": "groq"}, "OpenRouter"),
        ({"reasoning_effort": "none"}, "remove the judge's `reasoning_effort`"),
    ):
        with pytest.raises(CalibrantError, match=words):
            score(POLITE, input="a", actual_output="b", judge={"model": "openai/always-reasons", **settings})


@pytest.mark.parametrize("judge", ["openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"])
def test_an_image_is_sent_as_an_image(folder, provider, judge):
    folder.write("rows.jsonl", [{"input": [{"role": "user", "content": PICTURE}], "actual_output": "A cat."}])
    command = ("run", "answer-relevancy", "--data", "rows.jsonl", "--judge", judge)
    assert folder.run(*command, "--max-cost", 0.1).status == 0
    seen = provider.seen[0]
    assert seen.raw.decode().replace("-", "+").replace("_", "/").count(PIXELS) == 1
    assert "What is this?" in seen.user
    assert len(seen.user) < 500
    assert PIXELS[:100] not in folder.run("show", "--all").out


def test_a_judge_without_eyes_gives_a_named_error(folder, provider):
    provider.script = lambda seen: (
        Fails(500, {"message": "image input is not supported"}) if PIXELS in str(seen.body) else by_the_mark(seen)
    )
    for judge in ("vllm/m", "local", lambda prompt: ANSWER):
        assert judged(judge, input=PICTURE).error == "media_unsupported"
    folder.write("rows.jsonl", [{"input": PICTURE, "actual_output": "A cat."}])
    assert folder.run("run", "answer-relevancy", "--data", "rows.jsonl", "--judge", "local", "--dry-run").status == 0
