"""A small 3D UNet. It reads pixels of 1 mm and answers in pixels of 2 mm, which makes it four times as cheap."""

import torch
from torch import nn

from needlekit.anatomy.outlining.organs import CHANNELS

Size = tuple[int, int, int]
IN_PLANE, ACROSS = (1, 3, 3), (3, 3, 3)


def normalised(convolution: nn.Module) -> nn.Sequential:
    # Batch statistics become constants, so the answer at a place does not depend on how large the scan is.
    return nn.Sequential(convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU(inplace=True))


def convolve(width: int, kernel: Size) -> nn.Sequential:
    return normalised(nn.Conv3d(width, width, kernel, padding=tuple(size // 2 for size in kernel), bias=False))


class Level(nn.Module):
    """Goes down to a coarser grid, works there, and adds what it found to the finer one."""

    def __init__(self, outer: int, width: int, stride: Size, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            normalised(nn.Conv3d(outer, width, stride, stride, bias=False)),
            *layers,
            normalised(nn.ConvTranspose3d(width, outer, stride, stride, bias=False)),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.layers(features)


def build() -> nn.Sequential:
    """From [scan, 1, k, j, i] to [scan, channel, k, j / 2, i / 2]."""
    at_16_mm = Level(96, 128, (2, 2, 2), convolve(128, ACROSS), convolve(128, ACROSS))
    at_8_mm = Level(64, 96, (2, 2, 2), convolve(96, ACROSS), at_16_mm, convolve(96, ACROSS))
    at_4_mm = Level(32, 64, (1, 2, 2), convolve(64, IN_PLANE), convolve(64, (3, 1, 1)), at_8_mm, convolve(64, ACROSS))
    return nn.Sequential(
        normalised(nn.Conv3d(1, 32, (1, 4, 4), (1, 2, 2), (0, 1, 1), bias=False)),
        convolve(32, IN_PLANE),
        at_4_mm,
        convolve(32, IN_PLANE),
        nn.Conv3d(32, CHANNELS, 1),
    )
