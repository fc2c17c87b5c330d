import asyncio
from importlib.util import find_spec

import pytest

from calibrant.core.judge_spec import ModelSpec
from calibrant.models.local import LocalModel

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def small_model():
    if not (find_spec("torch") and find_spec("transformers")):
        pytest.skip('needs PyTorch and Transformers: pip install ".[local]"')
    model = LocalModel(ModelSpec(model=f"local/{SMALL_MODEL}"))
    yield model
    asyncio.run(model.close())


@pytest.fixture(scope="session")
def small_folder(small_model):
    from calibrant.models.local.source import locate

    return locate(SMALL_MODEL).fetch()
