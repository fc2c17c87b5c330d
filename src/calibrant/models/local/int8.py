"""A network's matrix products in 8-bit integers, on ONNX Runtime.

A few of a language model's activations are huge, and would leave no precision for the rest. So both sides of each
product are first turned by the same Hadamard matrix, which spreads those out and leaves the product as it was.
Then each token, and each output's weights, get a scale of their own.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnxruntime
import torch
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

FORMAT = 1
"""Raise it when `write_products` changes, so that kept copies are made again."""
_BLOCK = 64
_LARGEST_WEIGHT = 64
"""AVX2 adds pairs of products in 16 bits, and 2 × 255 × 64 is the most that fits."""
_WEIGHTS = "weights.bin"
_PER_GRAPH = 8
"""Each graph has a pool of threads, and each call tests all of its graph's branches."""
_MOST_THREADS = 16
_ROWS_AT_ONCE = 4096
_ALIGNMENT = 65536


def write_products(folder: Path, weights: Iterator[torch.Tensor], widths: Sequence[int]) -> None:
    """Graphs that each multiply by one of their matrices, as the input `index` says."""
    block = math.gcd(_BLOCK, *widths)
    rotation = (hadamard(block) / math.sqrt(block)).astype(np.float32)
    operators = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    with (folder / _WEIGHTS).open("wb") as file:
        for first in range(0, len(widths), _PER_GRAPH):
            own = enumerate(islice(weights, _PER_GRAPH), first)
            stored = {index: _store(file, index, each, torch.from_numpy(rotation)) for index, each in own}
            model = helper.make_model(_graph(stored, rotation), opset_imports=operators, ir_version=10)
            (folder / f"{first // _PER_GRAPH:04}.onnx").write_bytes(model.SerializeToString())


def _graph(stored: Mapping[int, list[TensorProto]], rotation: Any) -> GraphProto:
    constants = {
        "rotation": rotation,
        "blocks": np.array([-1, len(rotation)], np.int64),
        "last": np.array([-1], np.int64),
    }
    constants |= {"tiny": np.float32(1e-20), "step": np.float32(1 / 127), "zero": np.uint8(128)}
    constants |= {f"index{index}": np.int64(index) for index in stored}
    nodes = [
        helper.make_node("Shape", ["input"], ["shape"]),
        helper.make_node("Reshape", ["input", "blocks"], ["split"]),
        helper.make_node("MatMul", ["split", "rotation"], ["turned_blocks"]),
        helper.make_node("Reshape", ["turned_blocks", "shape"], ["turned"]),
        helper.make_node("Abs", ["turned"], ["sizes"]),
        helper.make_node("ReduceMax", ["sizes", "last"], ["largest"]),
        helper.make_node("Max", ["largest", "tiny"], ["scale"]),
        helper.make_node("Div", ["turned", "scale"], ["scaled"]),
        helper.make_node("QuantizeLinear", ["scaled", "step", "zero"], ["integers"]),
    ]
    for index, (matrix, scales) in stored.items():
        operands = ["integers", matrix.name, "step", scales.name, "zero"]
        multiply = _branch(
            helper.make_node("MatMulIntegerToFloat", operands, ["unscaled"], domain="com.microsoft"),
            helper.make_node("Mul", ["unscaled", "scale"], ["branch"]),
        )
        skip = _branch(helper.make_node("Identity", ["tiny"], ["branch"]))
        nodes += [
            helper.make_node("Equal", ["index", f"index{index}"], [f"is{index}"]),
            helper.make_node("If", [f"is{index}"], [f"output{index}"], then_branch=multiply, else_branch=skip),
        ]
    # In the outer graph, ONNX Runtime lets go of a matrix's file once it has laid the matrix out for this CPU.
    tensors = [*chain(*stored.values()), *(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())]
    inputs = [_value("input"), helper.make_tensor_value_info("index", TensorProto.INT64, [])]
    return helper.make_graph(nodes, "products", inputs, [_value(f"output{index}") for index in stored], tensors)


def _store(file: BinaryIO, index: int, weight: torch.Tensor, rotation: torch.Tensor) -> list[TensorProto]:
    integers, scales = [], []
    for rows in torch.split(weight, _ROWS_AT_ONCE):
        turned = (rows.float().reshape(-1, len(rotation)) @ rotation).view(rows.shape)
        scales.append(turned.abs().amax(1).clamp(min=1e-20) / _LARGEST_WEIGHT)
        integers.append(turned.div_(scales[-1][:, None]).round_().to(torch.int8))
    if not torch.cat(scales).isfinite().all():
        raise ValueError("some of its weights are not numbers")
    matrix = TensorProto(name=f"weights{index}", data_type=TensorProto.INT8, dims=weight.T.shape)
    matrix.data_location = TensorProto.EXTERNAL
    offset = file.seek(-(-file.tell() // _ALIGNMENT) * _ALIGNMENT)
    length = file.write(torch.cat(integers).T.contiguous().numpy().data)
    for key, value in {"location": _WEIGHTS, "offset": offset, "length": length}.items():
        matrix.external_data.add(key=key, value=str(value))
    return [matrix, numpy_helper.from_array(torch.cat(scales).numpy(), f"scales{index}")]


def _branch(*nodes: NodeProto) -> GraphProto:
    return helper.make_graph(nodes, "branch", [], [_value("branch")])


def _value(name: str) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


@cache
def _set_up() -> None:
    """All graphs share their working memory, which grows by no more than is asked for."""
    onnxruntime.disable_telemetry_events()
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    growth = onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1})
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", *kinds), growth)


def open_products(folder: Path) -> list[Any]:
    _set_up()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(torch.get_num_threads(), _MOST_THREADS)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Small shares of work, so that a thread which loses its core holds up little.
    options.add_session_config_entry("session.dynamic_block_base", "4")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    paths = sorted(folder.glob("*.onnx"))
    return [onnxruntime.InferenceSession(os.fspath(path), options, ["CPUExecutionProvider"]) for path in paths]


class Int8Linear(torch.nn.Module):
    def __init__(self, products: Sequence[Any], index: int, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._graph, self._index = products[index // _PER_GRAPH], np.array(index, np.int64)
        self._bias = None if bias is None else bias.float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1]).numpy()
        [product] = self._graph.run([f"output{self._index}"], {"input": tokens, "index": self._index})
        product[~np.isfinite(tokens.sum(1))] = np.nan  # Rounding to integers would hide it.
        outputs = torch.from_numpy(product).view(*inputs.shape[:-1], -1)
        return outputs if self._bias is None else outputs + self._bias
