"""Copies of the networks whose convolutions work on 8-bit integers, which a CPU runs two to three times as fast."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from needlekit.arrays import Array
from needlekit.files import replacing
from needlekit.localization.model import quantized_file
from needlekit.localization.training.samples import Example, choose_planes, finder_sample
from needlekit.localization.training.simulated import Simulator


class Inputs(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Array]) -> None:
        self.feeds = ({"image": batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


@cache
def typical_inputs() -> dict[str, list[Array]]:
    """For each network. They set the range of values that each layer's integers cover."""
    rng, simulator = np.random.default_rng(0), Simulator([], generated=3)
    examples = [Example.of(case) for _ in range(8) for case in simulator(rng, 2)]
    return {
        "finder": [finder_sample(example)["image"][None] for example in examples],
        "refiner": [choose_planes(example, rng, 0).sample(example.scan.fine)[None] for example in examples],
    }


def write_quantized(network: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, replacing(quantized_file(network)) as scratch:
        graph = write_with_constants_folded(network, folded := Path(folder) / "folded.onnx")
        quantization.quantize_static(
            folded,
            scratch,
            Inputs(typical_inputs()[network.stem]),
            op_types_to_quantize=["Conv", "Relu", "Add", "Gather", "Transpose"],
            nodes_to_exclude=sums_apart_from_convolutions(graph),
            per_channel=True,
            # Weights of 7 bits, since those of 8 overflow on a CPU without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )


def write_with_constants_folded(source: Path, target: Path) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source.read_bytes(), options, providers=["CPUExecutionProvider"])
    graph = onnx.load_model_from_string(target.read_bytes())
    # It lists every set of operators that this ONNX Runtime knows, which an older one would refuse.
    (standard,) = (operators.version for operators in graph.opset_import if not operators.domain)
    graph.ClearField("opset_import")
    graph.opset_import.add(domain="", version=standard)
    quantization.quant_utils.add_pre_process_metadata(graph)
    target.write_bytes(graph.SerializeToString())
    return graph


def sums_apart_from_convolutions(graph: onnx.ModelProto) -> list[str]:
    """The sums in the Swin blocks and the heads, which take little time and need their precision."""
    beside = {tensor for node in graph.graph.node if node.op_type == "Conv" for tensor in (node.input[0], *node.output)}
    sums = [node for node in graph.graph.node if node.op_type == "Add"]
    return [node.name for node in sums if node.output[0] not in beside and node.input[0] not in beside]
