import subprocess
import sys

import pytest

pytest.importorskip("torch", reason="the `local` extra is not installed")

PROGRAM = """
from calibrant import CustomEval, score
metric = CustomEval(evaluation_criteria=["The response is polite.", "The response is short."])
judge = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
result = score(metric, input="Hi", actual_output="Hello!", judge=judge, explain="all")
print(result.decided_by, sum(bool(each.explanation) for each in result.criteria))
"""


def test_a_program_scores_and_explains_on_the_local_judge_and_exits_quietly(folder):
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.stdout, "Traceback" in done.stderr) == ("judge 2\n", False), done.stderr
