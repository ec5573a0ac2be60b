"""Losses for labels that name only the kinds that a voxel may be."""

import torch

from needlekit.anatomy.outlining.organs import NEIGHBOURS, URETHRA_CHANNEL, ZONES, Kind

URETHRA_SPREAD_MM = 1.5
_MAY_BE = ((torch.arange(256)[:, None] >> torch.arange(len(Kind))) & 1).float()
_GROUPS = torch.tensor([[kind in group for group in (ZONES, *zip(ZONES + NEIGHBOURS))] for kind in Kind]).float()
_GROUP_WEIGHTS = torch.tensor([1.5, 0.4, 0.3, 0.2, 0.2, 0.2, 0.2])
"""For the Dice of the whole gland, each zone and each neighbour."""


def loss(outputs: torch.Tensor, allowed: torch.Tensor, urethra_distance_mm: torch.Tensor) -> torch.Tensor:
    outputs = outputs.movedim(1, -1).float()
    chances = outputs[..., :URETHRA_CHANNEL].softmax(-1).flatten(1, 3)
    may_be = _MAY_BE.to(allowed.device)[allowed.flatten(1).long()]
    is_scanned = allowed.flatten(1) > 0
    surprise = -(((chances * may_be).sum(-1) + 1e-6).log() * is_scanned).mean()
    urethra = _urethra_loss(outputs[..., URETHRA_CHANNEL], urethra_distance_mm)
    return 2 * surprise + _dice_loss(chances, may_be) + 0.1 * urethra


def _dice_loss(chances: torch.Tensor, may_be: torch.Tensor) -> torch.Tensor:
    """Over the voxels that surely are in a group of kinds, or surely are not."""
    groups, weights = _GROUPS.to(chances.device), _GROUP_WEIGHTS.to(chances.device)
    may_be_in, may_be_out = may_be @ groups > 0, may_be @ (1 - groups) > 0
    truth, predicted = (may_be_in & ~may_be_out).float(), (chances @ groups) * (may_be_in ^ may_be_out)
    sizes = truth.sum(1)
    dice = (2 * (truth * predicted).sum(1) + 50) / (sizes + predicted.sum(1) + 50)
    return ((1 - dice) * (sizes > 50) * weights).sum(1).mean()


def _urethra_loss(scores: torch.Tensor, distance_mm: torch.Tensor) -> torch.Tensor:
    """The pixels of a slice compete to be the urethra's centre."""
    target = torch.exp(-0.5 * (distance_mm.clamp(max=10) / URETHRA_SPREAD_MM) ** 2).flatten(2)
    is_marked = target.sum(-1) > 1
    target = target[is_marked] / target[is_marked].sum(-1, keepdim=True)
    return -(target * scores.flatten(2)[is_marked].log_softmax(-1)).sum() / max(len(target), 8)
