"""Makes the tracker's network again: python -m needlekit.localization.tracking.training OUT.onnx FOLDER...

The folders' scans must be free of needles. Those of the patients for tuning and for testing are left out.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from needlekit.files import replacing
from needlekit.intensity import scale_intensity
from needlekit.localization.grids import slices_first
from needlekit.localization.simulation.backgrounds import generate_background
from needlekit.localization.simulation.patients import files_of
from needlekit.localization.tracking.batches import TrackingExamples, noise_boxes, random_example
from needlekit.localization.tracking.boxes import CELL_MM, CHANNELS, LENGTH_MM, WIDTH_MM
from needlekit.localization.tracking.examples import random_anatomy, random_needle
from needlekit.onnx_models import traced_graph
from needlekit.resampling import resample
from needlekit.torch_devices import choose_device, training_precision
from needlekit.volume import Volume, read_volume

NEEDLES, GENERATED_SCANS, BOXES_A_SCAN, STEPS, BATCH = 16000, 12, 220, 26000, 32


def convolve(before: int, after: int, kernel: int = 3, stride: int = 1, reach: int = 1) -> nn.Sequential:
    """`reach` spreads the kernel along the needle."""
    padding = (kernel - 1) // 2
    convolution = nn.Conv2d(before, after, kernel, stride, (padding, padding * reach), (1, reach), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class TipNetwork(nn.Module):
    """For each cell: the log odds of the tip there against no tip at all, its offset, two slopes, and its void."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolve(CHANNELS, 32, 4, CELL_MM), convolve(32, 32))
        self.down = convolve(32, 64, 2, 2)
        self.coarse = nn.ModuleList(convolve(64, 64, reach=reach) for reach in (1, 2, 3))
        self.up = nn.ConvTranspose2d(64, 32, 2, 2)
        self.head = nn.Sequential(convolve(32, 32), nn.Conv2d(32, 7, 1))

    def forward(self, boxes: torch.Tensor) -> torch.Tensor:
        fine = self.fine(boxes)
        coarse = self.down(fine)
        for layer in self.coarse:
            coarse = coarse + layer(coarse)
        answer = self.head(fine + self.up(coarse)).float()
        return torch.cat([3 * answer[:, :1] - 6, 2 * answer[:, 1:4], 0.1 * answer[:, 4:6], answer[:, 6:]], 1)


def loss_of(answers: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    is_seen = labels[:, -1:]
    rows, columns = torch.meshgrid(*(CELL_MM * torch.arange(size) + 0.5 for size in answers.shape[2:]), indexing="ij")
    wanted = labels[:, :-1, None, None] - torch.stack([columns, rows, *[0 * rows] * 4]).to(labels.device)
    shares = (-wanted[:, :2].square().sum(1) / 2).flatten(1).softmax(1)
    odds = nn.functional.pad(answers[:, 0].flatten(1), (0, 1))
    choosing = nn.functional.cross_entropy(odds, torch.cat([shares * is_seen, 1 - is_seen], 1))
    errors = (answers[:, 1:] - wanted) * labels.new_tensor([1.3, 1, 0.7, 8, 5, 2])[:, None, None]
    errors = nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=0.4).flatten(2)
    # The void is learned also where the needle has left the slices, since its shrinking is what shows that.
    return choosing + 0.6 * ((errors[:, :-1].sum(1) * is_seen + errors[:, -1]) * shares).sum(1).mean()


def make_examples(folders: list[Path], rng: np.random.Generator) -> TrackingExamples:
    real = (slices_first(read_volume(path)) for path in files_of(folders, "training"))
    scans = [scale_intensity(resample(scan, np.maximum(scan.spacing_mm, 0.9))) for scan in real]
    for each in (generate_background(rng) for _ in range(GENERATED_SCANS)):
        scans.append(Volume(each.voxels.transpose(2, 0, 1), np.diag([each.pixel_mm, each.pixel_mm, each.slice_mm, 1])))
    anatomy = [random_anatomy(scan, rng) for scan in scans for _ in range(BOXES_A_SCAN)]
    return TrackingExamples(
        [needle for _ in range(NEEDLES) if (needle := random_needle(rng))], anatomy, noise_boxes(3000, rng)
    )


def as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    """A view of a kernel whose channels come last."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def train(examples: TrackingExamples, rng: np.random.Generator) -> TipNetwork:
    torch.manual_seed(0)
    device = choose_device()
    network = TipNetwork().to(device, memory_format=torch.channels_last)
    # Muon learns in fewer steps than Adam, and takes only matrices.
    *kernels, last = (each for each in network.parameters() if each.ndim == 4)
    matrices = [as_matrix(each.detach()) for each in kernels]
    optimizers = [
        torch.optim.Muon(matrices, 5e-3, weight_decay=0.04, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([last, *(each for each in network.parameters() if each.ndim == 1)], 4e-3, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 50, 1 - step / STEPS))
        for each in optimizers
    ]
    losses = []
    for step in range(1, STEPS + 1):
        inputs, labels = zip(*(random_example(examples, rng) for _ in range(BATCH)), strict=True)
        with training_precision(device):
            boxes = torch.from_numpy(np.stack(inputs))
            answers = network(boxes.to(device, torch.float32, memory_format=torch.channels_last))
        loss = loss_of(answers, torch.from_numpy(np.array(labels, np.float32)).to(device))
        network.zero_grad()
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = None if kernel.grad is None else as_matrix(kernel.grad)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"Step {step}: loss {np.mean(losses[-200:]):.3f}, {time.process_time():.0f} s", flush=True)
    return network.cpu()


def export(network: TipNetwork, path: Path) -> None:
    network = network.to(memory_format=torch.contiguous_format)
    graph = traced_graph(network, (2, CHANNELS, WIDTH_MM, LENGTH_MM), (0,), optimize=True)
    with replacing(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    made = make_examples([Path(name) for name in sys.argv[2:]], np.random.default_rng(0))
    export(train(made, np.random.default_rng(1)), Path(sys.argv[1]))
