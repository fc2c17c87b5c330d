from playwright.sync_api import expect

from calibrant import Metric
from calibrant.project.workspace import Workspace
from support.web import lenient_judge_labels, support_rows


def press(within, name):
    within.get_by_role("button", name=name).click()


def sit_down(open_tab, name):
    page = open_tab("/labelling/refund-flow/label")
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("0 labelled")
    return page


def test_two_people_label_blind_by_keyboard_and_settle(studio, site, open_tab, accessible):
    studio.write("data/support.jsonl", support_rows(2, bad_every=2))
    site.run()
    editor = open_tab("/labelling")
    accessible(editor)
    editor.get_by_role("link", name="Add rows to Refund flow").click()
    press(editor, "Add rows")
    expect(editor.get_by_text("Added 2 rows to the queue.")).to_be_visible()
    accessible(editor)

    first = sit_down(open_tab, "model-a")
    expect(first.get_by_text("status and date")).to_be_visible()
    accessible(first)
    shown = first.locator(".output").inner_text()
    first.keyboard.press("1")
    expect(first.get_by_role("status")).to_contain_text("1 labelled, 1 to go")
    store = Workspace(studio.root).store
    assert [label.value for label in store.labels.labels("refund-flow")] == ["none"]
    first.keyboard.press("u")
    expect(first.get_by_role("status")).to_contain_text("0 labelled")
    expect(first.locator(".output")).to_have_text(shown)
    assert store.labels.labels("refund-flow") == []
    for done in (1, 2):
        first.keyboard.press("5")
        expect(first.get_by_role("status")).to_contain_text(f"{done} labelled")

    second = sit_down(open_tab, "model-b")
    for done, key in enumerate("52", 1):
        for giveaway in ("model-a", "Because of", "billing", "returns", "0.75-1", "0-0.25"):
            assert giveaway not in second.content()
        second.keyboard.press(key)
        expect(second.get_by_role("status")).to_contain_text(f"{done} labelled")
    expect(sit_down(open_tab, "model-c").get_by_text("Nothing left for you")).to_be_visible()

    editor.get_by_role("link", name="Disagreements").click()
    expect(editor.locator(".vote")).to_have_text(["model-a fully", "model-b minor"])
    press(editor, "Partial")
    expect(editor.get_by_text("Settled")).to_be_visible()
    accessible(editor)
    settled = store.labels.labels("refund-flow")[-1]
    assert (settled.annotator, settled.value) == ("adjudicated", "partial")
    store.database.close()


def test_a_metric_is_calibrated_cut_swap_tested_and_locked(studio, open_tab, accessible):
    page = open_tab("/calibration")
    page.get_by_role("link", name="Brand tone").click()
    page.get_by_role("link", name="Add rows to label").click()
    page.get_by_label("File, up to").set_input_files(studio.write("labels.jsonl", lenient_judge_labels()))
    page.get_by_label("A model made these labels").check()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Imported 200 new labels.")).to_be_visible()
    page.get_by_role("link", name="Go to calibration").click()
    press(page, "Calibrate")
    expect(page.get_by_role("img", name="Rows by people's label")).to_be_visible()
    expect(page.get_by_role("img", name="Kappa against the bands")).to_be_visible()
    expect(page.get_by_text("Worst disagreements")).to_be_visible()
    expect(page.locator(".standing")).to_contain_text("No band")
    accessible(page)

    press(page, "Apply cuts")
    expect(page.locator(".standing")).to_contain_text("Unattended model-labelled")
    assert len(Metric.load(studio.root / "metrics/brand-tone.yaml").cuts) == 4

    page.get_by_role("link", name="Stability").click()
    page.get_by_label("Second judge").fill("vllm/qwen")
    press(page, "Run swap test")
    expect(page.get_by_role("heading", name="Judges side by side")).to_contain_text("travels")
    expect(page.get_by_role("row", name="injection")).to_have_count(2)
    page.emulate_media(color_scheme="dark")
    accessible(page)

    press(page, "Lock")
    expect(page.locator(".standing")).to_contain_text("Locked")
    assert "band: unattended" in studio.read("calibrant.lock")
    page.goto("/calibration")
    expect(page.get_by_role("row", name="Brand tone")).to_contain_text("Travels")
    accessible(page)
