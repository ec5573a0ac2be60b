"""What each network is asked to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from needlekit.localization.planes import ACROSS_MM, ALONG_MM


def overlap_loss(logits: Tensor, target: Tensor, weight: float) -> Tensor:
    """Cross entropy and soft Dice over the whole batch, in which many scans have no needle."""
    guess = logits.sigmoid()
    dice = (2 * (guess * target).sum() + 1) / (guess.square().sum() + target.square().sum() + 1)
    return weight * functional.binary_cross_entropy_with_logits(logits, target) + 1 - dice


def place_loss(logits: Tensor, places_mm: Tensor, truth_mm: Tensor) -> Tensor:
    """For a distribution over places: its cross entropy to a narrow bell, and the miss of its mean near the truth."""
    offsets_mm = places_mm - truth_mm[:, None]
    entropy = functional.cross_entropy(logits, (-0.5 * (offsets_mm / 0.6) ** 2).softmax(1), reduction="sum")
    near = logits.masked_fill(offsets_mm.abs() > 4, -1e4).softmax(1)
    return (entropy + (near * offsets_mm).sum(1).abs().sum()) / max(len(logits), 1)


def finder_losses(logits: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """A miss costs more than a false alarm, which the refiner can still dismiss."""
    missed = (batch["heat"] * functional.softplus(-logits)).mean()
    return {"heat": overlap_loss(logits, batch["heat"], 25) + 40 * missed}


def refiner_losses(outputs: tuple[Tensor, Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
    maps, verdicts = outputs
    centre, tip, void = maps.unbind(1)
    across_mm, along_mm = (torch.as_tensor(places, device=maps.device) for places in (ACROSS_MM, ALONG_MM))
    known = (batch["verdicts"] >= 0).float()
    reached = batch["centre"].abs() < 12
    usable = known[:, :1, None].expand_as(reached)
    traced, tipped = reached & (usable > 0), batch["verdicts"][:, 1] == 1
    entropy = functional.binary_cross_entropy_with_logits
    return {
        "verdict": 2 * entropy(verdicts, batch["verdicts"].clamp(min=0), known),
        "reach": 1.5 * entropy(centre.logsumexp(-1), reached.float(), usable),
        "centre": 0.9 * place_loss(centre[traced], across_mm, batch["centre"][traced]),
        "tip": 0.7 * place_loss(tip.logsumexp(-1).sum(1)[tipped], along_mm, batch["tip_mm"][tipped]),
        "void": 0.35 * overlap_loss(void, batch["void"], 4),
    }
