"""Each provider through its real SDK."""

import socket

import pytest

from calibrant import CustomEval, GEval, score
from support.project import JUDGE, rows
from support.provider import KEY, Fails, Raw, Says, refused

CLAUDE, GEMINI = "anthropic/claude-opus-5-6", "gemini/gemini-3.8-flash"
FAMILIES = [JUDGE, CLAUDE, GEMINI]
POLITE = CustomEval(evaluation_criteria=["Polite."])


@pytest.fixture
def run(project):
    project.write(
        "metrics/tone.yaml", {"base": "g_eval", "criteria": "The reply is warm.", "lint_ignore": "unanchored"}
    )
    project.write("metrics/rules.yaml", {"base": "custom_eval", "evaluation_criteria": ["Polite."]})
    project.write("rows.jsonl", rows("Hi", "BAD", "Hello"))

    def run(judge, *more, metric="rules"):
        return project.run("run", metric, "--data", "rows.jsonl", "--judge", judge, "--json", "--out", "o.jsonl", *more)

    return run


@pytest.mark.parametrize(
    ("judge", "path"),
    [
        (JUDGE, "/v1/chat/completions"),
        ("openai/gpt-6.3-astra", "/v1/chat/completions"),
        ("openai/gpt-5.4-mini", "/v1/chat/completions"),
        ("azure/my-deployment", "/openai/v1/chat/completions"),
        ("ollama/qwen3:8b", "/v1/chat/completions"),
        ("vllm/Qwen/Qwen3-8B", "/v1/chat/completions"),
        ("openrouter/openai/gpt-5.4", "/v1/chat/completions"),
        (CLAUDE, "/v1/messages"),
        (GEMINI, "/v1/models/gemini-3.8-flash:generateContent"),
        ("gemini/gemini-flash-latest", "/v1beta/models/gemini-flash-latest:generateContent"),
    ],
)
@pytest.mark.parametrize("metric", ["tone", "rules"])
def test_the_defaults_work_with_no_refused_request(run, provider, judge, path, metric):
    summary = run(judge, metric=metric).metric
    assert (summary["passed"], summary["failed"], summary["errors"]) == (2, 1, 0)
    assert summary["judge_calls"] == len(provider.seen)
    assert {seen.path for seen in provider.seen} == {path}
    assert all(seen.schema for seen in provider.seen)
    assert judge.startswith(("ollama", "vllm")) or KEY in str(provider.seen[0].headers)


def test_ollama_gets_the_output_cap_that_it_reads(run, provider):
    run("ollama/qwen3")
    assert "max_tokens" in provider.seen[0].body


def test_an_unknown_model_is_adapted_to_once_and_remembered(run, provider, project):
    first = run("azure/always-reasons", metric="tone").metric
    assert (first["passed"], len(provider.seen) - provider.answered) == (2, 4)
    assert not {"temperature", "logprobs"} & provider.seen[-1].body.keys()
    assert {line["contract"] for line in project.lines("o.jsonl")} == {first["contract"]}
    provider.reset()
    again = run("azure/always-reasons", metric="tone").metric
    assert (again["contract"], provider.seen) == (first["contract"], [])
    assert "temperature" not in project.run("show", "--json").json["results"][0]["calls"][0]["request"]


@pytest.mark.parametrize(
    ("refusal", "when", "sent"),
    [
        (
            refused("top_logprobs", "must be less than or equal to 3.", None),
            lambda b: b["top_logprobs"] > 3,
            {"top_logprobs": 3},
        ),
        (
            Fails(400, {"message": "Unsupported: max_completion_tokens"}),
            lambda b: "max_completion_tokens" in b,
            {"max_tokens": 450},
        ),
        (
            refused("response_format", "json_schema is unavailable"),
            lambda b: "json_schema" in b["response_format"],
            {"response_format": {"type": "json_object"}},
        ),
    ],
)
def test_a_refused_parameter_is_replaced(run, provider, refusal, when, sent):
    provider.script = lambda seen: refusal if when(seen.body) else None
    assert run("vllm/model", metric="tone").metric["passed"] == 2
    assert len(provider.seen) == 4
    assert sent.items() <= provider.seen[-1].body.items()


