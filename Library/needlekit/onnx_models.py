"""Networks in ONNX files: running them, and making them from torch's."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, require
from needlekit.threads import thread_limit

Network = Callable[[Array], list[Array]]


def onnx_network(path: Path) -> Network:
    runtime = require("onnxruntime", "localization")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = thread_limit()
    # Two sessions and NumPy take turns, and idle threads that spin would slow whichever is working.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = runtime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path} cannot be loaded as a network: it is damaged.") from error
    return lambda images: session.run(None, {"image": np.ascontiguousarray(images, np.float32)})


def traced_graph(network: Any, example_shape: Sequence[int], free_axes: Sequence[int], optimize: bool) -> Any:
    """A torch network as an `onnx.ModelProto`, whose input may have any size along `free_axes`."""
    torch = require("torch", "train")
    program = torch.onnx.export(
        copy.deepcopy(network).cpu().eval(),
        (torch.zeros(*example_shape),),
        input_names=["image"],
        dynamic_shapes=(dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC),),
        dynamo=True,
        optimize=optimize,
        verbose=False,
    )
    graph = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the computer that ran it.
    for part in (graph.graph, *graph.graph.node, *graph.graph.initializer, *graph.graph.input, *graph.graph.output):
        part.ClearField("metadata_props")
    graph.graph.ClearField("value_info")
    return graph
