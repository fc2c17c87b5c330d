import contextlib
import json
import secrets

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from calibrant.core.errors import UsageError
from calibrant.monitoring.otlp import ingest_traces
from support.monitors import wait_until
from support.spans import chat, pairs, said

TRACE, SPAN = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174"
LOOK_UP = {"type": "tool_call", "id": "1", "name": "look_up", "arguments": {"order": 7}}


def request_of(attributes, **span):
    span = {"traceId": TRACE.upper(), "spanId": SPAN, "name": "chat", "attributes": pairs(attributes), **span}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def send(watched, attributes, **span):
    """The reply, and the events that wait."""
    body = json.dumps(request_of(attributes, **span)).encode()
    reply = json.loads(ingest_traces(watched.workspace, watched.monitor, body, as_json=True))
    return reply, [event.case for event in watched.workspace.store.events.claim("live", secrets.token_hex(4), 10, 0)]


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_spans_from_the_real_exporter_are_scored(server, define, provider, compression, monkeypatch):
    name = define(track=["service.version"])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{server.url}/api/v1/monitors/{name}")
    tracing = TracerProvider(resource=Resource({"service.version": "3"}))
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(compression=compression)))
    tracer = tracing.get_tracer("application")
    with tracer.start_as_current_span("GET /chat"):
        for text in ("Gladly.", "BAD"):
            attributes = chat([said("user", name)], said("assistant", text), **{"user.email": "private"})
            with tracer.start_as_current_span("chat", attributes=attributes) as span:
                context = span.get_span_context()
    tracing.shutdown()
    wait_until(lambda: server.figures(name)["received"])
    figures = server.drained(name)
    assert (figures["received"], figures["scored"], figures["windows"][0]["pass_rate"]) == (2, 2, 0.5)
    event = server.request(f"/api/v1/monitors/{name}/events/{context.trace_id:032x}-{context.span_id:016x}").json
    assert event["fields"] == {"input": name, "actual_output": "BAD", "service.version": "3"}
    assert sorted(seen.output for seen in provider.seen) == ["BAD", "Gladly."]


def test_json_goes_to_the_standard_path_while_there_is_one_monitor(server, define):
    name, body = define(sample=0), request_of(chat([said("user", "Hi")], said("assistant", "Hello")))
    assert [server.request("/v1/traces", body).json for _ in range(2)] == [{}, {}]
    assert server.figures(name)["received"] == 1
    assert server.request("/v1/traces", b"", {"Content-Type": "text/plain"}).status == 415
    assert server.request("/v1/traces", b"\xff", {"Content-Type": "application/x-protobuf"}).status == 400


def test_a_conversation_with_tools(watched):
    asked = [
        said("system", "Be brief."),
        said("user", "Where is it?", {"type": "blob", "modality": "image", "content": "AAAA"}),
        said("assistant", LOOK_UP),
        said("tool", {"type": "tool_call_response", "id": "1", "response": "Shipped"}),
    ]
    answer = said("assistant", {"type": "reasoning", "content": "Hmm."}, "On its way.")
    attributes = chat([], answer, **{"app.order": 7, "calibrant.expected_output": "Shipped."})
    watched.define(plan={"columns": {"order": "app.order"}})
    _, [case] = send(watched, attributes | {"gen_ai.input.messages": asked})
    assert case.id == f"{TRACE}-{SPAN}"
    assert [turn["content"] for turn in case.fields.pop("input")] == ["Where is it?\n[image]", "", "Shipped"]
    assert case.fields == {
        "actual_output": "On its way.",
        "tools_called": [{"name": "look_up", "arguments": {"order": 7}}],
        "system_instructions": "Be brief.",
        "expected_output": "Shipped.",
        "order": 7,
    }


@pytest.mark.parametrize(
    ("attributes", "in_event"),
    [
        ({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "[1]"}, {}),
        ({"gen_ai.prompt": '[{"role": "user", "content": "Hi"}]'}, {"gen_ai.completion": "[1]"}),
        ({}, chat([said("user", "Hi")], said("assistant", "[1]"))),
        ({"calibrant.input": "Hi", "calibrant.actual_output": "[1]"}, {}),
    ],
)
def test_the_other_places_where_content_is_sent(watched, attributes, in_event):
    _, [case] = send(watched.define(), attributes, events=[{"attributes": pairs(in_event)}])
    assert case.fields == {"input": "Hi", "actual_output": "[1]"}


@pytest.mark.parametrize(
    ("attributes", "span", "rejected"),
    [
        ({"gen_ai.operation.name": "embeddings"}, {}, None),
        (chat([said("user", "Hi")], said("assistant", LOOK_UP)), {}, None),
        (chat([said("user", "Hi")], said("assistant", "One moment.", LOOK_UP, finish_reason="tool_call")), {}, None),
        ({"gen_ai.operation.name": "chat"}, {"status": {"code": 2}}, None),
        ({"gen_ai.operation.name": "chat"}, {}, "content capture"),
        ({"gen_ai.operation.name": "chat", "gen_ai.output.messages": '[{"role": "assi'}, {}, "LENGTH_LIMIT"),
    ],
)
def test_spans_without_an_answer_are_not_scored(watched, attributes, span, rejected):
    reply, cases = send(watched.define(), attributes, **span)
    assert cases == []
    assert rejected in reply["partialSuccess"]["errorMessage"] if rejected else reply == {}


def test_operations_narrow_the_spans(watched):
    assert send(watched.define(operations="invoke_agent"), chat(["Hi"], "Hello")) == ({}, [])


words = st.sampled_from(["role", "parts", "type", "content", "text", "tool_call", "tool_call_response", "user", "chat"])
texts = words | st.text(st.characters(), max_size=8)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
messages = st.lists(st.fixed_dictionaries({"role": values, "parts": st.lists(values, max_size=2) | values}), max_size=2)
contents = st.one_of(values, messages, messages.map(json.dumps))
names = ["operation.name", "system_instructions", "prompt", "completion", "prompt.0.content", "retrieval.documents"]
spans = st.fixed_dictionaries(
    {"gen_ai.input.messages": contents, "gen_ai.output.messages": contents},
    optional=dict.fromkeys((*(f"gen_ai.{name}" for name in names), "calibrant.id", "calibrant.input"), values),
)


def test_any_attributes_give_an_event_a_rejection_or_nothing(watched):
    monitor, stored = watched.define(sample=0).monitor, []

    @settings(max_examples=120)
    @given(spans)
    def check(attributes):
        reply, cases = send(watched, attributes, spanId=f"{len(stored):016x}")
        stored.extend(cases)
        assert not (reply and cases)
        assert all({"input", "actual_output"} <= case.fields.keys() for case in cases)

    @given(st.data())
    def check_damaged(data):
        sound = request_of(chat([said("user", "Hi")], said("assistant", "Hello")))
        body = bytearray(json_format.ParseDict(sound, ExportTraceServiceRequest()).SerializeToString())
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
        nested = json.dumps({"resourceSpans": [{"scopeSpans": data.draw(values)}, data.draw(values)]}).encode()
        for sent, as_json in ((bytes(body), False), (nested, True)):
            with contextlib.suppress(UsageError):
                ingest_traces(watched.workspace, monitor, sent, as_json=as_json)

    check()
    assert len(stored) > 10
    check_damaged()