def test_the_sampling_temperature_is_capped_as_the_provider_demands(run, provider):
    too_hot = refused("temperature", "must be less than or equal to 1.5")
    provider.script = lambda seen: too_hot if seen.body["temperature"] > 1.5 else None
    assert run("vllm/model", "--set", "method=sample", metric="tone").metric["passed"] == 2
    assert [seen.body["temperature"] for seen in provider.seen[:2]] == [2, 1.5]


def test_a_server_that_ignores_logprobs_is_sampled_under_another_contract(run, provider):
    with_probabilities = run("vllm/model", metric="tone").metric
    provider.sends_logprobs = False
    sampled = run("vllm/model", "--fresh", metric="tone").metric
    assert (sampled["passed"], sampled["judge_calls"]) == (2, 1 + 3 * 5 + 1)
    assert sampled["contract"] != with_probabilities["contract"]


def test_a_model_that_thinks_past_the_output_cap_is_given_room(run, provider):
    provider.script = lambda seen: Says("<think>Hm", stop="length") if seen.body["max_tokens"] < 5000 else None
    assert run("ollama/thinker").metric["errors"] == 0


@pytest.mark.parametrize(
    ("judge", "complaint", "key"),
    [(CLAUDE, "effort is not supported", "effort"), (GEMINI, "Thinking level", "thinkingC")],
)
def test_a_refused_thinking_setting_is_dropped(run, provider, judge, complaint, key):
    provider.script = lambda seen: Fails(400, {"message": complaint}) if key in str(seen.body) else None
    assert (run(judge).metric["errors"], len(provider.seen)) == (0, 4)


@pytest.mark.parametrize(
    ("judge", "failure", "advice"),
    [
        (JUDGE, Fails(401, {"message": f"Incorrect API key provided: {KEY}"}), "Check the API key"),
        (JUDGE, Fails(429, {"message": "No.", "code": "insufficient_quota"}), "out of quota"),
        (JUDGE, Fails(429, {"message": "No.", "code": "project_spend_limit_exceeded"}), "out of quota"),
        (JUDGE, Fails(404), "model's name"),
        (JUDGE, Fails(429, headers={"retry-after": "3600"}), "wait of 3600 s"),
        ("openrouter/x/y", Raw('{"error": {"code": 402, "message": "No credit"}}'), "out of quota"),
        (CLAUDE, Fails(400, {"message": "Your credit balance is too low"}), "out of quota"),
        (CLAUDE, Fails(429, {"details": {"error_code": "enforced_spend_limit_reached"}}), "out of quota"),
        (GEMINI, Fails(400, {"details": [{"reason": "API_KEY_INVALID"}]}), "Check the API key"),
        (GEMINI, Fails(429, {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}), "out of quota"),
    ],
)
def test_a_bad_key_or_no_quota_stops_the_run_after_one_request(run, provider, project, judge, failure, advice):
    provider.script = lambda seen: failure
    ran = run(judge)
    assert (ran.status, len(provider.seen), ran.metric["errors"]) == (3, 1, 3)
    assert advice in ran.err
    assert KEY not in ran.out + ran.err + project.read("o.jsonl")


