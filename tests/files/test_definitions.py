import json
from pathlib import Path

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

import calibrant
from calibrant import CalibrantError, CustomEval, Metric

CRITERIA = "base: custom_eval\nevaluation_criteria:\n"
TONE = "base: g_eval\ncriteria: Warm.\n"


def test_a_file_and_a_python_object_are_the_same_metric(folder):
    text = "\ufeff# A note\r\nbase: Custom Eval\r\nthreshold:\r\n"
    text += "evaluation_criteria:\r\n- Polite.  # Why.\r\n- {text: Short., scale: Binary}\r\n"
    loaded = Metric.load(folder.write("my-metric.yml", text.encode()))
    assert loaded.name == "my-metric"
    assert loaded.version == CustomEval(evaluation_criteria=["Polite.", {"text": "Short.", "scale": "binary"}]).version


def test_numbers_and_dates_stay_as_they_were_typed(folder):
    path = folder.write(
        "m.yaml",
        "base: checks\nthreshold: 0.50\nchecks:\n- {kind: contains, values: [00123, 1.10, 2027-05-03, no, 1e3]}",
    )
    metric = Metric.load(path)
    assert (metric.threshold, metric.checks[0].values) == (0.5, ("00123", "1.10", "2027-05-03", "no", "1e3"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TONE + "treshold: 0.7", r"m.yaml, line 3: treshold: unknown key. Did you mean 'threshold'"),
        (CRITERIA + "  - text: A.\n    at_leest: fully", r"line 4: .*Did you mean 'at_least'"),
        (TONE + "checks:\n  - kind: regex\n    patern: x", r"line 5: .*Did you mean 'pattern'"),
        (TONE + "checks:\n  - kind: regx", r"line 4: .*Did you mean 'regex'"),
        (TONE + "checks:\n  - {kind: regex, pattern: '('}", r"line 4: .*not a valid regular expression"),
        (TONE + "judge: {modle: x}", r"line 3: .*Did you mean 'model'"),
        ("base: geval\ncriteria: Warm.", r"line 1: .*Did you mean 'g_eval'"),
        ("criteria: Warm.", r"`base` is missing"),
        ("base: g_eval", r"needs `criteria` or `evaluation_steps`"),
        (TONE + "threshold: 70", r"line 3: threshold: .*less than or equal to 1"),
        (TONE + "n_samples: 1000", r"line 3: .*100"),
        (TONE + "criteria: Cold.", r"line 3: 'criteria' is given twice"),
        (TONE + "anchors: {6: Great}", r"'6' is not on the scale"),
        (TONE + "strategy: direct", r"line 3: strategy: unknown key"),
        (CRITERIA + "  - A.\nn_runs: 3", r"line 4: .*only to `strategy: direct`"),
        (CRITERIA + "  - A.\nstrategy: direct\ntemperature: 0.5", r"line 5: .*only to `strategy: verdict`"),
        (CRITERIA + "  - A.\nstrategy: direct\naggregation: min", r"line 5: .*`n_runs` is above 1"),
        (CRITERIA + "  - {{order_id}} is named.", r"line 3: .*quotes"),
        (CRITERIA + "  - {{order_id}}", r"line 3: .*quotes"),
        (CRITERIA + "  - The response matches this: the reference.", r"line 3: .*quotes"),
        (CRITERIA + "  - Tone: warm and plain.", r"line 3: .*quotes"),
        (CRITERIA + "  - The response names order #{{order_id}}.", r"line 3: ' #' starts a comment.*quotes"),
        (CRITERIA + "  - Gives the ticket # and the date.", r"line 3: ' #' starts a comment"),
        ("base: g_eval\ncriteria: Rule: be warm.", r"line 2: .*quotes"),
        (CRITERIA + "\t- A.", r"line 3: .*not tabs"),
        (CRITERIA + "".join(f"  - Rule {n}.\n" for n in range(101)), r"at most 100"),
        (
            "a: &a [x, x, x]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefghij", "bcdefghijk", strict=True)),
            "aliases",
        ),
        ("a: &a [*a]", "aliases"),
        ("a: [" + "1," * 400_000 + "]", "over the limit of 50,000 values"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("a: " + "x" * 1_000_001, "over the limit"),
        ("- a list", "keys and values are expected"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_definition_says_what_and_where(folder, text, message):
    with pytest.raises(CalibrantError, match=message):
        Metric.load(folder.write("m.yaml", text.encode()))


def test_the_published_schemas_accept_our_own_files(folder):
    workspace = Path(calibrant.__file__).parent / "workspace"
    patterns = {
        "metric": ["builtins/*.yaml", "**/metrics/*.yaml"],
        "plan": ["**/plans/*.yaml"],
        "settings": ["**/calibrant.yaml"],
    }
    for kind, globs in patterns.items():
        schema = folder.run("schema", kind).json
        validator = jsonschema_rs.validator_for(schema)
        assert not validator.is_valid({"treshold": 1})
        for path in (path for pattern in globs for path in workspace.glob(pattern)):
            validator.validate(json.loads(json.dumps(YAML(typ="safe").load(path) or {})))
