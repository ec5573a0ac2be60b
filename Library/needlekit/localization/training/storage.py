"""From torch networks to a model's folder and back. The ONNX files are where the weights are kept."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.files import replacing, write_versioned
from needlekit.localization.confidence import ConfidenceModel
from needlekit.localization.features import FEATURES
from needlekit.localization.model import FORMAT, VERSION, FinderModel, digest, read_manifest
from needlekit.localization.networks import build
from needlekit.localization.planes import CHANNELS, COLUMNS, ROWS
from needlekit.localization.training.quantization import write_quantized
from needlekit.onnx_models import Network, traced_graph
from needlekit.torch_devices import choose_device


def read_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except Exception as error:  # protobuf's error, which onnx does not export
        raise InputError(f"{path} cannot be loaded as a network: it is damaged.") from error


def read_networks(folder: Path) -> nn.ModuleDict:
    networks = build(swin=read_manifest(folder).get("architecture") != "unet")
    for name, network in networks.items():
        stored = {tensor.name: tensor for tensor in read_graph(folder / f"{name}.onnx").graph.initializer}
        for key, weight in network.named_parameters():
            if key not in stored or tuple(stored[key].dims) != weight.shape:
                raise InputError(f"{folder / name}.onnx is not one of NeedleKit's networks: it lacks {key}.")
            weight.data = torch.tensor(numpy_helper.to_array(stored[key]))
    return networks


def as_model(networks: nn.ModuleDict, calibration: ConfidenceModel, device: str = "auto") -> FinderModel:
    device = choose_device(device)

    def runner(network: nn.Module) -> Network:
        def run(images: Array) -> list[Array]:
            # By default a GPU convolves with fewer digits, and its tips would differ from those of a CPU.
            with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                outputs = network(torch.tensor(np.ascontiguousarray(images), dtype=torch.float32, device=device))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

        return run

    networks = copy.deepcopy(networks).to(device).eval()
    refiner = runner(networks["refiner"])
    return FinderModel(runner(networks["finder"]), refiner, refiner, calibration)


def trace_graph(name: str, network: nn.Module) -> onnx.ModelProto:
    """Left unoptimized, so that each weight keeps its name. ONNX Runtime optimizes it on loading."""
    if name == "finder":
        return traced_graph(network, (1, 27, 104, 120, FEATURES), (1, 2, 3), optimize=False)
    return traced_graph(network, (3, 2, ROWS, COLUMNS, CHANNELS), (0,), optimize=False)


def write_model(
    folder: Path, networks: nn.ModuleDict, calibration: ConfidenceModel, about: dict[str, Any], like: Path | None = None
) -> None:
    """`like` is a model of the same architecture, whose graphs save tracing them again."""
    for name, network in networks.items():
        graph = read_graph(like / f"{name}.onnx") if like else trace_graph(name, network)
        weights = dict(network.named_parameters())
        for tensor in graph.graph.initializer:
            if tensor.name in weights:
                tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name].detach().cpu().numpy(), tensor.name))
        with replacing(path := folder / f"{name}.onnx") as scratch:
            scratch.write_bytes(graph.SerializeToString())
        write_quantized(path)
        about = about | {f"{name}_sha256": digest(path)}
    write_versioned(folder / "model.json", FORMAT, VERSION, about | {"calibration": calibration.to_json()})
