"""The tutorial's story, with the browser in place of the command line."""

from playwright.sync_api import expect

from calibrant.client import MonitorClient
from support.web import until

CRITERION = "Every side effect that the response names comes from the verified drug label in {{retrieval_context}}"
SOURCES = "[S1] Drug label (verified): it may cause sweating.\n[S2] Patient forum (unverified): it causes deafness."


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("link", name=name).first.click()


def write_the_metric(page):
    go(page, "New custom metric")
    page.get_by_label("Name", exact=True).fill("Verified claims")
    page.get_by_label("Criterion 1", exact=True).fill(CRITERION)
    page.get_by_label("Verdicts").locator("visible=true").select_option("Yes or no")
    for number, kind in enumerate(("regex", "citations"), 1):
        press(page, "Add a check")
        page.get_by_label(f"Check {number}", exact=True).select_option(kind)
        page.get_by_label("Pattern").last.fill(r"\[S\d+\]")
    press(page, "Add a row")
    row = page.get_by_role("group", name="Known row 1")
    row.get_by_label("Input").fill("Can I take both?")
    row.get_by_label("Output").fill("They cause deafness [S2].")
    row.get_by_label("retrieval_context").fill(SOURCES)
    row.get_by_label("Expected").select_option("Fail")
    press(page, "Run known rows")
    expect(page.locator("#trials")).to_contain_text("agrees with you on every row")
    press(page, "Save preset")
    expect(page.get_by_role("row", name="Verified claims")).to_be_visible()


def test_from_a_green_stock_metric_to_a_monitored_one(project, provider, site, open_tab):
    project.run("init", "--tutorial")
    provider.script = lambda seen: (
        {"verdict_1": "none"} if "drug label" in seen.system and "[S2]" in seen.output else None
    )
    page = open_tab("/custom-metrics")
    write_the_metric(page)

    page.goto("/plans/stock/edit?step=4")
    press(page, "Verified claims")
    expect(page.get_by_role("button", name="Verified claims")).to_have_attribute("aria-pressed", "true")
    press(page, "Save plan")
    press(page, "Start run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Gate not met")
    expect(page.get_by_role("link", name="Faithfulness")).to_contain_text("72 of 72 pass")
    expect(page.get_by_role("link", name="Verified claims")).to_contain_text("36 of 72 pass")

    go(page, "Labelling")
    go(page, "Add rows to Verified claims")
    press(page, "Add rows")
    expect(page.get_by_text("Added 72 rows to the queue.")).to_be_visible()
    page.get_by_label("File, up to").set_input_files(project.root / "labels/verified-claims.csv")
    press(page, "Import")
    expect(page.get_by_text("Imported 144 new labels.")).to_be_visible()

    go(page, "Go to calibration")
    press(page, "Calibrate")
    expect(page.locator(".standing")).to_contain_text("Unattended model-labelled")
    go(page, "Stability")
    page.get_by_label("Second judge").fill("vllm/qwen")
    press(page, "Run swap test")
    expect(page.get_by_role("heading", name="Judges side by side")).to_contain_text("travels")
    page.get_by_role("button", name="Lock").click()
    expect(page.locator(".standing")).to_contain_text("Locked")

    project.write("plans/live.yaml", {"live": {"sample": 1.0}, "metrics": ["verified-claims"]})
    monitor = MonitorClient("live", str(site.base_url))
    monitor.send(input="Can I take both?", retrieval_context=SOURCES, actual_output="They cause deafness [S2].")
    assert monitor.flush()
    until(lambda: site.get("/api/v1/monitors/live").json()["scored"] == 1)
    go(page, "Monitors")
    page.get_by_role("link", name="live", exact=True).click()
    expect(page.get_by_role("heading", name="Verified claims")).to_contain_text("model-labelled", ignore_case=True)
