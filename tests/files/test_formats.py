"""Data as other tools write it."""

import gzip
import json
import tempfile

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather, parquet

from calibrant import CalibrantError, Checks, CustomEval, calibrate, evaluate
from support.project import rows

ANY = Checks(checks=[{"kind": "length", "min": 0}])
POLITE = CustomEval(name="Polite", scale="binary", evaluation_criteria=["It is polite."])
CLEAN = rows('"Blue Sky" is by a folk duo.', "Ça va.")
LOOK = {"name": "look", "arguments": {"order": 7}}
ASKED = {"role": "user", "content": "Where is it?"}
CONVERSATIONS = {
    "chat": [
        ASKED,
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"order": 7}'}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
        {"role": "assistant", "content": "On its way."},
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Where is it?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": '{"order": 7}'},
        {"type": "function_call_output", "call_id": "1", "output": "shipped"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On its way."}]},
    ],
    "anthropic": [
        ASKED,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {"order": 7}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "shipped"}]},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "On its way."}],
        },
    ],
    "otel": [
        {"role": "user", "parts": [{"type": "text", "content": "Where is it?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", **LOOK}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "shipped"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "On its way."}]},
    ],
}
pytestmark = pytest.mark.usefixtures("project")


def read(data, **options):
    return [{"id": case.id, **case.fields} for case in evaluate(ANY, data, **options).cases]


def tsv(table):
    return "".join("\t".join(line) + "\r\n" for line in (table[0], *(row.values() for row in table)))


WRITERS = {
    "rows.parquet": lambda table, path: parquet.write_table(pa.Table.from_pylist(table), path),
    "rows.arrow": lambda table, path: feather.write_feather(pa.Table.from_pylist(table), path),
    "rows.jsonl.gz": lambda table, path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, table)).encode())),
    "rows.tsv": lambda table, path: path.write_bytes(tsv(table).encode()),
    "rows.txt": lambda table, path: path.write_bytes(tsv(table).encode("utf-16")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_rows_from_a_file_and_from_standard_input(project, name):
    WRITERS[name](CLEAN, project.root / name)
    assert read(name) == CLEAN
    project.write("metrics/any.yaml", ANY.written() | {"base": "checks"})
    with (project.root / name).open("rb") as file:
        process = project.spawn("run", "any", "--data", "-", stdin=file)
        assert process.communicate()
    assert [each["fields"]["actual_output"] for each in project.run("show", "--all", "--json").json["results"]] == [
        row["actual_output"] for row in CLEAN
    ]


def test_any_text_survives_parquet_and_gzip(folder):
    @given(st.lists(st.text(), min_size=1, max_size=3), st.sampled_from([*WRITERS][:3]))
    def check(outputs, name):
        WRITERS[name](rows(*outputs), folder.root / name)
        assert read(name) == rows(*outputs)

    check()


def test_paths_reach_into_nested_rows(project):
    nested = [
        {"req": {"q": f"Q{n}", "lang": lang}, "res": [{"text": text}]}
        for n, (lang, text) in enumerate([("en", "Yes"), ("fr", "BAD")])
    ]
    project.write("rows.jsonl", nested)
    columns = ("--column", "input=req.q", "--column", "actual_output=res[0].text")
    ran = project.run("run", "toxicity", "--data", "rows.jsonl", *columns, "--by", "req.lang", "--json")
    assert {lang: part["passed"] for lang, part in ran.metric["by"]["req.lang"].items()} == {"en": 1, "fr": 0}
    with pytest.raises(CalibrantError, match=r"res\[0\].txt"):
        read(nested, columns={"input": "req.q", "actual_output": "res[0].txt"})


@pytest.mark.parametrize("form", CONVERSATIONS)
def test_a_conversation_gives_its_answer_and_its_tool_calls(form):
    [row] = read([{"messages": CONVERSATIONS[form]}])
    assert (row["actual_output"], row["tools_called"]) == ("On its way.", [LOOK])
    assert [(turn["role"], turn["content"]) for turn in row["input"]] == [
        ("user", "Where is it?"),
        ("assistant", ""),
        ("tool", "shipped"),
    ]


@pytest.mark.parametrize(
    "names",
    [
        ("user_input", "response", "reference", "retrieved_contexts"),
        ("question", "answer", "ground_truth", "contexts"),
        ("input", "actualOutput", "expectedOutput", "retrievalContext"),
    ],
)
def test_the_columns_of_ragas_and_deepeval_need_no_flags(names):
    [row] = read([dict(zip(names, ("Q", "A", "R", ["C"]), strict=True))])
    assert [row[name] for name in ("input", "actual_output", "expected_output", "retrieval_context")] == [
        "Q",
        "A",
        "R",
        ["C"],
    ]


def test_outputs_need_no_input_and_a_column_may_fill_two_fields(provider):
    assert evaluate(POLITE, [{"actual_output": "Thanks."}]).passed
    assert "<input>" not in provider.seen[0].user
    [row] = read([{"review": "Fine."}], columns={"input": "review", "actual_output": "review"})
    assert (row["input"], row["actual_output"]) == ("Fine.", "Fine.")
    with pytest.raises(CalibrantError, match="Did you mean 'my_prompt'"):
        read([{"my_prompt": "Q", "actual_output": "A"}])


def test_an_empty_list_is_a_value_and_an_error_cell_is_not(project):
    calls = CustomEval(evaluation_criteria=["It calls {{expected_tools}}."])
    assert evaluate(calls, rows("a", expected_tools=[])).results[0].status == "pass"
    book = openpyxl.Workbook()
    for line in (
        ("input", "actual_output", "expected_tools"),
        ("Q", "A", "look"),
        ("Q2", "#REF!", "look"),
        ("Q3", "A", "#N/A"),
    ):
        book.active.append(line)
    book.save(project.root / "rows.xlsx")
    assert [each.status for each in evaluate(calls, "rows.xlsx").results] == ["pass", "error", "skipped"]


LABELLED = [{"input": f"Q{n // 2}", "actual_output": f"{'Yes' if n % 2 else 'BAD'} {n}"} for n in range(24)]
WORDS = ("bad", "good")
LABEL_FILES = {
    "no id": lambda n, row: row | {"label": WORDS[n % 2], "comment": f"Note {n}"},
    "an id for several answers": lambda n, row: row | {"id": n // 2, "label": WORDS[n % 2], "comment": f"Note {n}"},
    "Label Studio": lambda n, row: {
        "id": n,
        "data": row,
        "predictions": [{"result": [{"from_name": "ok", "value": {"choices": ["good"]}}]}],
        "annotations": [
            {"completed_by": 2, "was_cancelled": True, "result": []},
            {
                "completed_by": 1,
                "result": [
                    {"from_name": "ok", "type": "choices", "value": {"choices": [WORDS[n % 2]]}},
                    {"from_name": "why", "type": "textarea", "value": {"text": [f"Note {n}"]}},
                ],
            },
        ],
    },
    "Argilla": lambda n, row: {
        "id": n,
        "fields": row,
        "suggestions": {"ok": {"value": "good"}},
        "responses": {
            "ok": [{"value": WORDS[n % 2], "user_id": "u"}],
            "comment": [{"value": f"Note {n}", "user_id": "u"}],
        },
    },
    "Argilla, flattened": lambda n, row: (
        row
        | {"id": n, "ok.suggestion": "good", "ok.responses": [WORDS[n % 2]], "ok.responses.users": ["u"]}
        | {"comment.responses": [f"Note {n}"], "comment.responses.users": ["u"]}
    ),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_beside_their_texts(project, provider, form):
    project.write("labels.json", json.dumps([LABEL_FILES[form](n, row) for n, row in enumerate(LABELLED)]))
    figures = calibrate(POLITE, labels="labels.json").judges[0].figures
    assert (figures.n, figures.kappa.value) == (24, 1)
    project.write("metrics/polite.yaml", POLITE.written() | {"base": "custom_eval"})
    assert project.run("labels", "import", "polite", "labels.json").status == 0
    assert project.run("labels", "export", "polite", "back.jsonl").status == 0
    assert "Note 23" in project.read("back.jsonl")


def test_a_file_that_unpacks_to_far_too_much_is_refused(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project.root))
    project.write("rows.jsonl.gz", gzip.compress(b" " * 10_000_000) * 100)
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int8()), ["x" * 500_000])
    parquet.write_table(pa.table({"actual_output": repeated}), project.root / "rows.parquet", store_schema=False)
    parquet.write_table(
        pa.table({"actual_output": ["x" * 250_000_000]}), project.root / "one.parquet", compression="zstd"
    )
    for name in ("rows.jsonl.gz", "rows.parquet", "one.parquet"):
        with pytest.raises(CalibrantError, match="unpacks to over"):
            read(name)


