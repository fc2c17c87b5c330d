"""Loading a model in the form that this hardware runs fastest."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from transformers import AutoModelForCausalLM

from calibrant.core.hashing import digest
from calibrant.core.notices import notices
from calibrant.models.local.runtime import choose_hardware, require_memory

_ATTENTION_LAYERS = {"full_attention", "sliding_attention"}
_MAPPED_BYTES = 1e9
_EXACT_TOKENS = 16


def load_network(folder: Path, checkpoint: Callable[[], None]) -> Any:
    """The model, which calls `checkpoint` before each matrix product so that it can be interrupted."""
    network, (device, numbers) = _mapped(folder), choose_hardware()
    require_memory(network.num_parameters())
    linear = {name: module for name, module in network.named_modules() if type(module) is torch.nn.Linear}
    if numbers == torch.int8:
        _use_int8(network, folder, linear, checkpoint)
    else:
        for each in network.parameters():  # Not the buffers: positions need all their precision.
            each.data = each.data.to(device, numbers)
        network.to(device)
    for name in linear:
        network.get_submodule(name).register_forward_pre_hook(lambda *_: checkpoint())
    return network


def _mapped(folder: Path) -> Any:
    """In the files' own numbers, so that a weight takes memory only once it is read."""
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype="auto",
        attn_implementation="sdpa",
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    network, report = loaded
    if missing := report["missing_keys"]:  # Transformers would fill these with random numbers.
        raise ValueError(f"its weights lack {min(missing)}")
    layers = set(getattr(network.config.get_text_config(), "layer_types", None) or ())
    if not network.is_backend_compatible() or layers - _ATTENTION_LAYERS:
        raise ValueError("it is not built from attention layers alone, so questions cannot share a prefix")
    return network.requires_grad_(False)


def _use_int8(network: Any, folder: Path, linear: dict[str, Any], checkpoint: Callable[[], None]) -> None:
    from calibrant.models.local import int8

    files = [(each.name, each.stat().st_size, each.stat().st_mtime) for each in sorted(folder.glob("*.safetensors"))]
    home = cached_assets_path("calibrant", "int8", digest(str(folder)))
    kept = home / digest([int8.FORMAT, files, [*linear]])
    with FileLock(home.with_suffix(".lock")):
        if not _is_whole(kept):
            notices.warning("Converting the model to 8 bits, in %s. This happens once.", home)
            shutil.rmtree(home)
            (draft := home / "draft").mkdir(parents=True)
            widths = [each.in_features for each in linear.values()]
            int8.write_products(draft, _weights(folder, [*linear], checkpoint), widths)
            _seal(draft).rename(kept)
        products = int8.open_products(kept)
    head = network.get_output_embeddings()
    for index, (name, module) in enumerate(linear.items()):
        network.set_submodule(name, int8.Int8Linear(products, index, module.bias))
    network.get_output_embeddings().register_forward_hook(partial(_exact_top_logits, head))
    for module in network.modules():
        if isinstance(module, torch.nn.Embedding):  # Few of its rows are ever read.
            module.register_forward_hook(lambda _module, _inputs, output: output.float())
        else:
            for each in module.parameters(recurse=False):
                each.data = each.data.float()


def _exact_top_logits(head: Any, _module: Any, inputs: tuple[torch.Tensor], logits: torch.Tensor) -> torch.Tensor:
    """Rounding an answer's own weights would tilt every row the same way, so the likeliest tokens get the originals."""
    top = logits.topk(_EXACT_TOKENS).indices
    exact = (head.weight[top].float() @ inputs[0][..., None])[..., 0]
    return logits.scatter(-1, top, exact if head.bias is None else exact + head.bias[top])


def _sizes(folder: Path) -> str:
    return digest({each.name: each.stat().st_size for each in folder.glob("*.*")})


def _seal(folder: Path) -> Path:
    """Flush the files, so that a power cut cannot leave a copy that only looks whole."""
    (folder / "sizes").write_text(_sizes(folder))
    for path in folder.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    return folder


def _is_whole(folder: Path) -> bool:
    return (folder / "sizes").is_file() and (folder / "sizes").read_text() == _sizes(folder)


def _weights(folder: Path, names: list[str], checkpoint: Callable[[], None]) -> Iterator[torch.Tensor]:
    """Mapping the files anew now and then lets go of what has been read."""
    network, read = _mapped(folder), 0
    for name in names:
        checkpoint()
        if read > _MAPPED_BYTES:
            network, read = _mapped(folder), 0
        yield (weight := network.get_submodule(name).weight)
        read += weight.nbytes
