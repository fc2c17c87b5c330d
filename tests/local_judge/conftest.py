import asyncio
from importlib.util import find_spec

import pytest

from calibrant.core.judge_spec import ModelSpec
from calibrant.models.local import LocalModel
from local_judge.questions import ask, query, rating

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def small_model():
    if not (find_spec("torch") and find_spec("transformers")):
        pytest.skip('needs PyTorch and Transformers: pip install ".[local]"')
    model = LocalModel(ModelSpec(model=f"local/{SMALL_MODEL}"))
    model.check_ready()
    asyncio.run(ask(model, query(rating())))  # Its first use says that it downloads and converts.
    yield model
    asyncio.run(model.close())


@pytest.fixture(scope="session")
def small_folder(small_model):
    from calibrant.models.local.source import locate

    return locate(SMALL_MODEL).fetch()


@pytest.fixture(scope="session")
def exact_engine(small_folder):
    """In float32, where sharing a prefix must change next to nothing."""
    import torch

    from calibrant.models.local import engine, network

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "choose_hardware", lambda: ("cpu", torch.float32))
        return engine.Engine(small_folder)
