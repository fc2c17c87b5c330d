"""What real instrumentations send: one event for each answer that a user saw."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import calibrant
from calibrant.monitoring.otlp import ingest_traces
from support.monitors import wait_until
from support.provider import Says
from support.spans import chat, pairs, said

TRACES = Path(__file__).with_name("traces")
ANSWER, LOOK = "It is on its way.", [{"name": "look", "arguments": {"order": "7"}}]
PLAIN, WITH_TOOL = (ANSWER, None), (ANSWER, LOOK)
FINAL_ANSWERS = {
    "anthropic-sdk.pb": [WITH_TOOL],
    "langchain-langsmith.pb": [PLAIN],
    "openai-v2.pb": [PLAIN, WITH_TOOL],
    "openinference.pb": [PLAIN, WITH_TOOL, WITH_TOOL],
    "openinference-genai.pb": [PLAIN, WITH_TOOL, WITH_TOOL],
    "openllmetry.pb": [PLAIN, WITH_TOOL],
    "pydantic-ai-structured.pb": [('{"order":"7"}', None)],
    "vercel.json": [PLAIN, WITH_TOOL],
}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def answers(rows):
    return sorted(((row["actual_output"], row.get("tools_called")) for row in rows), key=lambda pair: bool(pair[1]))


def span(number, attributes, parent=None, trace=1):
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": 10 * number, "endTimeUnixNano": 10 * number + (5 if parent else 10**6)}
    return {**ids, **times, "name": "step", "attributes": pairs(attributes)}


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def send(watched, *spans):
    body = json.dumps(batch(*spans)).encode()
    return json.loads(ingest_traces(watched.workspace, watched.monitor, body, as_json=True, clock=watched.clock))


def stored():
    return [event["fields"] for event in calibrant.events("live")]


@pytest.mark.parametrize("name", FINAL_ANSWERS)
def test_a_captured_trace_gives_its_final_answers_live_and_as_a_dataset(watched, name):
    monitor, body = watched.define().monitor, (TRACES / name).read_bytes()
    for _ in range(2):
        ingest_traces(watched.workspace, monitor, body, as_json=name.endswith(".json"), clock=watched.clock)
        watched.work(700)
    assert answers(stored()) == FINAL_ANSWERS[name]
    assert answers(case.fields for case in calibrant.evaluate("polite", TRACES / name).cases) == FINAL_ANSWERS[name]


def test_spans_without_content_are_counted_with_the_settings_that_they_need(server, define):
    name = define()
    server.request(f"/api/v1/monitors/{name}/v1/traces", (TRACES / "openai-v2-no-content.pb").read_bytes(), PROTOBUF)
    page = server.request(f"/monitors/{name}").body.decode()
    assert "span_only" in page
    assert "gen_ai_latest_experimental" in page


RAG = [
    span(1, {"http.route": "/ask"}),
    span(2, {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Mail a@b.org."}, 1),
    span(3, chat([said("user", "Rewrite: where?")], said("assistant", "order status query")), 1),
    span(4, chat([said("system", "Use: order status query"), said("user", "Where?")], said("assistant", ANSWER)), 1),
]


def test_a_trace_gives_the_same_event_however_it_is_batched(anywhere):
    watched, traces = anywhere.define(redact=["email"]), iter(range(1, 1000))

    @settings(max_examples=12)
    @given(st.permutations(RAG), st.integers(1, 4))
    def check(spans, size):
        trace, before = f"{next(traces):032x}", len(stored())
        for start in range(0, 4, size):
            send(watched, *(each | {"traceId": trace} for each in spans[start : start + size]))
        watched.work(31)
        assert len(stored()) == before + 1
        assert (stored()[0]["actual_output"], stored()[0]["retrieval_context"]) == (ANSWER, ["Mail [email]."])

    check()
    assert b"a@b.org" not in watched.stored_bytes()


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": '[{"role": "user", "content": "Hi"}]',
            "langfuse.observation.output": json.dumps({"role": "assistant", "content": ANSWER}),
        },
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.prompt.messages": '[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]',
            "ai.response.text": ANSWER,
        },
    ],
)
def test_langfuses_attributes_and_vercels_older_ones(watched, attributes):
    send(watched.define(), span(1, attributes))
    assert stored() == [{"input": "Hi", "actual_output": ANSWER}]


def rows_of(project, *spans):
    project.write("trace.json", batch(*spans))
    return [case.fields for case in calibrant.evaluate("toxicity", "trace.json").cases]


def test_a_call_for_a_title_does_not_hide_the_answer(project):
    answer = span(2, chat([said("user", "Refund?")], said("assistant", "BAD, not our problem.")), 1)
    title = span(3, chat([said("user", "Title: BAD, not our problem.")], said("assistant", "Refund")), 1)
    assert rows_of(project, RAG[0], answer, title)[0]["actual_output"] == "BAD, not our problem."


def test_failed_steps_and_earlier_calls_do_not_count(project):
    earlier = [said("user", "One?"), said("assistant", {"type": "tool_call", **LOOK[0]}), said("user", "Two?")]
    failed = span(2, chat(earlier, said("assistant", "We will")), 1) | {"status": {"code": 2}}
    [row] = rows_of(project, RAG[0], failed, span(3, chat(earlier, said("assistant", ANSWER)), 1))
    assert answers([row]) == [PLAIN]


def test_a_structured_answer_is_judged_whole(project):
    output = json.dumps({"answer": "Yes", "reason": "BAD"})
    sides = {"langfuse.observation.input": "Hi", "langfuse.observation.output": output}
    assert rows_of(project, span(1, {"langfuse.observation.type": "generation", **sides}))[0]["actual_output"] == output


def test_a_late_span_still_finds_its_parents(watched):
    send(watched.define(), RAG[0], span(2, {"gen_ai.operation.name": "execute_tool"}, 1), RAG[3])
    assert watched.work()["received"] == 1
    send(watched, span(3, chat([said("user", "Inner")], said("assistant", "Inner text")), 2))
    assert watched.work(700)["received"] == 1


def test_a_trace_that_never_ends_gives_its_answers_and_meets_a_limit(watched):
    watched.define(sample=0)
    send(watched, RAG[3])
    assert watched.work(31)["received"] == 1
    steps = [span(n, {"gen_ai.operation.name": "execute_tool"}, 1) for n in range(10, 2100)]
    reply = send(watched, *steps, RAG[3] | {"spanId": "f" * 16})
    assert "too many spans" in reply["partialSuccess"]["errorMessage"]
    watched.work(700)
    assert watched.workspace.store.traces.count("live") == 0


def test_a_default_exporters_full_batch_is_taken_and_an_error_is_a_status(server, define):
    name, request = define(sample=0), ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for n in range(1, 513):
        attributes = pairs(chat([said("user", "word " * 4200)], said("assistant", f"Answer {n}")))
        json_format.ParseDict({"attributes": attributes}, spans.add(trace_id=n.to_bytes(16), span_id=n.to_bytes(8)))
    path = f"/api/v1/monitors/{name}/v1/traces"
    assert server.request(path, request.SerializeToString(), PROTOBUF).status == 200
    assert server.figures(name)["received"] == 512
    refused = server.request(path, b"\xff", PROTOBUF)
    assert (refused.status, Status.FromString(refused.body).code) == (400, 3)


APPLICATION = """
import openai
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

tracing = TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
OpenAIInstrumentor().instrument(tracer_provider=tracing)
with tracing.get_tracer("shop").start_as_current_span("POST /ask"):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Where is it?"}]
    openai.OpenAI().chat.completions.create(model="shop", messages=messages)
"""


def test_an_instrumented_application_is_scored(server, define, provider, monkeypatch):
    name = define()
    provider.script = lambda seen: seen.model == "shop" and Says(ANSWER)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{server.url}/api/v1/monitors/{name}")
    subprocess.run([sys.executable, "-c", APPLICATION], check=True)
    wait_until(lambda: server.figures(name)["scored"])
    [event] = server.request(f"/api/v1/monitors/{name}/events").json["events"]
    assert (event["fields"]["input"], event["fields"]["actual_output"]) == ("Where is it?", ANSWER)
    assert event["results"][0]["status"] == "pass"
