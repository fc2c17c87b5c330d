"""Rows with two planted failure modes, and a writer that finds them by their words."""

import re

MODES = {"voucher": ("Offers vouchers", "The response offers no voucher."), "rude": ("Rude", "The response is polite.")}


def noted_rows():
    kinds = (
        [("Have a voucher.", "A voucher")] * 20
        + [("BAD, rude.", "Rude")] * 10
        + [("Hm.", "Odd")]
        + [("Fine.", "")] * 69
    )
    return [
        {
            "id": f"r{n}",
            "input": f"Question {n}",
            "actual_output": output,
            "verdict": "bad" if note else "good",
            "note": note and f"{note} {n}",
        }
        for n, (output, note) in enumerate(kinds)
    ]


def script(seen):
    def mode(text):
        return next((MODES[word][0] for word in MODES if word in text.lower()), "other")

    if seen.keys == ["problem"]:
        return {"problem": "" if mode(seen.output) == "other" else seen.output}
    if seen.keys == ["modes"]:
        return {
            "modes": [
                {"name": name, "criterion": text} for word, (name, text) in MODES.items() if word in seen.user.lower()
            ]
        }
    if seen.keys[0] == "note_1":
        return {key: mode(text) for key, text in re.findall(r"<(note_\d+)>\n(.*)\n", seen.user)}
    if "no voucher" in seen.system:
        return {"explanation_1": ".", "verdict_1": "none" if "voucher" in seen.output else "fully"}
    return None
