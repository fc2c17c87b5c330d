"""The 8-bit form, the memory that it needs, and the download."""

import asyncio
import json
import logging
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from calibrant.core.errors import RowError, UsageError
from calibrant.core.judge_spec import ModelSpec
from calibrant.models.local import LocalModel
from calibrant.models.local.source import locate
from local_judge.questions import ask, criterion, query, rating, run

torch = pytest.importorskip("torch", reason="the `local` extra is not installed")


@pytest.mark.parametrize("width", [96, 256])
def test_products_in_8_bits_are_close_even_with_huge_activations(small_model, tmp_path, width):
    from calibrant.models.local import int8

    torch.manual_seed(0)
    layers = [torch.nn.Linear(width, 50 + n).requires_grad_(False) for n in range(10)]
    int8.write_products(tmp_path, (each.weight for each in layers), [width] * 10)
    products, tokens = int8.open_products(tmp_path), torch.randn(1, 4, width)
    tokens[0, 0, 3], tokens[0, 1], tokens[0, 2] = 500, 0, 1
    for index, layer in enumerate(layers):
        exact, close = layer(tokens), int8.Int8Linear(products, index, layer.bias)(tokens)
        assert ((exact - close).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.04
    tokens[0, 3, -1] = torch.nan
    assert int8.Int8Linear(products, 0, None)(tokens).isnan().all(-1).tolist() == [[False, False, False, True]]


async def test_a_real_model_answers_in_8_bits_much_as_in_float32(small_model, exact_engine):
    asked = query(rating(), criterion(labels=("none", "fully")))
    exact = run(exact_engine, small_model.request(asked))[0]
    rated, decided = await ask(small_model, asked)
    assert rated.probabilities == pytest.approx(exact[0], abs=0.1)
    assert decided.probabilities["fully"] == pytest.approx(exact[1]["Yes"], abs=0.1)


async def test_a_model_that_does_not_fit_is_refused_before_it_is_loaded_or_fetched(small_folder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=3e8))
    weights = SimpleNamespace(filename="model.safetensors", file_size=6.2e9, will_download=True)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: [weights])
    for name, needed in ((small_folder, "0.7"), (f"owner/model@{'a' * 40}", "5.1")):
        with pytest.raises(UsageError, match=f"needs about {needed} GB of memory, and 0.3 GB is free.*hosted judge"):
            await ask(LocalModel(ModelSpec(model=f"local/{name}")), query(rating()))


def test_a_download_says_how_far_it_is_and_the_time_left(small_model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("calibrant.models.local.progress._EVERY_SECONDS", 0)
    with caplog.at_level(logging.WARNING):
        locate(small_model.name.removeprefix("local/")).fetch()
    assert " of 271 MB, about " in caplog.messages[-1]
    assert 200 < int(caplog.messages[-1].split()[0]) <= 271


def test_telemetry_is_off_before_the_runtime_is_imported(small_model, tmp_path):
    program = f"""
import os, sys
def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(note)
from calibrant import GEval, score
score(GEval(criteria="Warm."), input="Hi", actual_output="Hello", judge={small_model.name!r}, explain="none")
"""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=clean, cwd=tmp_path)
    assert done.stdout == "1\n", done.stderr


@pytest.fixture
async def copied(small_folder, tmp_path, monkeypatch):
    """A model in a folder, with a cache of its own."""
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    model = LocalModel(ModelSpec(model=f"local/{shutil.copytree(small_folder, tmp_path / 'model')}"))
    yield model
    await model.close()


async def test_a_model_is_converted_again_only_if_its_weights_or_the_copy_changed(copied, tmp_path, caplog):
    changes = [
        lambda: None,
        lambda: None,
        lambda: os.utime(tmp_path / "model/model.safetensors", (1, 1)),
        lambda: os.truncate(next(tmp_path.rglob("weights.bin")), 1000),
    ]
    conversions = []
    for change in changes:
        change()
        await ask(copied, query(rating()))
        await copied.close()
        conversions.append(caplog.text.count("Converting"))
    assert (conversions, len([*tmp_path.rglob("weights.bin")])) == ([1, 1, 2, 3], 1)


async def test_a_number_that_is_none_fails_its_row_and_no_other(copied, small_folder, tmp_path):
    from safetensors.torch import load_file, save_file
    from tokenizers import Tokenizer

    weights = load_file(small_folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    [token] = Tokenizer.from_file(str(small_folder / "tokenizer.json")).encode(" poison").ids
    weights["model.embed_tokens.weight"][token, 300] = torch.nan
    save_file(weights, tmp_path / "model/model.safetensors")
    config = tmp_path / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": False}))
    asked = (ask(copied, query(rating(), output=each)) for each in ("Fine.", "A poison.", "Good."))
    answers = [*await asyncio.gather(*asked, return_exceptions=True), await ask(copied, query(rating()))]
    assert [type(each) for each in answers] == [tuple, RowError, tuple, tuple]


async def test_a_row_that_does_not_fit_in_memory_is_an_error(small_model, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=3e8))
    with pytest.raises(RowError, match=r"need 0\.6 GB of memory"):
        await ask(small_model, query(rating(), output="word " * 6000))
