"""Makes the tracker's network again: python -m needlekit.localization.tracking.training OUT.onnx SCAN...

The scans must be free of needles. Those of the held-out patients are left out.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from needlekit.arrays import Array
from needlekit.files import replacing
from needlekit.held_out import TEST_PATIENTS
from needlekit.intensity import scale_intensity
from needlekit.localization.grids import slices_first
from needlekit.localization.tracking.boxes import CELL_MM, LAYERS_MM, network_input
from needlekit.localization.tracking.examples import (
    LENGTH_MM,
    WIDTH_MM,
    DrawnNeedle,
    random_anatomy,
    random_batch,
    random_needle,
)
from needlekit.onnx_models import traced_graph
from needlekit.resampling import resample
from needlekit.volume import read_volume

NEEDLES, BOXES_A_SCAN, STEPS, BATCH, SHAPE = 12000, 90, 9000, 32, (32, 64)


def convolve(before: int, after: int, kernel: int = 3, stride: int = 1, reach: int = 1) -> nn.Sequential:
    """`reach` spreads the kernel along the needle."""
    padding = (kernel - 1) // 2
    convolution = nn.Conv2d(before, after, kernel, stride, (padding, padding * reach), (1, reach), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class TipNetwork(nn.Module):
    """For each cell: the log odds of the tip there against no tip at all, its offset from the cell, and two slopes."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolve(2 * len(LAYERS_MM), 32, 4, CELL_MM), convolve(32, 32))
        self.down = convolve(32, 48, 2, 2)
        self.coarse = nn.ModuleList(convolve(48, 48, reach=reach) for reach in (1, 2, 4))
        self.up = nn.ConvTranspose2d(48, 32, 2, 2)
        self.head = nn.Sequential(convolve(32, 32), nn.Conv2d(32, 6, 1))

    def forward(self, boxes: torch.Tensor) -> torch.Tensor:
        fine = self.fine(boxes)
        coarse = self.down(fine)
        for layer in self.coarse:
            coarse = coarse + layer(coarse)
        answer = self.head(fine + self.up(coarse)).float()
        return torch.cat([3 * answer[:, :1] - 6, 2 * answer[:, 1:4], 0.1 * answer[:, 4:]], 1)


def loss_of(answers: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    is_seen = ~places[:, 0].isnan()
    rows, columns = torch.meshgrid(*(CELL_MM * torch.arange(size) + 0.5 for size in answers.shape[2:]), indexing="ij")
    wanted = places.nan_to_num()[:, :, None, None] - torch.stack([columns, rows, *[0 * rows] * 3])
    shares = (-wanted[:, :2].square().sum(1) / 2).flatten(1).softmax(1) * is_seen[:, None]
    odds = nn.functional.pad(answers[:, 0].flatten(1), (0, 1))
    choosing = nn.functional.cross_entropy(odds, torch.cat([shares, ~is_seen[:, None]], 1))
    errors = (answers[:, 1:] - wanted) * torch.tensor([1, 1, 0.7, 6, 4])[:, None, None]
    placing = nn.functional.smooth_l1_loss(errors, 0 * errors, reduction="none", beta=0.5).sum(1).flatten(1)
    return choosing + 0.6 * (placing * shares).sum(1).mean()


def make_examples(paths: list[Path], rng: np.random.Generator) -> tuple[list[DrawnNeedle], list[Array]]:
    anatomy = []
    for path in (each for each in paths if not each.name.startswith(TEST_PATIENTS)):
        scan = slices_first(read_volume(path))
        scan = scale_intensity(resample(scan, np.maximum(scan.spacing_mm, 0.9)))
        anatomy += [random_anatomy(scan, rng) for _ in range(BOXES_A_SCAN)]
    return [needle for _ in range(NEEDLES) if (needle := random_needle(rng))], anatomy


def train(needles: list[DrawnNeedle], anatomy: list[Array], rng: np.random.Generator) -> TipNetwork:
    torch.manual_seed(0)
    white = rng.standard_normal((200, len(LAYERS_MM), WIDTH_MM, LENGTH_MM), np.float32)
    noise = np.array([ndimage.gaussian_filter(each, [0, *[rng.uniform(0, 0.8)] * 2]) for each in white])
    noise /= noise.std((1, 2, 3), keepdims=True)
    network = TipNetwork().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=STEPS, pct_start=0.1)
    losses = []
    for step in range(1, STEPS + 1):
        boxes, places = random_batch(needles, anatomy, noise, BATCH, SHAPE, rng)
        with torch.autocast("cpu", torch.bfloat16):
            answers = network(torch.from_numpy(network_input(boxes)).contiguous(memory_format=torch.channels_last))
        loss = loss_of(answers, torch.from_numpy(places))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"Step {step}: loss {np.mean(losses[-200:]):.3f}, {time.process_time():.0f} s", flush=True)
    return network


def export(network: TipNetwork, path: Path) -> None:
    network = network.to(memory_format=torch.contiguous_format)
    graph = traced_graph(network, (2, 2 * len(LAYERS_MM), *SHAPE), (0, 2, 3), optimize=True)
    with replacing(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    examples = make_examples([Path(name) for name in sys.argv[2:]], generator)
    export(train(*examples, generator), Path(sys.argv[1]))
