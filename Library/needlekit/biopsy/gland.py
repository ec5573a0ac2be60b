"""The gland as a biopsy needs it: a volume that can be scored, and the lesions to sample."""

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.gland import Gland, measure_gland
from needlekit.anatomy.lesions import Lesion
from needlekit.anatomy.segments import Anatomy
from needlekit.biopsy.inputs import POSSIBLE
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissues

TARGET_TO_LESION_MM = 5.0


def find_gland(anatomy: Anatomy, tissues: Tissues | None = None) -> Gland:
    return checked_gland(measure_gland(anatomy, (tissues or Tissues()).for_anatomy(anatomy).role, "volume"))


def checked_gland(gland: Gland) -> Gland:
    """The same gland, or an error if no prostate has its volume."""
    lowest, highest = POSSIBLE["volume"]
    if not lowest <= gland.volume_cc <= highest:
        raise InputError(f"The prostate's segments hold {gland.volume_cc:.1f} cc, outside {lowest:g} to {highest:g}.")
    return gland


def has_target(lesion: Lesion, targets_ras: ArrayLike) -> bool:
    """Whether one of the targets lies in the lesion, or within `TARGET_TO_LESION_MM` of it."""
    targets = np.reshape(targets_ras, (-1, 3))
    return bool((np.linalg.norm(lesion.voxels_ras[:, None] - targets, axis=-1) <= TARGET_TO_LESION_MM).any())


def untargeted_lesions(gland: Gland, targets_ras: ArrayLike) -> list[Lesion]:
    return [lesion for lesion in gland.lesions if not has_target(lesion, targets_ras)]


def count_lesions(gland: Gland | None, targets_ras: ArrayLike) -> int:
    """The targets, and the segmented lesions that have none."""
    return np.size(targets_ras) // 3 + (len(untargeted_lesions(gland, targets_ras)) if gland else 0)
