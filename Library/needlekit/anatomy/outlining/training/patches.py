"""Training patches: each a piece of a case that is turned, stretched, warped and shown as another scanner might."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

from needlekit.anatomy.outlining.preparation import SPACING_MM, network_levels
from needlekit.anatomy.outlining.training.cases import GLAND, OutlinedScan
from needlekit.anatomy.outlining.training.drawings import FAR_MM
from needlekit.arrays import Array

SHAPES = ((16, 128, 128), (20, 112, 112), (28, 96, 96))
"""With 8 slices, the coarsest grid is thinner than a kernel, and torch's bfloat16 gradients there can be wrong."""
ANYWHERE_SHARE = 0.2
"""The other patches lie around the gland."""


class Patches:
    def __init__(self, cases: Sequence[OutlinedScan], rng: np.random.Generator) -> None:
        self.cases, self.rng = cases, rng
        self.centres = [_gland_centre(case) for case in cases]
        weights = np.array([case.weight for case in cases])
        self.chances = weights / weights.sum()

    def batch(self, count: int) -> list[torch.Tensor]:
        """Images, and on the network's coarser grid the allowed kinds (none outside the scan) and urethra distances."""
        shape = SHAPES[self.rng.integers(len(SHAPES))]
        patches = [self._patch(index, shape) for index in self.rng.choice(len(self.cases), count, p=self.chances)]
        return [torch.from_numpy(np.stack(part)) for part in zip(*patches, strict=True)]

    def _patch(self, index: int, shape: tuple[int, int, int]) -> tuple[Array, Array, Array]:
        case = self.cases[index]
        places = self._places(case, self.centres[index], shape)
        voxels = torch.from_numpy(case.image.voxels)[None, None]
        image = functional.grid_sample(voxels, places[None], padding_mode="border", align_corners=False)[0, 0].numpy()
        is_scanned = (places.abs().amax(-1) < 1).numpy()
        if self.rng.random() < 0.15:  # A scan that stops short.
            cut = self.rng.integers(1, shape[0] // 3)
            is_scanned[slice(cut) if self.rng.random() < 0.5 else slice(-cut, None)] = False
        coarse = ((places[:, ::2, ::2] + places[:, 1::2, 1::2]) / 2).numpy()
        sizes = case.allowed.shape
        kji = tuple(
            ((coarse[..., 2 - axis] + 1) * size / 2).astype(int).clip(0, size - 1) for axis, size in enumerate(sizes)
        )
        is_known = is_scanned[:, ::2, ::2]
        return (
            network_levels(self._restyled(image) * is_scanned)[None],
            case.allowed[kji] * is_known,
            np.where(is_known, case.urethra_distance_mm[kji], FAR_MM).astype(np.float32),
        )

    def _places(self, case: OutlinedScan, gland_centre: Array, shape: tuple[int, int, int]) -> torch.Tensor:
        """[k, j, i, axis]: where each voxel of the patch lies in the case, from -1 to 1."""
        rng, slice_mm = self.rng, case.image.spacing_mm[2]
        half_mm = case.image.spacing_mm * case.image.voxels.shape[::-1] / 2
        centre_mm = gland_centre * half_mm + rng.normal(0, [10, 13, 14])
        if rng.random() < ANYWHERE_SHARE:
            centre_mm = rng.uniform(-1, 1, 3) * half_mm
        room_mm = np.maximum(half_mm - 0.42 * SPACING_MM * shape[::-1], 4)
        centre_mm = centre_mm.clip(-room_mm, room_mm)
        steps_mm = SPACING_MM * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.06, 3)) * [rng.choice([-1, 1]), 1, 1]
        turn_deg, warp_mm = rng.normal(0, [9, 4, 9]), np.full(3, 2.5)
        if rng.random() < 0.4 and 2.5 < slice_mm < 3.7:  # Whole slices, which stay as sharp as they were scanned.
            turn_deg[:2], warp_mm[2], steps_mm[2] = 0, 0, slice_mm
            centre_mm[2] = np.round((centre_mm[2] + half_mm[2]) / slice_mm) * slice_mm - half_mm[2]
        knots = np.stack(
            np.meshgrid(*(np.linspace(-1, 1, 5) * (size - 1) / 2 for size in shape), indexing="ij")[::-1], -1
        )
        knots_mm = (knots * steps_mm) @ Rotation.from_rotvec(turn_deg, degrees=True).as_matrix().T + centre_mm
        knots_mm += rng.normal(0, warp_mm, knots_mm.shape) * rng.random()
        return _spread(np.moveaxis(knots_mm / half_mm, -1, 0), shape).permute(1, 2, 3, 0)

    def _restyled(self, image: Array) -> Array:
        rng = self.rng
        if rng.random() < 0.3:
            image = ndimage.gaussian_filter(image, [rng.uniform(0, 0.6), *rng.uniform(0.3, 1.0, 2)], truncate=2)
        image = image ** np.float32(np.exp(rng.normal(0, 0.22)))
        image *= _spread(np.exp(rng.normal(rng.normal(0, 0.1), 0.15, (1, 3, 4, 4))), image.shape)[0].numpy()
        if rng.random() < 0.4:
            image += np.float32(rng.uniform(0, 0.2)) * rng.standard_normal(image.shape, np.float32)
        return np.abs(image)


def _spread(knots: Array, shape: tuple[int, ...]) -> torch.Tensor:
    """[channel, k, j, i], interpolated from corner to corner."""
    return functional.interpolate(torch.tensor(knots[None]).float(), shape, mode="trilinear", align_corners=True)[0]


def _gland_centre(case: OutlinedScan) -> Array:
    """Along i, j and k, from -1 to 1."""
    kji = np.argwhere(case.allowed & GLAND)
    return (2 * (kji.mean(0) + 0.5) / case.allowed.shape - 1)[::-1] if len(kji) else np.zeros(3)
