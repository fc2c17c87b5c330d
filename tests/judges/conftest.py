import os
import shutil
import subprocess
import time

import pytest

from support.servers import free_port

MODELFILE = '''FROM ./model
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER num_ctx 1024
PARAMETER num_thread 1
'''


@pytest.fixture(scope="session")
def ollama_models(tmp_path_factory):
    """A running Ollama's address, and the GGUF file that it made of the model."""
    if not (program := shutil.which("ollama")):
        pytest.skip("ollama is not on PATH")
    hub = pytest.importorskip("huggingface_hub", reason="the `local` extra downloads the model")
    folder = tmp_path_factory.mktemp("ollama")
    snapshot = hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    shutil.copytree(snapshot, folder / "model")
    (folder / "Modelfile").write_text(MODELFILE)
    host = f"127.0.0.1:{free_port()}"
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
            yield host, max((folder / "models/blobs").iterdir(), key=lambda blob: blob.stat().st_size)
        finally:
            server.terminate()
    shutil.rmtree(folder)
