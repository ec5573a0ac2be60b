"""Trains the network, and writes it as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from needlekit.anatomy.outlining.training.cases import OutlinedScan
from needlekit.anatomy.outlining.training.losses import loss
from needlekit.anatomy.outlining.training.network import build
from needlekit.anatomy.outlining.training.patches import Patches
from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError
from needlekit.files import replacing
from needlekit.onnx_models import traced_graph
from needlekit.torch_devices import choose_device, training_precision

BATCH = 2
LEARNING_RATE = 3e-3
WARM_UP_STEPS = 50
FROZEN_SHARE = 0.2
"""In this last share of the steps the batch statistics are fixed, as they will be in use."""


def train(
    cases: Sequence[OutlinedScan],
    steps: int,
    seed: int = 0,
    start: Path | None = None,
    progress: Progress = no_progress,
    device: str = "auto",
) -> nn.Module:
    """`start` is a checkpoint to go on from. The trained network is returned on the CPU."""
    device = choose_device(device)
    torch.manual_seed(seed)
    network = build()
    if start:
        try:
            network.load_state_dict(load_file(start))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{start} is not a checkpoint of the outlining network.") from error
    network = network.to(device, memory_format=torch.channels_last_3d)
    patches = Patches(cases, np.random.default_rng(seed))

    # Muon needs far fewer steps than Adam, but takes only matrices: it gets views of the inner kernels.
    kernels = [weight for weight in network.parameters() if weight.ndim > 1][1:-1]
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    others = [weight for weight in network.parameters() if all(weight is not kernel for kernel in kernels)]
    optimizers = [
        torch.optim.Muon(matrices, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.0),
    ]
    recent_loss = 0.0
    for step in range(steps):
        if step == round((1 - FROZEN_SHARE) * steps):
            _fix_statistics(network, patches, min(step, 60), device)
        images, *known = (part.to(device) for part in patches.batch(BATCH))
        network.zero_grad()
        value = loss(_run(network, images), *known)
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, error_if_nonfinite=True)
        for kernel, matrix in zip(kernels, matrices, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
            optimizer.step()
        recent_loss += (value.item() - recent_loss) / min(step + 1, 100)
        progress((step + 1) / steps, f"Training: loss {recent_loss:.3f}")
    return network.cpu().eval()


def _run(network: nn.Module, images: torch.Tensor) -> torch.Tensor:
    with training_precision(images.device.type):
        return network(images.contiguous(memory_format=torch.channels_last_3d))


def _as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)


def _fix_statistics(network: nn.Module, patches: Patches, batches: int, device: str) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm3d):
            layer.reset_running_stats()
            layer.momentum = None  # A plain mean over the batches.
    with torch.no_grad():
        for _ in range(batches):
            _run(network, patches.batch(2 * BATCH)[0].to(device))
    network.eval()


def write_checkpoint(path: Path, network: nn.Module) -> None:
    with replacing(path) as scratch:
        save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, scratch)


def write_network(path: Path, network: nn.Module) -> None:
    plain = network.to(memory_format=torch.contiguous_format)
    with replacing(path) as scratch:
        scratch.write_bytes(traced_graph(plain, (1, 1, 20, 96, 112), (2, 3, 4), optimize=True).SerializeToString())
