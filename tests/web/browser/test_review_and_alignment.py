from playwright.sync_api import expect

from calibrant import Metric
from support import house_rule, reviewing
from support.web import write_studio


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_rows_are_reviewed_by_keyboard_and_their_notes_become_metrics(project, provider, open_tab, accessible):
    provider.script = reviewing.script
    project.write(
        "data/rows.jsonl",
        [{"input": "<b>Hi</b>", "actual_output": each} for each in ("Fine.", "A voucher.", "So rude.")],
    )
    page = open_tab("/review")
    accessible(page)
    page.get_by_role("link", name="data/rows.jsonl", exact=True).click()
    expect(page.get_by_text("<b>Hi</b>")).to_be_visible()
    page.keyboard.press("g")
    for shown, note in (("A voucher.", "No vouchers, jk"), ("So rude.", "Rude")):
        expect(page.locator(".output")).to_have_text(shown)
        page.keyboard.press("b")
        expect(page.get_by_label("What is wrong")).to_be_focused()
        page.keyboard.type(note)
        with page.expect_response("**/review/rows*"):
            page.keyboard.press("Enter")
    expect(page.get_by_label("What is wrong")).to_have_text("Rude")
    page.keyboard.press("k")
    expect(page.get_by_label("What is wrong")).to_have_value("No vouchers, jk")
    expect(page.get_by_role("status")).to_contain_text("1 good and 2 bad")
    accessible(page)

    page.get_by_role("link", name="Failure modes").click()
    press(page, "Find failure modes")
    expect(page.get_by_role("heading", name="Offers vouchers 1 row")).to_be_visible()
    accessible(page)
    page.get_by_role("button", name="Pick rows to label").first.click()
    expect(page.get_by_text("Added 3 rows to the queue.")).to_be_visible()


def test_a_poor_judge_is_corrected_aligned_and_earns_a_band(project, provider, open_tab, accessible):
    house_rule.plant(project, provider).run("labels", "import", "helpful", "labels.jsonl")
    page = open_tab("/calibration/helpful/agreement")
    press(page, "Calibrate")
    expect(page.get_by_role("link", name="Align the judge")).to_be_visible()
    page.get_by_role("link", name="Disagreements").click()
    first = page.locator(".dispute").first
    press(first, "Pass")
    expect(first).to_contain_text("Corrected")
    accessible(page)
    press(first, "Pass")
    expect(first).not_to_contain_text("Corrected")

    page.get_by_role("link", name="Alignment").click()
    page.get_by_label("Examples").uncheck()
    expect(page.get_by_text("150 are stored already")).to_be_visible()
    press(page, "Align")
    expect(page.get_by_role("heading", name="Kappa goes from")).to_contain_text("with rubric")
    expect(page.locator(".diff")).to_contain_text(house_rule.RULE)
    accessible(page)
    assert Metric.load(project.root / "metrics/helpful.yaml").guidelines == ()
    press(page, "Apply the change")
    expect(page.locator(".standing")).to_contain_text("CI (one annotator)")


def test_one_criterion_is_labelled_with_a_note_and_then_again(project, open_tab, accessible):
    write_studio(project).run("labels", "sample", "refund-flow", "--data", "data/support.jsonl")
    page = open_tab("/labelling/refund-flow/label")
    page.get_by_label("Your name").fill("model-a")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="2. The response names").click()
    expect(page.locator(".choices button")).to_have_count(2)
    page.keyboard.press("n")
    page.keyboard.type("Names 1 order")
    page.keyboard.press("Enter")
    page.keyboard.press("2")
    expect(page.get_by_role("status")).to_contain_text("1 labelled")
    accessible(page)
    project.run("labels", "export", "refund-flow", "out.jsonl")
    [given] = [each for each in project.lines("out.jsonl") if each["label"]]
    assert (given["criterion"][:18], given["label"], given["label_note"]) == (
        "The response names",
        "pass",
        "Names 1 order",
    )
    page.get_by_role("link", name="Rows and labels").click()
    press(page, "Label again")
    expect(page.get_by_role("status")).to_contain_text("0 labelled")
