"""A fiducial frame: straight rods that are bright in MRI, in the frame's own coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range
from needlekit.files import read_versioned
from needlekit.procedure.brigham_file import BrighamFile, is_brigham_file
from needlekit.procedure.catalog import device_file
from needlekit.procedure.template import MAX_HOLES

MAX_RODS = 24
BRIGHAM_ROD_DIAMETER_MM = 6.0


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    rods_mm: Array
    """Indexed [rod, end, xyz]. The +z axis points at the patient."""
    rod_diameter_mm: float
    stated_face_centre_mm: Array | None = None

    def __post_init__(self) -> None:
        check_range("The rods' diameter", self.rod_diameter_mm, 1, 15, "mm")
        if self.rods_mm.shape[1:] != (2, 3) or not np.isfinite(self.rods_mm).all():
            raise InputError(f"Each rod of {self.name} needs two ends of three numbers each.")
        check_range("The number of rods", len(self.rods_mm), 3, MAX_RODS)
        check_range("The shortest rod", float(self.lengths_mm.min()), 10, unit="mm")
        if np.linalg.matrix_rank(self.directions, tol=0.1) < 2:
            raise InputError(f"The rods of {self.name} are all parallel, so they cannot fix its depth.")

    @cached_property
    def lengths_mm(self) -> Array:
        return np.linalg.norm(self.rods_mm[:, 1] - self.rods_mm[:, 0], axis=1)

    @cached_property
    def directions(self) -> Array:
        return unit(self.rods_mm[:, 1] - self.rods_mm[:, 0])

    @property
    def axis(self) -> Array:
        """The direction that the rods mostly run along, and that slices should cut across."""
        return np.linalg.svd(self.directions)[2][0]

    @property
    def face_centre_mm(self) -> Array:
        """The middle of the template's face on the operator's side. If not stated, where the rods end along +z."""
        if self.stated_face_centre_mm is not None:
            return self.stated_face_centre_mm
        low, high = self.rods_mm.min(axis=(0, 1)), self.rods_mm.max(axis=(0, 1))
        return np.array([*(low + high)[:2] / 2, high[2]])

    def mirrored(self) -> "Frame":
        return replace(self, rods_mm=self.rods_mm * [-1, 1, 1])

    def offsets_from_rods(self, points_mm: Array) -> Array:
        """From the nearest point of each rod to each point, indexed [..., rod, xyz]."""
        from_start = points_mm[..., None, :] - self.rods_mm[:, 0]
        along = np.clip(np.einsum("...rc,rc->...r", from_start, self.directions), 0, self.lengths_mm)
        return from_start - along[..., None] * self.directions

    def nearest_rods(self, points_mm: Array) -> tuple[Array, Array]:
        """Each point's offset from its nearest rod, and that rod's index."""
        offsets = self.offsets_from_rods(points_mm)
        rods = np.argmin(np.einsum("src,src->sr", offsets, offsets), axis=1)
        return offsets[np.arange(len(rods)), rods], rods


def load_frame(name_or_path: str | Path = "brigham") -> Frame:
    path = device_file("frames", name_or_path)
    if is_brigham_file(path):
        file = BrighamFile.read(path)
        face_centre_mm = file.grid(MAX_HOLES)[1].mean(axis=0) if "template origin" in file.settings else None
        diameter_mm = file.number("fiducial diameter", BRIGHAM_ROD_DIAMETER_MM)
        return Frame(f"{path.stem} frame", file.rods_mm(), diameter_mm, face_centre_mm)
    if path.suffix.lower() == ".txt":
        raise InputError(f'{path.name} has no lines such as "Fiducial 1:", or is not saved as UTF-8 text.')
    content = read_versioned(path, "frame", 1)
    try:
        rods, diameter = np.array(content["rods_mm"], dtype=float), float(content["rod_diameter_mm"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path.name} needs rods_mm, a list of pairs of points, and rod_diameter_mm.") from error
    return Frame(str(content.get("name", path.stem)), rods, diameter)
