"""Made-up cases in which anatomy does bend the instrument, to show the method where there is something to learn.

Tissues are wavy oblique layers. At a boundary the tip is turned toward the softer side, as light is refracted, and
in white matter it is drawn along the fibres. It also wanders for no visible reason. The tip feels the exact anatomy,
and the models see only its images.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array, transform_points, unit
from needlekit.bending.images import CaseImages, Fibres
from needlekit.bending.rod import across, turn
from needlekit.bending.starts import GUIDED_MM
from needlekit.bending.trials import TrainingPatient
from needlekit.tracks import Track
from needlekit.volume import Volume

TISSUES = ("fluid", "grey matter", "white matter", "deep grey matter")
LOG_STIFFNESS = np.log([0.5, 1.0, 2.0, 1.4])
WHITE = TISSUES.index("white matter")
# Chosen, not measured: together these make a straight line miss by about 5 mm in 100.
REFRACTION_RAD = 0.2
FIBRE_PULL_PER_MM = 0.008
WANDER_PER_MM = 4e-4
WANDER_MEMORY_MM = 10.0
AIM_SD_DEG = 0.25
CONTACTS_MM = 3.5 * np.arange(31)
FINE_STEP_MM = 0.5
VOXEL_MM = 1.5
CORNER_MM, SIZE = np.array([-48.0, -48.0, -9.0]), (65, 65, 86)


@dataclass(frozen=True, eq=False)
class _Head:
    """A made-up head. In its own axes, instruments enter at z = 0 and advance along z."""

    normal: Array
    waves: Array
    phases: Array
    boundaries_mm: Array
    layers: Array
    fibre_axis: Array

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Head":
        tilt, turned = np.radians(rng.uniform(20, 50)), rng.uniform(0, 2 * np.pi)
        return cls(
            np.array([np.sin(tilt) * np.cos(turned), np.sin(tilt) * np.sin(turned), np.cos(tilt)]),
            unit(rng.normal(size=(7, 3))) * 2 * np.pi / rng.uniform(60, 120, (7, 1)),
            rng.uniform(0, 2 * np.pi, 7),
            np.cumsum(rng.uniform(10, 30, 24)) - 90,
            np.cumsum(rng.integers(1, len(TISSUES), 25)) % len(TISSUES),
            unit(rng.normal(size=3)),
        )

    def level_mm(self, points_mm: Array) -> Array:
        return points_mm @ self.normal + 4 * np.sin(points_mm @ self.waves[:3].T + self.phases[:3]).sum(axis=-1)

    def tissue(self, points_mm: Array) -> Array:
        return self.layers[np.searchsorted(self.boundaries_mm, self.level_mm(points_mm))]

    def surface_normal(self, points_mm: Array) -> Array:
        return unit(self.normal + 4 * np.cos(points_mm @ self.waves[:3].T + self.phases[:3]) @ self.waves[:3])

    def fibres(self, points_mm: Array) -> Array:
        swirl = np.sin(points_mm @ self.waves[3:].T + self.phases[3:])
        density = (0.7 + 0.3 * swirl[..., 3]) * (self.tissue(points_mm) == WHITE)
        return unit(self.fibre_axis + 0.5 * swirl[..., :3]) * density[..., None]


def _images(head: _Head, pose: Array) -> CaseImages:
    ijk_to_head = np.diag([VOXEL_MM] * 3 + [1.0])
    ijk_to_head[:3, 3] = CORNER_MM
    points_mm = np.moveaxis(np.indices(SIZE[::-1])[::-1], 0, -1) * VOXEL_MM + CORNER_MM
    levels_mm, ijk_to_ras = head.level_mm(points_mm), pose @ ijk_to_head
    fine_mm = np.linspace(levels_mm.min(), levels_mm.max(), 1000)
    shares = -np.diff(ndtr(fine_mm[:, None] - [-np.inf, *head.boundaries_mm, np.inf]), axis=1)
    nearest = np.rint((levels_mm - fine_mm[0]) / (fine_mm[1] - fine_mm[0])).astype(int)
    probabilities = {
        name: Volume((shares @ (head.layers == index)).astype(np.float32)[nearest], ijk_to_ras)
        for index, name in enumerate(TISSUES)
    }
    tissues = head.layers[np.searchsorted(head.boundaries_mm, levels_mm)].astype(np.uint8)
    peaks = np.zeros((*tissues.shape, 1, 3), dtype=np.float32)
    peaks[tissues == WHITE, 0] = head.fibres(points_mm[tissues == WHITE]) @ pose[:3, :3].T
    regions = Anatomy([LabelLayer.of(Volume(tissues + 1, ijk_to_ras), dict(enumerate(TISSUES, start=1)))])
    return CaseImages(probabilities, regions, Fibres(peaks, ijk_to_ras))


def _insert(head: _Head, entries_mm: Array, tangents: Array, anatomy_bends: float, rng: np.random.Generator) -> Array:
    """Contacts [track, contact, xyz]."""
    path_mm, wander = [entries_mm], rng.normal(0, WANDER_PER_MM, entries_mm.shape)
    kept = np.exp(-FINE_STEP_MM / WANDER_MEMORY_MM)
    for depth_mm in np.arange(0, CONTACTS_MM[-1], FINE_STEP_MM):
        here_mm = path_mm[-1]
        stiffer = LOG_STIFFNESS[head.tissue(here_mm + FINE_STEP_MM * tangents)] - LOG_STIFFNESS[head.tissue(here_mm)]
        normals, fibres = head.surface_normal(here_mm), head.fibres(here_mm)
        refraction = -REFRACTION_RAD * (stiffer * (normals * tangents).sum(axis=1))[:, None] * normals
        cosines = (fibres * tangents).sum(axis=1) / np.linalg.norm(fibres, axis=1).clip(1e-9)
        pull = FINE_STEP_MM * FIBRE_PULL_PER_MM * cosines[:, None] * fibres
        wander = kept * wander + np.sqrt(1 - kept**2) * rng.normal(0, WANDER_PER_MM, wander.shape)
        if depth_mm >= GUIDED_MM:
            tangents = turn(tangents, across(anatomy_bends * (refraction + pull) + FINE_STEP_MM * wander, tangents))
        path_mm.append(here_mm + FINE_STEP_MM * tangents)
    return np.stack(path_mm, axis=1)[:, np.rint(CONTACTS_MM / FINE_STEP_MM).astype(int)]


def generate_case(
    name: str, tracks: int, seed: int, noise_mm: float = 0.2, anatomy_bends: float = 1.0
) -> TrainingPatient:
    """A case with plans and images. Its tracks are 105 mm long: the first six points, and 100 mm more."""
    rng = np.random.default_rng(seed)
    head, pose = _Head.draw(rng), np.eye(4)
    while len(set(head.tissue(np.outer(CONTACTS_MM, [0, 0, 1])))) < len(TISSUES):
        head = _Head.draw(rng)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(0, 30, 3)
    entries_mm, targets_mm = np.pad(rng.uniform(-28, 28, (2, tracks, 2)), ((0, 0), (0, 0), (0, 1)))
    planned = unit(targets_mm + np.array([0, 0, CONTACTS_MM[-1]]) - entries_mm)
    aimed = turn(planned, across(rng.normal(0, np.radians(AIM_SD_DEG), planned.shape), planned))
    contacts_mm = _insert(head, entries_mm, aimed, anatomy_bends, rng)
    contacts_mm = transform_points(pose, contacts_mm + rng.normal(0, noise_mm, contacts_mm.shape))
    plans_mm = transform_points(pose, np.stack([entries_mm, entries_mm + CONTACTS_MM[-1] * planned], axis=1))
    names = [f"E{number + 1}" for number in range(tracks)]
    return TrainingPatient(
        name,
        [Track(name, *each) for each in zip(names, contacts_mm, strict=True)],
        partial(_images, head, pose),
        {each[0]: Track(name, *each) for each in zip(names, plans_mm, strict=True)},
    )


def generate_cases(cases: int, tracks: int = 10, seed: int = 0, anatomy_bends: float = 1.0) -> list[TrainingPatient]:
    return [
        generate_case(f"case{number + 1:02}", tracks, 1000 * seed + number, anatomy_bends=anatomy_bends)
        for number in range(cases)
    ]
