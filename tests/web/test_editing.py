"""Forms, sent back as a browser would send them."""

import pytest

from calibrant.project.workspace import BUILT_INS
from support.web import REFUND_FLOW, Controls

ODD_SPELLINGS = """\
# Every spelling here must survive.
description: >
  Folded
  text.
base: G-Eval
threshold: 0.50
judge: {model: openai/qwen, base_url: "http://127.0.0.1:1/v1"}
evaluation_steps: Read the reply.
scale: Binary
anchors: {yes: warm, 0: cold}
examples:
  pass: |
    Two
    lines
checks:
- kind: Contains    # Not a pattern.
  values: [1.10, " x"]
  mode: NONE
- {kind: json_schema, schema: {required: [a]}, name: shape}
cuts: [0.50]
early_stop: False
"""


LATER_KINDS = """\
base: pairwise
criteria: It is kinder.
orders: average
checks:
  - {kind: range, field: latency, min: 0.5, max: 2}
  - {kind: rouge, variant: "2", reference: gold, at_least: 0.2}
  - {kind: tool_calls, expected: [a], match: exact, forbidden: [b], requires: {a: [c]}, schemas: {a: {}}, max_steps: 3}
"""


def save(site, key, changes):
    form = Controls(site.get(f"/custom-metrics/{key}/edit").text).values
    return site.post("/custom-metrics/form", data=form | changes | {"action": "save"})


def test_a_form_changes_only_what_was_edited(project, site):
    texts = {"odd": ODD_SPELLINGS, "refund": REFUND_FLOW, "later": LATER_KINDS} | {
        path.stem: path.read_text() for path in BUILT_INS.iterdir()
    }
    for key, text in texts.items():
        project.write(f"metrics/{key}.yaml", text)
        assert save(site, key, {"metric.pass_label": "1"}).status_code == 303
        assert project.read(f"metrics/{key}.yaml") == f"{text}pass_label: 1\n"


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"metric.evaluation_criteria.0.text": ""}, "  - The response is polite.\n", ""),
        ({"metric.evaluation_criteria.2.anchor_mostly": "no date"}, "status only", "no date"),
        ({"metric.evaluation_criteria.2.own_floor": ""}, "    at_least: partial\n", ""),
        ({"metric.tests.1.expect": "either"}, "expect: fail", "expect: either"),
    ],
)
def test_an_edit_keeps_the_comments_around_it(studio, site, changes, old, new):
    assert save(site, "refund-flow", changes).status_code == 303
    assert studio.read("metrics/refund-flow.yaml") == REFUND_FLOW.replace(old, new)


def test_a_new_item_does_not_come_between_a_comment_and_its_line(studio, site):
    commented = REFUND_FLOW.replace("tests:", "\n# From last week's tickets.\ntests:")
    studio.write("metrics/refund-flow.yaml", commented)
    save(site, "refund-flow", {"metric.evaluation_criteria.3.text": "It is short."})
    assert studio.read("metrics/refund-flow.yaml") == commented.replace("\n# From", "  - It is short.\n\n# From")


def test_a_connector_edit_keeps_comments_and_meets_another_edit(studio, site):
    settings = (
        "connectors:\n  # Staging.\n  bot:\n    url: http://127.0.0.1:1/chat\n"
        "    headers: {X-Team: support}\n    outputs: {actual_output: reply}\n    timeout: 5\n"
    )
    studio.write("calibrant.yaml", settings)

    def send(html, changes):
        return site.post("/plans/connector", data=Controls(html).values | changes).text

    editor = send(site.get("/plans/support/edit?step=3").text, {"action": "open:bot"})
    studio.write("calibrant.yaml", settings := settings.replace("timeout: 5", "timeout: 9"))
    told = send(editor, {"action": "save", "connector.outputs.0.path": "answer"})
    assert "Someone else changed this connector" in told
    send(told, {"action": "save"})
    assert studio.read("calibrant.yaml") == settings.replace("reply", "answer")


def test_a_refused_form_comes_back_as_it_was_typed(studio, site):
    refused = save(site, "refund-flow", {"metric.threshold": "7", "metric.description": "Hard work </textarea>"})
    assert "Threshold: this should be less than or equal to 1" in refused.text
    assert Controls(refused.text).values["metric.description"] == "Hard work </textarea>"
    assert studio.read("metrics/refund-flow.yaml") == REFUND_FLOW


def test_a_broken_file_hides_nothing_else(studio, site):
    studio.write("metrics/broken.yaml", "base: g_evil\n")
    studio.write("plans/broken.yaml", "data: [\n")
    for path, intact in (("/custom-metrics", "Refund flow"), ("/plans", "Support replies")):
        assert intact in site.get(path).text
        assert "Cannot be read" in site.get(path).text
    for path in ("/calibration", "/labelling", "/plans/new", "/runs"):
        assert site.get(path).status_code == 200


def test_the_api_refuses_a_stale_edit(studio, site):
    opened = site.get("/api/v1/metrics/refund-flow").json()
    edit = {"definition": opened["definition"] | {"name": "Refunds"}, "revision": opened["revision"]}
    assert site.put("/api/v1/metrics/refund-flow", json=edit).status_code == 200
    edit["definition"]["name"] = "Later"
    assert site.put("/api/v1/metrics/refund-flow", json=edit).status_code == 409
    assert studio.read("metrics/refund-flow.yaml") == REFUND_FLOW.replace("Refund flow", "Refunds")


def test_the_form_keeps_all_that_alignment_added(project):
    from calibrant.files.definitions import validate
    from calibrant.metrics.metric import AnyMetric
    from calibrant.server.forms import metric as form

    rows = [{"input": "Hi", "output": "No.", "label": "fail", "why": "Curt.", "topic": ["a"]}]
    added = {
        "guidelines": ["One.", "Two."],
        "examples": rows,
        "tuned_on": "12345678",
        "weights": {"judges": {"a/b": 1}},
    }
    for own in (
        {"base": "g_eval", "criteria": "Kind."},
        {"base": "custom_eval", "evaluation_criteria": [{"text": "Kind.", "examples": rows}]},
    ):
        metric = validate(AnyMetric, own | added, project.root)
        assert validate(AnyMetric, form.read(form.values_of(metric)), project.root).version == metric.version
