"""The real scans with all that is known of each voxel.

No scan has every organ outlined, so a voxel's label is the set of kinds that it may be, with a bit for each.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.anatomy.outlining.organs import BONE_REACH_MM, NEIGHBOURS, ZONES, Kind
from needlekit.anatomy.outlining.preparation import SPACING_MM, axial, evened
from needlekit.anatomy.outlining.training.drawings import FAR_MM, Drawing, OrganDrawing, read_drawings
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.held_out import TEST_PATIENTS
from needlekit.resampling import resample_onto
from needlekit.volume import Volume, read_volume

FOREIGN_SCANS = ("ProstateX-0000_gre3d_pd", "ProstateX-0218_vibe_fa10", "TCGA-LIHC_liver_t1_vibe")
PHANTOMS = 8
BACKGROUND_ZONES = {"ProstateX-0000": "ProstateX-0000_zones", "ProstateX-0004": "ProstateX-0004_zones_urethra"}
EXPERT_URETHRA = 3
SYMPHYSIS_MM = 5.0
"""Gaps in the bone up to twice this wide are closed, since the joint between the pubic bones also stops a needle."""


def bits(*kinds: Kind) -> np.uint8:
    return np.uint8(sum(1 << kind for kind in kinds))


GLAND, NOT_GLAND = bits(*ZONES), bits(Kind.OTHER, *NEIGHBOURS)


@dataclass(frozen=True, eq=False)
class OutlinedScan:
    """In axial order. The arrays cover the same field, and have the scan's own slices."""

    name: str
    weight: float
    """How often it is trained on: more where more of it is known, and most where experts outlined it."""
    image: Volume
    allowed: Array
    urethra_distance_mm: Array
    """Within the slice, to the urethra's centre."""


def expert_mask(data: Path, name: str, kind: str, scan: Volume) -> Array | None:
    """`kind` is `gland` or `zones`."""
    path = data / "prostates" / f"{name}_{kind}.nrrd"
    if name in BACKGROUND_ZONES:
        path = data / "segmentations" / f"{BACKGROUND_ZONES[name]}.nrrd"
    return resample_onto(read_volume(path), scan, nearest=True).voxels if path.is_file() else None


def scan_paths(data: Path) -> dict[str, Path]:
    """The axial T2 of every patient who is not set aside."""
    if not (data / "prostates").is_dir():
        raise InputError(f"{data} is not the folder of real data: it has no folder prostates.")
    paths = sorted(path for pattern in ("*_t2.nrrd", "*_t2_tra.nrrd") for path in data.glob(f"[pb]*s/{pattern}"))
    return {name: path for path in paths if (name := path.name.partition("_t2")[0]) not in TEST_PATIENTS}


def read_cases(data: Path) -> list[OutlinedScan]:
    drawings, cases = read_drawings(), []
    for name, path in scan_paths(data).items():
        scan = read_volume(path)
        gland, zones = (expert_mask(data, name, kind, scan) for kind in ("gland", "zones"))
        if gland is not None or name in drawings:
            weight = 2.0 * (gland is not None) + 2.0 * (zones is not None) + 1.0 * (name in drawings)
            cases.append(_case(name, weight, scan, *labels(scan, gland, zones, drawings.get(name, {}))))
    foreign = {name: read_volume(data / "backgrounds" / f"{name}.nrrd") for name in FOREIGN_SCANS}
    foreign |= {f"phantom {seed}": _phantom(np.random.default_rng(seed)) for seed in range(PHANTOMS)}
    for name, scan in foreign.items():
        shape, weight = scan.voxels.shape, 2.0 if name in FOREIGN_SCANS else 0.3
        cases.append(_case(name, weight, scan, np.full(shape, bits(Kind.FOREIGN)), np.full(shape, FAR_MM)))
    return cases


def _phantom(rng: np.random.Generator) -> Volume:
    """Balls and rods in air, with noise: things that are round and are no prostate."""
    k, j, i = np.ogrid[-30:30:3, -70:70, -70:70]
    voxels = np.zeros((20, 140, 140))
    for radius_mm in np.sort(rng.uniform(1.5, 8, rng.integers(1, 12)) ** 2)[::-1]:
        x, y, z = rng.normal(0, [22, 22, 8])
        is_inside = (i - x) ** 2 + (j - y) ** 2 + rng.integers(2) * (k - z) ** 2 < radius_mm**2
        voxels[is_inside] = rng.random()
    noise = rng.normal(0, rng.uniform(0.005, 0.08), (2, *voxels.shape))
    return Volume(np.hypot(voxels + noise[0], noise[1]), np.diag([*SPACING_MM, 1.0]))


