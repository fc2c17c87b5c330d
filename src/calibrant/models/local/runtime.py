"""Which numbers this machine computes in, whether a model fits, and the settings of the libraries that run it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from calibrant.core.errors import UsageError

_WORKING_BYTES = 2e9
"""Beside the weights: the libraries, the remembered prompts and one batch."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def configure_libraries() -> None:
    """They read these when they are imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Idle threads that spin take cores from those with work, and from other programs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def choose_hardware() -> tuple[str, Any]:
    """The device, and the type of its weights."""
    import torch

    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    return "cpu", torch.int8


def free_memory(device: str) -> float:
    import psutil
    import torch

    if device == "cuda":
        return torch.cuda.mem_get_info()[0]
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def require_memory(parameters: float) -> None:
    device, numbers = choose_hardware()
    needed, free = parameters * numbers.itemsize + min(_WORKING_BYTES, 4 * parameters), free_memory(device)
    if needed > free:
        place = "on the GPU. CUDA_VISIBLE_DEVICES= runs it on the CPU" if device == "cuda" else "here"
        raise UsageError(
            f"This local judge needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free {place}. "
            f"Close other programs, choose a model with under {_largest(free, numbers.itemsize):.1f} billion "
            "parameters, as in local/OWNER/MODEL, or use a hosted judge."
        )


def _largest(free: float, bytes_each: int) -> float:
    return max((free - _WORKING_BYTES) / bytes_each, free / (bytes_each + 4)) / 1e9