@pytest.mark.parametrize(
    ("judge", "reply", "code"),
    [
        (JUDGE, Says("", stop="content_filter"), "blocked"),
        (JUDGE, Says('{"verdict_1": "fully"}', stop="length"), "unreadable_reply"),
        (JUDGE, Fails(400, {"code": "context_length_exceeded"}), "prompt_too_long"),
        (JUDGE, Fails(500, headers={"x-should-retry": "false"}), "request_refused"),
        (JUDGE, Raw("<html>A proxy's page</html>"), "unreadable_reply"),
        ("azure/d", Fails(400, {"code": "content_filter"}), "blocked"),
        (CLAUDE, Says("", stop="refusal"), "blocked"),
        (CLAUDE, Says('{"verdict_1": "fully"}', stop="schema_enforcement_failed"), "unreadable_reply"),
        (CLAUDE, Fails(400, {"message": "prompt is too long"}), "prompt_too_long"),
        (GEMINI, Raw('{"promptFeedback": {"blockReason": "OTHER"}}'), "blocked"),
        (GEMINI, Says('{"verdict_1": "fully"}', stop="SOMETHING_NEW"), "unreadable_reply"),
        (GEMINI, Raw("[]"), "unreadable_reply"),
    ],
)
def test_one_rows_trouble_is_that_rows_error(run, provider, project, judge, reply, code):
    provider.script = lambda seen: reply if seen.output == "Hi" else None
    assert run(judge).status == 3
    outcomes = [(line["status"], line["score"], line["error"]) for line in project.lines("o.jsonl")]
    assert outcomes == [("error", None, code), ("fail", 0, None), ("pass", 1, None)]


def test_a_cut_off_reply_is_asked_for_again(run, provider):
    provider.replies(Says('{"verdict_1": "ful', stop="length"))
    summary = run(JUDGE).metric
    assert (summary["errors"], summary["judge_calls"]) == (0, 4)


@pytest.mark.parametrize("judge", FAMILIES)
def test_a_judge_that_hangs_is_a_named_error(folder, provider, judge):
    provider.latency = 30
    spec = {"model": judge, "timeout": 0.1}
    assert score(POLITE, input="Hi", actual_output="Hello", judge=spec).error == "timeout"


@pytest.mark.parametrize("judge", FAMILIES)
def test_a_judge_that_is_down_is_a_named_error(folder, judge):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        spec = {"model": judge, "base_url": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        assert score(POLITE, input="Hi", actual_output="Hello", judge=spec).error == "unreachable"


@pytest.mark.parametrize("judge", FAMILIES)
def test_a_providers_key_is_not_sent_to_another_address(folder, provider, monkeypatch, judge):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    monkeypatch.setenv("HOUSE_KEY", "house-key")
    spec = {"model": judge, "base_url": provider.url}
    for more in ({}, {"api_key_env": "HOUSE_KEY"}):
        assert score(POLITE, input="Hi", actual_output="Hello", judge=spec | more).passed
    assert KEY not in str([seen.headers for seen in provider.seen])
    assert "house-key" in str(provider.seen[1].headers)


def test_a_missing_key_or_judge_is_refused_with_the_choices(run, project, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert (run(JUDGE).status, "Set OPENAI_API_KEY" in run(JUDGE).err) == (2, True)
    project.write("calibrant.yaml", "judges: {house: local}")
    assert "house, local (needs no key)" in project.run("run", "rules", "--data", "rows.jsonl").err
    assert "Did you mean 'house'" in run("hous").err


def test_an_unknown_price_is_unknown_until_it_is_set(run, project):
    assert run("vllm/model").metric["cost"] is None
    project.write("calibrant.yaml", {"judges": {"house": {"model": "vllm/model", "price": {"input": 2, "output": 10}}}})
    summary = run("house", "--fresh").metric
    assert summary["cost"] == pytest.approx((2 * summary["input_tokens"] + 10 * summary["output_tokens"]) / 1e6)


@pytest.mark.parametrize(("judge", "marker"), [(JUDGE, "prompt_cache_breakpoint"), (CLAUDE, "cache_control")])
def test_a_long_rubric_is_marked_for_caching_once_it_recurs(folder, provider, judge, marker):
    metric = GEval(criteria=f"Be warm, as {judge} is. " * 200, n_samples=1)
    for output in ("One", "Two"):
        score(metric, input="Hi", actual_output=output, judge=judge, explain="none")
    assert [marker in str(seen.body) for seen in provider.seen] == [False, True]
    assert provider.seen[0].system == provider.seen[1].system
