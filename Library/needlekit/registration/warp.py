"""The result of a deformable registration: what carries points and images from an earlier scan to today's."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from needlekit.arrays import Array, transform_points
from needlekit.directions import in_words
from needlekit.errors import InputError
from needlekit.registration.extent import nearest_inside, points_ras
from needlekit.registration.pose import turn_deg
from needlekit.registration.separable import centred_grid
from needlekit.volume import LPS_TO_RAS, Volume, check_size

ERROR_PER_MM_UNSEEN = 0.3
"""How fast the error grows with the distance from what both scans show."""
RADIUS95_SDS_3D = 2.8
"""The radius of the ball that holds 95% of a round Gaussian."""
MAX_INVERSION_ROUNDS = 400
FIELD_STEP_MM = 2.0
LABEL_STEP_MM = 0.75
MAX_SPLIT_VOXELS = 10_000_000


@dataclass(frozen=True, eq=False)
class Warp:
    rigid: Array
    """The rigid motion from the earlier scan to today's that is nearest to the warp round `centre_ras`."""
    centre_ras: Array
    """On today's scan, the middle of what both scans show."""
    pose: Array
    """Today's point x is the earlier scan's point pose(x + displacement(x))."""
    coefficients_mm: Array
    """The displacement's cubic B-spline along R, A and S, as [3, k, j, i] on the grid of `errors`."""
    errors: Volume
    """The 95% error in mm, on today's scan."""
    today_shape: Array
    today_ijk_to_ras: Array
    deformation_mm: float
    """The most that the warp departs from `rigid` round the centre."""
    match: float
    """The correlation of the two scans' fine detail round the centre."""

    @property
    def sentence(self) -> str:
        earlier_ras = self.carry_back(self.centre_ras)
        return (
            f"Since the earlier scan, the anatomy has moved {in_words(self.centre_ras - earlier_ras)}, "
            f"turned {turn_deg(self.rigid):.0f}° and deformed by up to {self.deformation_mm:.0f} mm. "
            f"A point near the middle is carried to within {self.error95_mm(earlier_ras):.1f} mm (95%)."
        )

    def carry(self, points_ras: ArrayLike) -> Array:
        """From the earlier scan to today's."""
        points = np.asarray(points_ras, dtype=float)
        wanted = transform_points(np.linalg.inv(self.pose), points.reshape(-1, 3))
        found, unsettled = wanted.copy(), np.arange(len(wanted))
        for _ in range(MAX_INVERSION_ROUNDS):
            miss = wanted[unsettled] - found[unsettled] - self.displacement_mm(found[unsettled])
            found[unsettled] += 0.5 * miss
            unsettled = unsettled[np.abs(miss).max(axis=1, initial=0) > 1e-4]
            if not len(unsettled):
                return found.reshape(points.shape)
        raise InputError("The registration is too distorted there to carry a point. Correct it with landmarks.")

    def carry_back(self, points_ras: ArrayLike) -> Array:
        """From today's scan to the earlier one."""
        points = np.asarray(points_ras, dtype=float)
        return transform_points(self.pose, points + self.displacement_mm(points))

    def error95_mm(self, points_ras: ArrayLike) -> Array:
        """For points of the earlier scan: the distance from where they are carried that holds the truth in 95%."""
        carried = self.carry(points_ras)
        nearest = nearest_inside(self.errors, carried)
        return self.errors.sample(nearest) + ERROR_PER_MM_UNSEEN * np.linalg.norm(carried - nearest, axis=-1)

    def error_sd_mm(self, point_ras: ArrayLike) -> float:
        """The same error for one point, as a standard deviation along each axis."""
        return float(self.error95_mm(point_ras)) / RADIUS95_SDS_3D

    def resample(self, volume: Volume, labels: bool = False, onto: Volume | None = None) -> Volume:
        """Carry an image or labels from the earlier study to today's position. Voxels that it does not cover are 0.

        Without `onto`, an image goes onto the grid of today's scan, and labels onto a tight grid as fine as their own.
        """
        if onto is None:
            today = Volume(np.broadcast_to(np.uint8(0), tuple(self.today_shape)), self.today_ijk_to_ras)
            onto = self._grid_round(volume) if labels else today
        dtype = volume.voxels.dtype if labels else np.dtype(np.float32)
        image = Volume(volume.voxels.astype(np.uint8 if dtype.kind == "b" else dtype, copy=False), volume.ijk_to_ras)
        # The displacement is sampled finely enough for ITK to interpolate it linearly.
        grid = centred_grid(onto, np.maximum(onto.spacing_mm[::-1], FIELD_STEP_MM), margin_steps=1)
        blank = Volume(np.zeros(onto.voxels.shape, np.uint8), onto.ijk_to_ras).to_sitk()
        moved = sitk.Resample(
            image.to_sitk(), blank, self.itk_transform(grid), sitk.sitkNearestNeighbor if labels else sitk.sitkLinear
        )
        return Volume(sitk.GetArrayFromImage(moved).astype(dtype, copy=False), onto.ijk_to_ras)

    def itk_transform(self, grid: Volume) -> sitk.Transform:
        """From today's points to the earlier scan's, in LPS, with the displacement held on `grid`."""
        field = sitk.GetImageFromArray(self.displacement_mm(points_ras(grid)) @ LPS_TO_RAS[:3, :3], isVector=True)
        field.CopyInformation(grid.to_sitk())
        pose = LPS_TO_RAS @ self.pose @ LPS_TO_RAS
        steps = [sitk.AffineTransform(pose[:3, :3].ravel(), pose[:3, 3]), sitk.DisplacementFieldTransform(field)]
        return sitk.CompositeTransform(steps)

    def displacement_mm(self, points: Array) -> Array:
        kji = self.errors.to_ijk(points.reshape(-1, 3)).T[::-1]
        moves = [
            ndimage.map_coordinates(each, kji, float, mode="nearest", prefilter=False) for each in self.coefficients_mm
        ]
        return np.stack(moves, axis=-1).reshape(points.shape)

    def _grid_round(self, labels: Volume) -> Volume:
        """A grid that just holds the carried labels, along their own turned axes.

        Thick slices are split, because labels are resampled by nearest neighbour.
        """
        turned = Volume(labels.voxels, self.rigid @ labels.ijk_to_ras)
        marked = labels.voxels != 0
        surface_ras = labels.to_ras(np.argwhere(marked & ~ndimage.binary_erosion(marked))[:, ::-1])
        if not len(surface_ras):
            return turned.on_grid(np.zeros((1, 1, 1)), [0, 0, 0])
        ijk = turned.to_ijk(self.carry(np.unique(np.rint(surface_ras / 2), axis=0) * 2))
        margin = 1.5 + 3 / labels.spacing_mm
        first, last = np.floor(ijk.min(axis=0) - margin), np.ceil(ijk.max(axis=0) + margin)
        splits = np.ceil(labels.spacing_mm / LABEL_STEP_MM - 0.05)
        if np.prod((last - first) * splits) > MAX_SPLIT_VOXELS:
            splits = np.ones(3)
        shape = tuple(((last - first) * splits + 1).astype(int)[::-1].tolist())
        check_size(shape, "The carried segmentation")
        grid = turned.on_grid(np.broadcast_to(np.uint8(0), shape), first)
        return Volume(grid.voxels, grid.ijk_to_ras @ np.diag([*1 / splits, 1]))
