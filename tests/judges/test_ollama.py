"""The OpenAI path against a real Ollama and a real llama.cpp, serving a real (tiny) model."""

import shutil
import subprocess
import urllib.request

import pytest

from calibrant import CustomEval, GEval, score
from support.monitors import wait_until
from support.servers import free_port


@pytest.fixture
def ollama(ollama_models):
    return {"model": "ollama/tiny", "base_url": f"http://{ollama_models[0]}/v1", "timeout": 300}


@pytest.fixture
def llama_cpp(ollama_models):
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH")
    port = free_port()

    def is_up():
        assert server.poll() is None
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close() is None
        except OSError:
            return False

    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "1024", "--parallel", "1", "--threads", "1"]
    with subprocess.Popen([program, "--offline", "--model", ollama_models[1], *options]) as server:
        try:
            wait_until(is_up)
            yield {"model": "openai/tiny", "base_url": f"http://127.0.0.1:{port}/v1", "timeout": 300}
        finally:
            server.terminate()


def test_llama_cpp_gives_probabilities_and_refuses_a_long_row(llama_cpp, folder):
    metric = GEval(criteria="The reply is polite.")
    result = score(metric, input="Hi", actual_output="Hello, and thank you!", judge=llama_cpp)
    assert result.arithmetic.startswith("expected point of P("), result.reason
    assert score(metric, input="Hi", actual_output="Hello there. " * 900, judge=llama_cpp).error == "prompt_too_long"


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
