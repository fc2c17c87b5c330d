"""The OpenAI path against a real Ollama, serving a real (tiny) model."""

import os
import shutil
import socket
import subprocess
import time

import pytest

from calibrant import CustomEval, GEval, score

MODELFILE = '''FROM ./model
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_ctx 1024
PARAMETER num_thread 1
'''


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if not (program := shutil.which("ollama")):
        pytest.skip("ollama is not on PATH")
    hub = pytest.importorskip("huggingface_hub", reason="the `local` extra downloads the model")
    folder = tmp_path_factory.mktemp("ollama")
    snapshot = hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    shutil.copytree(snapshot, folder / "model")
    (folder / "Modelfile").write_text(MODELFILE)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_MODELS": str(folder / "models"),
        "HOME": str(folder),
    }
    quietly = {"env": os.environ | settings, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve"], **quietly) as server:
        try:
            while subprocess.run([program, "list"], **quietly).returncode and server.poll() is None:
                time.sleep(0.2)
            subprocess.run([program, "create", "tiny"], check=True, **quietly)
            yield {"model": "ollama/tiny", "base_url": f"http://{host}/v1", "timeout": 300}
        finally:
            server.terminate()
    shutil.rmtree(folder)


def test_g_eval_reads_real_token_probabilities(ollama, folder):
    metric = GEval(criteria="The reply is polite.")
    result = score(metric, input="Hi", actual_output="Hello, and thank you!", judge=ollama)
    assert result.score is not None, result.reason
    assert result.arithmetic.startswith("expected point of P(")
    assert [call.served_model for call in result.calls] == ["tiny"]


def test_draws_stay_on_the_scale(ollama, folder):
    metric = GEval(criteria="The reply is polite.", method="sample", n_samples=3, sampling_temperature=0.7)
    result = score(metric, input="Hi", actual_output="Hello!", judge=ollama, explain="none")
    assert result.arithmetic.startswith("mean of 3 draws"), result.reason


def test_a_prompt_that_ollama_would_cut_is_an_error(ollama, folder):
    metric = CustomEval(evaluation_criteria=["The reply is polite."])
    result = score(metric, input="Hi", actual_output="word thing " * 600, judge=ollama)
    assert (result.error, "1,024 tokens" in result.reason) == ("prompt_too_long", True)
