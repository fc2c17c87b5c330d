import asyncio
import csv
import threading

from playwright.sync_api import expect

from calibrant.project.workspace import Workspace
from support.web import BRAND_TONE, PLAN, support_rows

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_the_wizard_makes_a_plan_that_runs(project, bot, provider, open_tab, accessible, monkeypatch):
    monkeypatch.setenv("CALIBRANT_SECRET_BOT", "open-sesame")
    monkeypatch.setenv("CALIBRANT_ORIGIN_BOT", bot.url)
    project.write("metrics/brand-tone.yaml", BRAND_TONE)
    page = open_tab("/plans")
    page.get_by_role("link", name="New test plan").click()
    page.get_by_role("textbox", name="Name").fill("Live bot")
    page.get_by_label("Judge", exact=True).fill("openai/gpt-6-luna")
    press(page, "Next")

    expect(page.get_by_role("heading", name="Dataset")).to_be_visible()
    table = b"Asked,Order ID,Notes\nWhere is it?,7,private-note\nBAD luck?,8,private-note\n"
    page.get_by_label("Upload a file").set_input_files({"name": "My rows.csv", "mimeType": "text/csv", "buffer": table})
    expect(page.get_by_role("group", name="The first rows")).to_contain_text("Where is it?")
    press(page, "Next")
    expect(page.get_by_role("alert")).to_contain_text("Choose the column that holds the input")
    page.get_by_label("Input", exact=True).select_option("Asked")
    accessible(page)
    press(page, "Next")

    press(page, "New connector")
    page.get_by_label("Connector name").fill("bot")
    page.get_by_label("URL").fill(f"{bot.url}/chat")
    press(page, "Add a header")
    page.get_by_label("Name of header 1").fill("Authorization")
    page.get_by_label("Value of header 1").fill("Bearer ${CALIBRANT_SECRET_BOT}")
    press(page, "Send a test call")
    expect(page.get_by_label("The reply")).to_contain_text("Bearer [secret]")
    assert bot.heard == ["Bearer open-sesame"]
    assert "open-sesame" not in page.content()
    press(page, "reply.text")
    expect(page.get_by_label("Path of output 1")).to_have_value("reply.text")
    press(page, "meta.score")
    page.get_by_label("Name of output 2").fill("confidence")
    accessible(page)
    press(page, "Save connector")
    expect(page.get_by_role("radio", name="bot")).to_be_checked()
    press(page, "Next")

    chip = page.get_by_role("button", name="Brand tone")
    expect(chip).to_have_attribute("title", "A reply sounds like a kind person, not a form letter.")
    for each in (chip, page.get_by_role("button", name="PII Leakage")):
        each.click()
        expect(each).to_have_attribute("aria-pressed", "true")
    for number, name in ((3, "Empathy"), (4, "Brevity")):
        page.get_by_role("button", name="G-Eval").click()
        inline = page.get_by_role("group", name=f"Metric {number}")
        inline.get_by_label("Name", exact=True).fill(name)
        inline.get_by_label("Criteria", exact=True).fill(f"The reply shows {name.lower()} in its first sentence.")
    press(inline, "Save as preset")
    expect(page.get_by_role("button", name="Brevity")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Custom Eval").click()
    inline = page.get_by_role("group", name="Metric 5")
    inline.get_by_label("Criterion 1", exact=True).fill("Given {{confidnce}}")
    expect(inline.locator(".lint")).to_contain_text("Did you mean 'confidence'?")
    inline.get_by_label("Criterion 1", exact=True).fill("The reply about {{order_id}} fits a confidence of ")
    press(inline, "{{confidence}}")
    accessible(page)
    press(page, "Save plan")

    expect(page.get_by_role("alert")).to_contain_text("Tick order_id under Extra fields")
    page.get_by_role("checkbox", name="order_id").check()
    expect(page.get_by_role("row", name="Empathy")).to_contain_text("$")
    accessible(page)
    assert provider.seen == []
    press(page, "Start run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Gate not met")
    plan = Workspace(project.root).load_plan(project.root / "plans/live-bot.yaml")
    assert [getattr(each, "name", each) for each in plan.metrics] == [
        *("brand-tone", "pii-leakage", "Empathy", "brevity", "Custom Eval")
    ]
    assert (plan.data, plan.columns, plan.connector) == ("data/my-rows.csv", {"input": "Asked"}, "bot")
    asked = "".join(seen.system + seen.user for seen in provider.seen)
    assert "0.93" in asked
    assert "private-note" not in asked


def test_editing_a_plan_keeps_its_comments(studio, open_tab):
    page = open_tab("/plans/support/edit?step=4")
    press(page, "Brand tone")
    expect(page.get_by_role("button", name="Brand tone")).to_have_attribute("aria-pressed", "true")
    studio.write("plans/support.yaml", PLAN.replace("0.9", "0.8"))
    press(page, "Save plan")
    expect(page.get_by_text("Someone else changed this plan")).to_be_visible()
    press(page, "Save plan")
    expect(page.get_by_role("heading", name="Start a run")).to_be_visible()
    assert studio.read("plans/support.yaml") == PLAN.replace("0.9", "0.8").replace("gate:", "  - brand-tone\ngate:")


def test_a_run_is_watched_cancelled_and_resumed_with_the_tab_closed(studio, site, provider, open_tab, accessible):
    studio.write("data/support.jsonl", support_rows(300))
    released = threading.Event()

    async def hold_after_a_few(seen):
        if len(provider.seen) > 5:
            await asyncio.to_thread(released.wait)

    provider.script = hold_after_a_few
    try:
        page = open_tab("/plans/support/run")
        press(page, "Start run")
        expect(page.get_by_role("heading", name="of 300 rows scored")).not_to_have_text("0 of 300 rows scored")
        accessible(page)
        press(page, "Cancel run")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelling")
        provider.latency = 0.5  # Longer than the run takes to notice.
    finally:
        released.set()
    expect(page.get_by_text("It was cancelled.")).to_be_visible()
    provider.latency = 0
    run_id = page.url.rpartition("/")[2]
    press(page, "Resume")
    expect(page.get_by_text("It was cancelled.")).to_be_hidden()
    page.wait_for_load_state()  # Closing a page in mid-navigation can wait for ever.
    page.close()
    assert site.ended(run_id)["metrics"]["Refund flow"]["passed"] == 225
    assert len(provider.seen) == 300


def test_results_are_filtered_read_compared_and_exported(studio, site, open_tab, accessible):
    site.run()
    rows = support_rows(8, bad_every=2)
    rows[1] |= {"id": "=1+1", "input": HOSTILE}
    rows[2]["order_id"] = ""
    rows[4]["actual_output"] = "Curt [[minor,fully,fully]]"
    studio.write("data/support.jsonl", rows)
    run_id = site.run()["run"]
    page = open_tab(f"/runs/{run_id}")
    expect(page.get_by_role("img", name="Rows by score")).to_be_visible()
    expect(page.get_by_role("row", name="The response is polite. 5 of 8")).to_be_visible()
    accessible(page)
    listed = page.locator("#rows tbody a")
    page.get_by_role("link", name="The response is polite.").click()
    expect(listed).to_have_text(["=1+1", "r4", "r5", "r6", "r8"])
    page.get_by_label("Result").select_option("pass")
    expect(listed).to_have_text(["r5"])
    page.goto(f"/runs/{run_id}")
    page.get_by_label("Score", exact=True).select_option("0.9 to 1")
    expect(listed).to_have_text(["r1", "r3", "r7"])

    page.get_by_role("link", name="r3").click()
    expect(page.get_by_role("listitem").filter(has_text="skipped")).to_contain_text("order_id")
    expect(page.get_by_role("listitem").first).to_contain_text("Because of")
    page.get_by_text("Verbose log").click()
    expect(page.get_by_label("Request")).to_contain_text("Order 4003 was refunded.")
    accessible(page)
    page.keyboard.press("k")
    expect(page.locator(".evidence dd").first).to_have_text(HOSTILE)
    expect(page).to_have_title("Row =1+1 · Calibrant")

    page.goto(f"/runs/{run_id}")
    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    lines = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [line["id"] for line in lines[:3]] == ["r1", "'=1+1", "r3"]

    page.get_by_role("link", name="Trend").click()
    expect(page.get_by_role("img", name="Pass rate of Refund flow")).to_contain_text("75%")
    for box in page.get_by_role("checkbox").all():
        box.check()
    accessible(page)
    press(page, "Compare runs")
    expect(page.get_by_text("1 worse and 0 better of 7 paired rows")).to_be_visible()
    accessible(page)
    page.get_by_role("link", name="r6").click()
    expect(page.locator(".output")).to_have_text(["Order 4006 was refunded.", "BAD. Stop asking, 6."])
