"""The two networks: Swin UNETRs cut down to train and run on a CPU, and their UNet controls.

Both take [batch, depth, height, width, channel] with an even height and width. The finder's depth is the slices of
a volume. The refiner's is two planes through a needle, which its 2D convolutions keep apart and its attention joins.
"""

import math

import torch
from monai.networks.blocks import MLPBlock
from monai.networks.nets.swin_unetr import WindowAttention
from torch import Tensor, nn
from torch.nn import functional

from needlekit.localization.features import FEATURES
from needlekit.localization.planes import CHANNELS

Triple = tuple[int, int, int]


class Conv(nn.Module):
    """A convolution whose weight is a matrix, as the Muon optimizer needs, laid out channels last."""

    def __init__(self, inputs: int, outputs: int, kernel: Triple, stride: Triple = (1, 1, 1), gain: float = 1.4):
        super().__init__()
        self.kernel, self.stride = kernel, stride
        fan_in = inputs * math.prod(kernel)
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * gain / math.sqrt(fan_in))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), *self.kernel, -1).permute(0, 4, 1, 2, 3)
        padding = [size // 2 for size in self.kernel]
        if self.training and padding[0] and x.shape[2] == 2:
            # oneDNN's bfloat16 weight gradient is wrong when it pads a depth of two itself.
            x, padding[0] = functional.pad(x, (0, 0, 0, 0, 1, 1)), 0
        return functional.conv3d(x, weight, self.bias, self.stride, padding)


class Residual(nn.Module):
    def __init__(self, width: int, kernel: Triple) -> None:
        super().__init__()
        self.conv = Conv(width, width, kernel, gain=0.7)

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv(x) + x).relu_()


class SwinBlock(nn.Module):
    """Windows are shifted by padding, not by rolling under a mask, so that one ONNX graph fits any size."""

    def __init__(self, width: int, window: Triple, shift: Triple) -> None:
        super().__init__()
        self.window, self.shift = window, shift
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = WindowAttention(width, width // 32, window, qkv_bias=True)
        self.mlp = MLPBlock(width, 2 * width, act="RELU")

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 4, 1)
        batch, depth, height, width, channels = x.shape
        (wd, wh, ww), (sd, sh, sw) = self.window, self.shift
        nd, nh, nw = (depth + sd + wd - 1) // wd, (height + sh + wh - 1) // wh, (width + sw + ww - 1) // ww
        padding = (0, 0, sw, nw * ww - width - sw, sh, nh * wh - height - sh, sd, nd * wd - depth - sd)
        windows = functional.pad(self.norm1(x), padding).reshape(batch, nd, wd, nh, wh, nw, ww, channels)
        windows = windows.permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(-1, wd * wh * ww, channels)
        mixed = self.attention(windows, None).reshape(batch, nd, nh, nw, wd, wh, ww, channels)
        mixed = mixed.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(batch, nd * wd, nh * wh, nw * ww, channels)
        x = x + functional.pad(mixed, [-amount for amount in padding])
        return (x + self.mlp(self.norm2(x))).permute(0, 4, 1, 2, 3)


class UShape(nn.Module):
    """Patches of 2 by 2 pixels, three levels, and at the lowest either Swin blocks or convolutions."""

    def __init__(self, inputs: int, outputs: int, widths: Triple, kernel: Triple, bottom: list[nn.Module]) -> None:
        super().__init__()
        top, middle, low = widths
        self.depth_stride = 2 if kernel[0] > 1 else 1
        stride = (self.depth_stride, 2, 2)
        self.encode_top = nn.Sequential(
            Conv(4 * inputs, top, (1, 3, 3)), nn.ReLU(True), Residual(top, kernel), Residual(top, kernel)
        )
        self.encode_middle = nn.Sequential(
            Conv(top, middle, kernel, stride), nn.ReLU(True), Residual(middle, kernel), Residual(middle, kernel)
        )
        self.encode_low = nn.Sequential(
            Conv(middle, low, kernel, stride), nn.ReLU(True), Residual(low, kernel), *bottom
        )
        self.raise_low, self.decode_middle = Conv(low, middle, (1, 1, 1), gain=0.5), Residual(middle, kernel)
        self.raise_middle, self.decode_top = Conv(middle, top, (1, 1, 1), gain=0.7), Residual(top, (1, 3, 3))
        self.head = nn.Linear(top, 4 * outputs)
        nn.init.constant_(self.head.bias, -4.0)

    def enlarge(self, x: Tensor, like: Tensor) -> Tensor:
        if self.training:
            return functional.interpolate(x, like.shape[2:])
        # The same, in the form that ONNX Runtime does quickly: whole runs of channels are copied.
        x = x.permute(0, 2, 3, 4, 1)
        for axis, stride in ((3, 2), (2, 2), (1, self.depth_stride)):
            x = x.index_select(axis, torch.arange(like.shape[axis + 1], device=x.device) // stride)
        return x.permute(0, 4, 1, 2, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Maps of logits [batch, map, depth, height, width], and the lowest level's features."""
        batch, depth, height, width, inputs = x.shape
        patches = x.reshape(batch, depth, height // 2, 2, width // 2, 2 * inputs).transpose(3, 4)
        top = self.encode_top(patches.reshape(batch, depth, height // 2, width // 2, -1).permute(0, 4, 1, 2, 3))
        middle = self.encode_middle(top)
        low = self.encode_low(middle)
        middle = self.decode_middle(middle + self.enlarge(self.raise_low(low), middle))
        top = self.decode_top(top + self.enlarge(self.raise_middle(middle), top))
        maps = self.head(top.permute(0, 2, 3, 4, 1)).float()
        maps = maps.reshape(batch, depth, height // 2, width // 2, -1, 2, 2).permute(0, 4, 1, 2, 5, 3, 6)
        return maps.reshape(batch, -1, depth, height, width), low


class Finder(nn.Module):
    """From `features.finder_input` to the logit that a voxel lies on a needle's centre line."""

    def __init__(self, swin: bool = True) -> None:
        super().__init__()
        bottom: list[nn.Module] = [
            SwinBlock(64, (2, 4, 4), shift) if swin else Residual(64, (3, 3, 3)) for shift in ((0, 0, 0), (1, 2, 2))
        ]
        self.body = UShape(FEATURES, 1, (32, 48, 64), (3, 3, 3), bottom)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)[0]


class Refiner(nn.Module):
    """From two planes to maps of the centre line, tip and void, and two logits: a needle is here, and its tip is."""

    def __init__(self, swin: bool = True) -> None:
        super().__init__()
        bottom: list[nn.Module] = [
            SwinBlock(96, (2, 6, 4), shift) if swin else Residual(96, (1, 3, 3)) for shift in ((0, 0, 0), (0, 3, 0))
        ]
        self.body = UShape(CHANNELS, 3, (32, 64, 96), (1, 3, 3), bottom)
        self.judge = nn.Sequential(nn.LayerNorm(192), nn.Linear(192, 64), nn.ReLU())
        self.head = nn.Linear(64, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps, low = self.body(x)
        low = low.float().flatten(2)
        return maps, self.head(self.judge(torch.cat([low.mean(2), low.amax(2)], 1))).float()


def build(swin: bool = True) -> nn.ModuleDict:
    return nn.ModuleDict({"finder": Finder(swin), "refiner": Refiner(swin)})
