from difflib import ndiff

from playwright.sync_api import expect

from calibrant import Metric
from support.web import REFUND_FLOW


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def changed_lines(before, after):
    return [line for line in ndiff(before.splitlines(), after.splitlines()) if line[0] in "+-"]


def test_a_metric_is_written_linted_tried_and_saved(project, open_tab, accessible):
    project.write("checks/ours.py", "def is_short(row):\n    return len(row['actual_output']) < 99\n")
    page = open_tab("/custom-metrics")
    expect(page.get_by_text("No custom metrics yet")).to_be_visible()
    page.get_by_role("link", name="New custom metric").click()
    press(page, "Save preset")
    expect(page.get_by_role("alert")).to_contain_text("Give the metric a name")

    page.get_by_label("Name", exact=True).fill("Refund flow")
    page.get_by_label("Criterion 1", exact=True).fill("The response is helpful.")
    expect(page.locator(".lint")).to_contain_text("vague")
    page.get_by_label("Criterion 1", exact=True).fill("The response repeats {{actual_outptu}}.")
    expect(page.locator(".lint")).to_contain_text("Did you mean 'actual_output'?")
    page.get_by_label("Criterion 1", exact=True).fill("The response names order {{order_id}}.")
    page.get_by_text("Anchors, examples and rules").click()
    page.get_by_label("Fully", exact=True).fill("the whole number")
    page.locator(".item").get_by_label("Passing examples").fill("Order 7 is on its way.")
    press(page, "Add a criterion")
    expect(page.get_by_label("Criterion 2", exact=True)).to_be_focused()
    page.keyboard.type("The response answers ")
    press(page, "{{input}}")
    press(page, "Add a check")
    page.get_by_label("Check 1", exact=True).select_option("Python check")
    page.get_by_label("Function").select_option("ours.is_short")
    for number, output in enumerate(("Order 7 is refunded.", "BAD"), 1):
        press(page, "Add a row")
        row = page.get_by_role("group", name=f"Known row {number}")
        row.get_by_label("Input").fill("Where is it?")
        row.get_by_label("Output").fill(output)
        row.get_by_label("order_id").fill("7")
    press(page, "Run known rows")
    expect(page.locator("#trials")).to_contain_text("disagrees with you on 1 of 2 rows")
    accessible(page)
    row.get_by_label("Expected").select_option("Fail")
    press(page, "Run known rows")
    expect(page.locator("#trials")).to_contain_text("agrees with you on every row")
    press(page, "Save preset")

    expect(page.get_by_role("row", name="Refund flow")).to_contain_text("Uncalibrated")
    accessible(page)
    saved = Metric.load(project.root / "metrics/refund-flow.yaml")
    first, second = saved.evaluation_criteria
    assert (first.anchors, first.examples.passing) == ({"fully": "the whole number"}, ("Order 7 is on its way.",))
    assert second.text == "The response answers {{input}}"
    assert [row.expect for row in saved.tests] == ["pass", "fail"]
    assert saved.checks[0].function == "ours.is_short"
    assert "threshold" not in project.read("metrics/refund-flow.yaml")


def test_each_base_shows_only_its_own_parameters(project, open_tab, accessible):
    page = open_tab("/custom-metrics/new", color_scheme="dark", viewport={"width": 390, "height": 800})
    page.get_by_label("Name", exact=True).fill("Safety")
    page.get_by_label("Criterion 1", exact=True).fill("The response gives no dose.")
    page.get_by_label("Temperature", exact=True).fill("0.3")
    page.get_by_label("Base").select_option("G-Eval")
    page.get_by_label("Samples", exact=True).fill("5")
    expect(page.get_by_label("Strategy")).to_be_hidden()
    accessible(page)
    page.get_by_label("Base").select_option("Custom Eval")
    expect(page.get_by_label("Consensus")).to_be_hidden()
    page.get_by_label("Strategy").select_option("direct")
    expect(page.get_by_label("Number of runs")).to_be_hidden()
    page.get_by_label("Consensus").check()
    page.get_by_label("Number of runs").fill("5")
    page.get_by_label("Aggregation").select_option("min")
    press(page, "Save preset")
    expect(page.get_by_text("Saved Safety.")).to_be_visible()
    assert Metric.load(project.root / "metrics/safety.yaml").written() == {
        "name": "Safety",
        "base": "custom_eval",
        "evaluation_criteria": [{"text": "The response gives no dose."}],
        "strategy": "direct",
        "n_runs": 5,
        "aggregation": "min",
    }


def test_an_edit_shows_its_plans_and_flips_and_changes_one_line(studio, site, provider, open_tab, accessible):
    rows = studio.lines("data/support.jsonl")
    rows[0]["actual_output"] = "So-so [[partial,fully,partial]]"
    studio.write("data/support.jsonl", rows)
    site.run()
    page = open_tab("/custom-metrics")
    expect(page.get_by_role("row", name="Refund flow")).to_contain_text("Support replies")
    page.get_by_role("link", name="Refund flow").click()
    page.get_by_label("Threshold").fill("0.9")
    press(page, "Review changes")
    expect(page.locator("#review")).to_contain_text("This edit affects 1 plan")
    expect(page.locator("#review li")).to_have_text("Support replies")
    press(page, "Preview flips")
    expect(page.locator("#flips")).to_contain_text("1 of 8 recent rows would flip")
    expect(page.locator("#flips tbody")).to_contain_text("r1")
    accessible(page)
    assert studio.read("metrics/refund-flow.yaml") == REFUND_FLOW
    press(page, "Save preset")
    expect(page.get_by_text("Saved Refund flow.")).to_be_visible()
    assert changed_lines(REFUND_FLOW, studio.read("metrics/refund-flow.yaml")) == ["+ threshold: 0.9"]

    studio.write("metrics/refund-flow.yaml", REFUND_FLOW.replace("name: Refund flow", "name: Edited on disk"))
    page.reload()
    expect(page.get_by_role("link", name="Edited on disk")).to_be_visible()


def test_the_second_of_two_editors_is_told_and_neither_loses_anything(studio, open_tab, accessible):
    first, second = (open_tab("/custom-metrics/refund-flow/edit") for _ in range(2))
    first.get_by_label("Criterion 1", exact=True).fill("The response thanks the customer.")
    second.get_by_label("Criterion 2", exact=True).fill("The response quotes order {{order_id}}.")
    for page, description in ((first, "The first wording."), (second, "The second wording.")):
        page.get_by_label("Description").fill(description)
        press(page, "Review changes")
        expect(page.locator("#review")).to_be_visible()
    press(first, "Save preset")
    expect(first.get_by_text("Saved Refund flow.")).to_be_visible()
    after_first = studio.read("metrics/refund-flow.yaml")

    press(second, "Save preset")
    notice = second.locator(".sheet-body > .notice")
    expect(notice).to_contain_text("Someone else changed this metric")
    expect(notice).to_contain_text("You both changed Description")
    expect(notice).to_contain_text("The first wording.")
    accessible(second)
    assert studio.read("metrics/refund-flow.yaml") == after_first
    press(second, "Review changes")
    press(second, "Save preset")
    expect(second.get_by_text("Saved Refund flow.")).to_be_visible()
    assert studio.read("metrics/refund-flow.yaml") == (
        REFUND_FLOW.replace("is polite.", "thanks the customer.")
        .replace("names order", "quotes order")
        .replace("A refund answer is polite and complete.", "The second wording.")
    )
