"""Loading the weights in the form that this hardware runs fastest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

_ATTENTION_LAYERS = {"full_attention", "sliding_attention"}


def choose_hardware() -> tuple[str, torch.dtype]:
    """Half precision only where the chip does it natively: emulated, it is slower than float32."""
    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    return "cpu", torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def load_network(folder: Path, checkpoint: Callable[[], None]) -> Any:
    """The model, which calls `checkpoint` before each matrix product so that it can be interrupted."""
    device, dtype = choose_hardware()
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=dtype,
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
    network.to(device).requires_grad_(False)
    pack = (device, dtype) == ("cpu", torch.bfloat16) and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    for name in [name for name, module in network.named_modules() if type(module) is torch.nn.Linear]:
        checkpoint()
        if pack:
            network.set_submodule(name, _PackedLinear(network.get_submodule(name)))
        network.get_submodule(name).register_forward_pre_hook(lambda *_: checkpoint())
    return network


def context_length(network: Any) -> int:
    """How many tokens the model attends to in full."""
    config = network.config.get_text_config()
    return int(min(config.max_position_embeddings, getattr(config, "sliding_window", None) or float("inf")))


class _PackedLinear(torch.nn.Module):
    """Weights laid out once for oneDNN, which otherwise does so on every call and is slow on few tokens."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 128)
        self._bias = linear.bias

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")
