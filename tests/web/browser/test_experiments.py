from playwright.sync_api import expect

from calibrant import Checks, evaluate


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_variants_are_set_up_run_and_seen_side_by_side(project, open_tab, accessible):
    rows = [
        {
            "id": f"r{n}",
            "input": f"Where is order {n}?",
            "old": f"BAD, order {n} is <b>late</b>." if n else "It is sent.",
        }
        | {"new": f"Sorry, order {n} is <b>late</b>." if n else "BAD, it is sent."}
        for n in range(25)
    ]
    project.write("data/rows.jsonl", rows)
    project.write(
        "plans/p.yaml", {"data": "data/rows.jsonl", "metrics": ["toxicity"], "variants": {"Old": {"column": "old"}}}
    )
    page = open_tab("/plans/p/edit?step=3")
    press(page, "Add a variant")
    expect(page.get_by_label("Variant name")).to_have_count(2)
    page.get_by_label("Variant name").last.fill("New")
    page.get_by_label("Or its column").last.select_option("new")
    accessible(page)
    press(page, "Next")
    press(page, "Save plan")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("New is better than Old.")).to_be_visible()
    accessible(page)
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator(".variant-grid tbody tr")).to_have_count(20)
    expect(page.locator("mark").nth(1)).to_have_text("Sorry,")
    accessible(page)
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("order 24 is <b>late</b>.").first).to_be_visible()
    page.get_by_label("Rows", exact=True).select_option("worse")
    expect(page.locator(".variant-grid tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text("utf-8-sig").splitlines() == [
        "id,input,Old output,Old status,Old score,New output,New status,New score",
        'r0,Where is order 0?,It is sent.,pass,1.0,"BAD, it is sent.",fail,0.0',
    ]
    page.get_by_role("link", name="fail").click()
    expect(page.locator(".output")).to_have_text(["It is sent.", "BAD, it is sent."])


def test_three_runs_are_compared(project, open_tab, accessible):
    for name, output in (("first", ""), ("second", "a"), ("third", "")):
        evaluate(
            Checks(checks=[{"kind": "non_empty"}]),
            [{"input": str(n), "actual_output": output} for n in range(9)],
            name=name,
        )
    page = open_tab("/runs", viewport={"width": 390, "height": 800})
    for box in page.get_by_role("checkbox").all():
        box.check()
    press(page, "Compare runs")
    expect(page.get_by_text("second is the best of the 3.")).to_be_visible()
    accessible(page)


def test_pairs_are_labelled_side_by_side_in_random_order(project, open_tab, accessible):
    project.write("metrics/kinder.yaml", {"base": "pairwise", "criteria": "The better output is kinder."})
    project.write(
        "rows.jsonl", [{"input": f"Q{n}", "actual_output": f"Kind {n}", "baseline_output": "Rude"} for n in range(10)]
    )
    project.run("labels", "sample", "kinder", "--data", "rows.jsonl", "--size", 50)
    page, places = open_tab("/labelling/kinder/label"), set()
    page.get_by_label("Your name").fill("a")
    press(page, "Start labelling")
    for done in range(10):
        expect(page.get_by_role("status")).to_contain_text(f"{done} labelled")
        assert "aseline" not in page.locator("#labeller").inner_text()
        places.add(place := 1 + (page.locator(".output").first.inner_text() == "Rude"))
        if not done:
            accessible(page)
        page.keyboard.press(str(place))
    expect(page.get_by_text("Nothing left for you")).to_be_visible()
    project.run("labels", "export", "kinder", "out.jsonl")
    assert ({line["label"] for line in project.lines("out.jsonl")}, places) == ({"actual"}, {1, 2})