def generated_case(scan: Volume, label_image: Array, names: Mapping[int, str]) -> OutlinedScan:
    """A generated pelvis, whose labels are named as the roles are."""
    by_name = {kind.role.words: bits(kind) for kind in ZONES + NEIGHBOURS}
    by_name |= {"lesion": GLAND, "urethra": GLAND | bits(Kind.OTHER)}
    allowed = np.full(label_image.shape, bits(Kind.OTHER))
    distance_mm = np.full(label_image.shape, FAR_MM)
    j, i = np.ogrid[: label_image.shape[1], : label_image.shape[2]]
    for label, name in names.items():
        mask = label_image == label
        allowed[mask] = by_name.get(name.lower(), bits(Kind.OTHER))
        for index in np.flatnonzero(mask.any((1, 2))) if name.lower() == "urethra" else ():
            row, column = np.argwhere(mask[index]).mean(0)
            distance_mm[index] = np.hypot((j - row) * scan.spacing_mm[1], (i - column) * scan.spacing_mm[0])
    return _case("generated pelvis", 2.0, scan, allowed, distance_mm)


def _case(name: str, weight: float, scan: Volume, allowed: Array, urethra_distance_mm: Array) -> OutlinedScan:
    image, *known = (
        axial(Volume(voxels, scan.ijk_to_ras))
        for voxels in (scan.voxels, allowed, urethra_distance_mm.astype(np.float16))
    )
    image = evened(image, np.array([*SPACING_MM[:2], image.spacing_mm[2]]))
    return OutlinedScan(name, weight, image, *(np.ascontiguousarray(volume.voxels) for volume in known))


def labels(
    scan: Volume, gland: Array | None, zones: Array | None, slices: dict[int, list[OrganDrawing]]
) -> tuple[Array, Array]:
    """The kinds that each voxel may be, and its distance from the urethra. Experts' outlines take priority."""
    drawing = Drawing(scan, slices)
    allowed = _drawn_neighbours(drawing) if slices else np.full(scan.voxels.shape, NOT_GLAND)
    sure, possible = drawing.extent("gland", 2.5) if gland is None else (gland > 0, gland > 0)
    allowed[possible] |= GLAND
    allowed[sure] = GLAND
    if zones is None:
        _add_drawn_zones(allowed, drawing)
    else:
        # The gland and the zones are by different experts. Where they disagree, either may be right.
        zone = np.select([zones == 1, zones == EXPERT_URETHRA], [bits(ZONES[0]), GLAND], bits(ZONES[1]))
        allowed = np.where(zones > 0, allowed & NOT_GLAND | zone, allowed)
        allowed[sure & (zones == 0)] |= bits(Kind.OTHER)
    x, y = drawing.pixels_mm
    distance_mm = [np.hypot(x - centre[0], y - centre[1]) for centre in drawing.urethra_mm()]
    return allowed, np.nan_to_num(distance_mm, nan=FAR_MM)


def _drawn_neighbours(drawing: Drawing) -> Array:
    sure, possible = np.zeros((2, *drawing.scan.voxels.shape), np.uint8)
    for kind in NEIGHBOURS:
        is_sure, is_possible = drawing.extent(kind.role, 0.5, SYMPHYSIS_MM if kind is Kind.BONE else 0.0)
        sure[is_sure] |= bits(kind)
        possible[is_possible] |= bits(kind)
    allowed = np.where(sure > 0, sure, possible | bits(Kind.OTHER))
    allowed[drawing.extent("unknown", 0.0)[1]] = NOT_GLAND
    beyond_mm = drawing.beyond_window_mm()
    allowed[:, (beyond_mm > 0) & (beyond_mm < 25)] |= bits(Kind.OTHER, Kind.RECTUM, Kind.BLADDER, Kind.BONE)
    marks_mm = drawing.urethra_mm()[:, 0]
    midline_mm = np.nanmean(marks_mm) if np.isfinite(marks_mm).any() else 0.0
    allowed[:, :, np.abs(drawing.pixels_mm[0][0] - midline_mm) > BONE_REACH_MM] |= bits(Kind.BONE)
    return allowed


def _add_drawn_zones(allowed: Array, drawing: Drawing) -> None:
    """On key slices only. In front of a drawn transition zone lies stroma, which may be counted with either zone."""
    y = drawing.pixels_mm[1]
    for index in drawing.slices:
        if (inner := drawing.mask("transition-zone", index)).any():
            distance_mm, is_gland = drawing.distance_mm(inner), allowed[index] == GLAND
            is_behind = y > y[inner.any(1)].mean()
            allowed[index][is_gland & (distance_mm < -1)] = bits(Kind.TRANSITION_ZONE)
            allowed[index][is_gland & (distance_mm > 1.5) & is_behind] = bits(Kind.PERIPHERAL_ZONE)
