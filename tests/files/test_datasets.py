import csv
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant import CalibrantError, Checks, evaluate

NAMES_ORDER = Checks(checks=[{"kind": "contains", "values": "{{order_id}}"}])
ANYTHING = Checks(checks=[{"kind": "length", "min": 0}])
CLEAN = [
    {"id": "007", "input": "Où est-il?", "actual_output": 'Order 00123; "soon",\nwe hope', "order_id": "00123"},
    {"id": "8", "input": "And mine?", "actual_output": "", "order_id": "12345"},
]


def table(separator=",", header=None, above="", between="", ending="\n"):
    def line(cells):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
        return text.getvalue()

    lines = [line(header or CLEAN[0]), *(line(row.values()) for row in CLEAN)]
    return (above + between.join(lines)).replace("\n", ending)


def workbook(*sheets):
    book = openpyxl.Workbook()
    for sheet_rows in sheets:
        sheet = book.create_sheet()
        for row in sheet_rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def read(data, metric=NAMES_ORDER, **options):
    return [{"id": case.id, **case.fields} for case in evaluate(metric, data, **options).cases]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table()),
        ("a.CSV", "\ufeff" + table(ending="\r\n")),
        ("a.csv", table(";", above="Support rows, May\n\n")),
        ("a.csv", table(";", above="sep=;\n", between=";;;\n\n")),
        ("a.csv", table(header=["ID", " Input ", "Actual Output", "orderId"])),
        ("a.csv", table("|", above='A 12" title\n')),
        ("a.tsv", table("\t")),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, CLEAN))),
        ("a.json", json.dumps(CLEAN, indent=2)),
        ("a.jsonl", json.dumps(CLEAN, indent=2)),
        ("a.json", json.dumps({"version": 1, "rows": CLEAN})),
        ("a.json", "\n".join(map(json.dumps, CLEAN))),
        (
            "a.xlsx",
            workbook(
                [["Notes"]], [["Title"], [], [*CLEAN[0]], [*CLEAN[0].values()], [], [8, "And mine?", None, 12345]]
            ),
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(folder, name, content):
    assert read(folder.write(name, content if isinstance(content, bytes) else content.encode())) == CLEAN


def test_python_data_gives_the_same_rows(folder):
    assert read(iter(CLEAN)) == read(pd.DataFrame(CLEAN)) == CLEAN


def test_a_dataframe_with_gaps_keeps_whole_numbers_whole(folder):
    frame = pd.DataFrame({"input": ["a", "b"], "actual_output": ["Order 7", None], "order_id": [7, None]})
    assert [result.status for result in evaluate(NAMES_ORDER, frame).results] == ["pass", "error"]


def test_lists_and_conversations_survive_a_trip_through_csv(folder):
    row = {"input": [{"role": "user", "content": "Hi"}], "actual_output": '["a"]', "retrieval_context": ["x", "it's"]}
    pd.DataFrame([row]).to_csv("a.csv")
    assert row.items() <= read("a.csv", ANYTHING)[0].items()


def test_columns_can_be_mapped_and_the_encoding_named(folder):
    path = folder.write("a.csv", table(header=["id", "Frage", "input", "order_id"]).encode("cp1252"))
    assert read(path, columns={"input": "frage", "actual_output": "input"}, encoding="cp1252") == CLEAN


@given(
    st.lists(st.text(st.characters(exclude_characters="\r", codec="utf-8")), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_any_output_survives_csv(folder, outputs, separator):
    with (folder.root / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [("input", "actual_output"), *(("Hi", each) for each in outputs)]
        )
    assert [row["actual_output"] for row in read("a.csv", ANYTHING)] == outputs


def test_a_row_without_an_id_keeps_one_when_its_output_changes(folder):
    def ids(output):
        return [row["id"] for row in read([{"input": text, "actual_output": output} for text in "aba"], ANYTHING)]

    first, second, repeat = ids("old")
    assert (ids("new"), repeat) == ([first, second, repeat], f"{first}-2")


def test_a_cell_that_only_looks_like_a_list_stays_text_quietly(folder, recwarn):
    assert read([{"input": "[1if x]", "actual_output": "b"}], ANYTHING)[0]["input"] == "[1if x]"
    assert not [each for each in recwarn if each.category in (SyntaxWarning, DeprecationWarning)]


def test_a_cell_may_be_longer_than_the_csv_modules_default(folder):
    assert (
        len(read(folder.write("a.csv", f"input,actual_output\nHi,{'x' * 200_000}\n"), ANYTHING)[0]["actual_output"])
        == 200_000
    )


GOOD_LINE = '{"input": "a", "actual_output": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "input,actual_output\na,b\nc,d,e\n", "a.csv, line 3: the row has 3 cells, but the header has 2"),
        ("a.csv", 'input,actual_output\n"a\na",b\nc,"d\ne,f\n', "a.csv, line 4: unexpected end of data"),
        ("a.csv", "input,actual_output\nTotal\n", "a.csv, line 2: the row has 1 cells"),
        ("a.csv", "input,actual_ouptut\na,b\n", "no column 'actual_output'. Did you mean 'actual_ouptut'"),
        ("a.csv", "input,Input,actual_output\na,b,c\n", "two columns are named 'input'"),
        ("a.csv", "id,input,actual_output\n1,a,b\n1,c,d\n", "line 3: the id '1' is also on line 2"),
        ("a.csv", "input,actual_output\n", "has no rows"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "input,actual_output\na,b\nc,é\n".encode("cp1252"), "line 3: this is not UTF-8 text.*--encoding"),
        ("a.csv", "input,actual_output\na," + "x" * 4_000_001, "line 2: the row is over the limit"),
        ("a.jsonl", GOOD_LINE + '{"input": "a",\n', "a.jsonl, line 2: this is not valid JSON"),
        ("a.jsonl", GOOD_LINE + '{"input": "a"}\n', "line 2: there is no column 'actual_output'"),
        ("a.jsonl", GOOD_LINE + "[1]\n", "line 2: each row must be an object"),
        ("a.jsonl", '{"input": ' + "[" * 100 + "]" * 100 + ', "actual_output": ""}', "nested over 64 levels"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.xlsx", "input,actual_output\n", "not a readable XLSX workbook"),
        ("a.xlsx", workbook([["input", "actual_output"], ["a", "=A2"]]), "row 2: a formula has no saved result"),
        ("a.xlsx", workbook(*[[["input", "actual_output"], ["a", "b"]]] * 2), "Choose one with `--sheet`"),
        ("a.pdf", "x", "Save it as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_file_is_named_before_anything_is_spent(project, provider, name, content, message):
    project.write(name, content)
    with pytest.raises(CalibrantError, match=message):
        evaluate("toxicity", name)
    assert provider.seen == []


def test_a_workbook_that_unpacks_too_far_is_refused(folder):
    with (
        zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("big", "w") as member,
    ):
        for _ in range(51):
            member.write(bytes(10_000_000))
    with pytest.raises(CalibrantError, match="unpacks to over"):
        read("a.xlsx")


PIECES = ["input", "actual_output", "id", ",", ";", "\t", '"', "\n", "\r", " ", "\0", "[", "{", "}", "]", ":", "x", "1"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["a.csv", "a.json", "a.jsonl"]), st.booleans())
def test_no_text_crashes_the_readers(folder, text, name, with_header):
    path = folder.write(name, ("input,actual_output\n" * with_header + text).encode())
    try:
        assert read(path, ANYTHING)
    except CalibrantError as error:
        assert name in str(error)  # noqa: PT017 - either outcome is allowed
