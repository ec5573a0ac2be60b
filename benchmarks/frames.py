"""Whether a frame's stated error at the gland holds, on real and on generated scans.

python benchmarks/frames.py DATA_FOLDER [ZFRAME003_TXT]
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import ndimage

from needlekit.arrays import Array, transform_points
from needlekit.errors import InputError
from needlekit.procedure.frame import Frame, load_frame
from needlekit.procedure.frame_error import GRID_CORNERS_MM
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.procedure.template import GLAND_DEPTH_MM
from needlekit.procedure.zframe import register_frame
from needlekit.registration.pose import rigid, turn_deg
from needlekit.volume import Volume, read_volume

BASELINE = rigid(np.radians([-0.94, 0.25, 0.55]), np.array([-6.81, 17.54, -102.26]))
"""SlicerZFrameRegistration's pose for masked.nrrd."""


def apart_at_gland_mm(frame: Frame, pose: Array, other: Array) -> float:
    points_mm = frame.face_centre_mm + GRID_CORNERS_MM + [0, 0, GLAND_DEPTH_MM]
    offsets_mm = transform_points(np.linalg.inv(pose) @ other, points_mm) - points_mm
    return float(np.linalg.norm(offsets_mm[:, :2], axis=1).max())


def score(name: str, frame: Frame, trials: Iterable[tuple[Volume, Array]]) -> None:
    rows, refused = [], 0
    for scan, true_pose in trials:
        try:
            fit = register_frame(scan, frame)
            rows.append((apart_at_gland_mm(frame, true_pose, fit.frame_to_ras), fit.error95_mm))
        except InputError:
            refused += 1
    errors_mm, stated_mm = np.transpose(rows)
    print(
        f"{name}: {refused} refused; holds in {np.sum(errors_mm <= stated_mm)} of {len(rows)}; error median "
        f"{np.median(errors_mm):.2f}, most {errors_mm.max():.2f}; stated median {np.median(stated_mm):.2f} mm"
    )


def real(path: Path, frame: Frame) -> None:
    scan = read_volume(path)
    whole = register_frame(scan, frame)
    print(f"{path.name}: origin {whole.frame_to_ras[:3, 3].round(2)}, residual {whole.rms_mm:.2f} mm.")
    print(f"  {whole.error_sentence}")
    if path.stem == "masked":
        error = np.linalg.inv(BASELINE) @ whole.frame_to_ras
        print(f"  from the baseline: {np.linalg.norm(error[:3, 3]):.2f} mm, {turn_deg(error):.2f}°, ", end="")
        print(f"{apart_at_gland_mm(frame, BASELINE, whole.frame_to_ras):.1f} mm at the gland")
    runs = [(first, end) for first, end in combinations(range(len(scan.voxels) + 1), 2) if end - first >= 3]
    subsets = ((scan.on_grid(scan.voxels[first:end], [0, 0, first]), whole.frame_to_ras) for first, end in runs)
    score("  every run of 3 slices or more", frame, subsets)


def generated(frame: Frame, distortion_mm: float) -> Iterator[tuple[Volume, Array]]:
    """Scans of 5 to 14 slices, warped by a smooth random field of that standard deviation in each slice's plane."""
    rng = np.random.default_rng(0)
    for seed in range(60):
        pose = rigid(np.radians(rng.uniform(-8, 8, 3)), rng.uniform(-20, 20, 3))
        scan = generate_frame_scan(frame, pose, rng.uniform(7, 25), seed)
        kji = np.indices(scan.voxels.shape).astype(float)
        for axis in (1, 2):
            knots = rng.normal(0, distortion_mm, (4, 4, 5))
            kji[axis] += ndimage.zoom(knots, np.divide(scan.voxels.shape, knots.shape), order=2)
        voxels = ndimage.map_coordinates(scan.voxels, kji, order=1, mode="nearest")
        first = int(rng.integers(0, 5))
        yield scan.on_grid(voxels[first : first + rng.integers(5, 15)], [0, 0, first]), pose


def without_the_frame(data: Path) -> None:
    others = [data / "zframe/axial_tse.nrrd", *sorted((data / "backgrounds").glob("*.nrrd"))]
    refused = 0
    for path in others:
        try:
            register_frame(read_volume(path), load_frame())
        except InputError:
            refused += 1
    print(f"Scans without this frame that are refused: {refused} of {len(others)}")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for name in ("zframe/masked.nrrd", "transperineal-case/1_zframe.nrrd"):
        real(data / name, load_frame())
    for nine_rods in sys.argv[2:]:
        real(data / "zframe/axial_tse.nrrd", load_frame(nine_rods))
    for distortion_mm in (0.0, 0.3):
        score(f"Generated, distorted by {distortion_mm} mm", load_frame(), generated(load_frame(), distortion_mm))
    without_the_frame(data)
