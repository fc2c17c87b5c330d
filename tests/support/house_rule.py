"""A planted house rule: people fail a reply that offers a voucher, and the judge does so only once it is told."""

import random

RULE = "A reply that offers a voucher fails."
METRIC = """
# Keep this comment.
name: Helpful
base: g_eval
scale: binary
criteria: The reply answers the question.
"""


def labelled_rows(count=150, seed=0):
    dice, rows = random.Random(seed), []
    for number in range(count):
        kind = dice.choices(["Fine.", "BAD.", "Have a voucher."], [4, 3, 3])[0]
        note = "We never offer those." if "voucher" in kind else ""
        row = {"id": f"r{number}", "input": f"Question {number}", "actual_output": f"{kind} #{number}#"}
        rows.append(row | {"label": "pass" if kind == "Fine." else "fail", "note": note})
    return rows


def script(seen):
    if seen.keys == ["guidelines"]:
        return {"guidelines": [RULE] if "voucher" in seen.user and "never offer" in seen.user else ["Be fair."]}
    knows = "voucher" in seen.system
    passes = "BAD" not in seen.output and not (knows and "voucher" in seen.output)
    return {key: int(passes) if key == "score" else "Because." for key in seen.keys}


def plant(project, provider, count=150):
    project.write("metrics/helpful.yaml", METRIC)
    project.write("labels.jsonl", labelled_rows(count))
    provider.script = script
    return project