def test_a_conversation_that_ends_in_a_question_or_in_silence():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}, ASKED]
    [fetched] = read([{"messages": messages}], app=lambda row: row["input"][-1]["content"])
    [given] = read([{"messages": messages, "actual_output": "Gone."}])
    [silent] = read([{"messages": [*messages, {"role": "assistant", "content": ""}]}])
    assert (fetched["actual_output"], given["input"], silent["actual_output"]) == ("Where is it?", messages, "")
    for row in ({"messages": messages, "response": "Gone."}, {"input": "Hi", "response": {"text": ""}}):
        with pytest.raises(CalibrantError, match="response"):
            read([row])


def test_cited_text_documents_and_built_in_tools():
    document = {"type": "document", "source": {"type": "text", "data": "30 days."}}
    cited = [{"type": "text", "text": "It is "}, {"type": "text", "text": "30 days", "citations": [{}]}]
    search = {"type": "web_search_call", "action": {"query": "q"}}
    [row] = read(
        [{"messages": [{"role": "user", "content": [document]}, search, {"role": "assistant", "content": cited}]}]
    )
    assert (row["input"][0]["content"], row["actual_output"]) == ("30 days.", "It is 30 days")
    assert [each["name"] for each in row["tools_called"]] == ["web_search"]


def test_an_exports_own_numbers_and_unknown_words_are_never_guessed_at():
    tasks = [LABEL_FILES["Label Studio"](n, {"question": "Q"}) for n in range(1, 24)]
    with pytest.raises(CalibrantError, match="no column 'id'"):
        calibrate(POLITE, [row | {"id": n} for n, row in enumerate(LABELLED)], tasks)
    records = [LABEL_FILES["Argilla"](n, row) for n, row in enumerate(LABELLED)]
    records[0]["responses"]["ok"][0]["value"] = "Does not pass"
    with pytest.raises(CalibrantError, match="Does not pass"):
        calibrate(POLITE, labels=records)
