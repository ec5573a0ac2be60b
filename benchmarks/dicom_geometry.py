"""Checks that every frame of real DICOM files is read to where its own tags put it, with its own values.

    python benchmarks/dicom_geometry.py FOLDER...

Made for neurolabusc's dcm_qa_enh, dcm_qa_fmap, dcm_qa_xa30 and dcm_qa_philips_enh, whose `.gz` DICOM files must be
unpacked first. Where a folder has dcm2niix's conversions in `Ref`, they are a second check. The exit status is 1 if a
frame is misplaced or has the wrong values.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from needlekit.arrays import Array
from needlekit.dicom import Series, find_series, read_series
from needlekit.errors import InputError
from needlekit.volume import Volume, read_volume

TOLERANCE_MM = 0.01


def tag(dataset: Any, index: int, sequence: str, keyword: str) -> Any:
    """Looked up here, with none of the reader's code."""
    groups = [*dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]]
    groups += dataset.get("SharedFunctionalGroupsSequence", [])
    return next((group[sequence][0] for group in groups if sequence in group), dataset).get(keyword)


def tagged_frames(stack: Series) -> Iterator[tuple[Array, Array]]:
    """For each frame, its four corner pixels in RAS, and its values."""
    read = lru_cache(maxsize=1)(pydicom.dcmread)
    for frame in stack.frames:
        dataset, index = read(frame.file.path, force=True), frame.index
        position = np.array(tag(dataset, index, "PlanePositionSequence", "ImagePositionPatient"), float)
        axes = np.array(tag(dataset, index, "PlaneOrientationSequence", "ImageOrientationPatient"), float)
        row_mm, column_mm = tag(dataset, index, "PixelMeasuresSequence", "PixelSpacing")
        values = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)[index]
        corners_lps = position + corners(values) * [column_mm, row_mm] @ axes.reshape(2, 3)
        slope = tag(dataset, index, "PixelValueTransformationSequence", "RescaleSlope") or 1
        intercept = tag(dataset, index, "PixelValueTransformationSequence", "RescaleIntercept") or 0
        yield corners_lps * [-1, -1, 1], values * float(slope) + float(intercept)


def corners(values: Array) -> Array:
    return np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (np.array(values.shape[::-1]) - 1)


def worst_error_mm(stack: Series, volume: Volume) -> float:
    """Infinite if the slice at a frame's place holds other values."""
    worst_mm = 0.0
    for corners_ras, values in tagged_frames(stack):
        k = round(volume.to_ijk(corners_ras[0])[2])
        if not (0 <= k < len(volume.voxels) and np.allclose(volume.voxels[k], values, rtol=1e-5, atol=1e-3)):
            return np.inf
        placed_ras = volume.to_ras(np.column_stack([corners(values), [k] * 4]))
        worst_mm = max(worst_mm, np.linalg.norm(placed_ras - corners_ras, axis=1).max())
    return worst_mm


def distance_to_reference_mm(volume: Volume, reference: Volume) -> float | None:
    """How far apart the same voxels lie. None if the reference is another image."""
    ijk = np.random.default_rng(0).integers(volume.voxels.shape[::-1], size=(2000, 3))
    nearest = np.rint(reference.to_ijk(volume.to_ras(ijk))).astype(int)
    if (nearest < 0).any() or (nearest >= reference.voxels.shape[::-1]).any():
        return None
    # dcm2niix scales Philips' values in its own way.
    if not np.corrcoef(volume.voxels[*ijk.T[::-1]], reference.voxels[*nearest.T[::-1]])[0, 1] > 0.999999:
        return None
    return float(np.linalg.norm(reference.to_ras(nearest) - volume.to_ras(ijk), axis=1).max())


def references(folder: Path) -> Iterator[Volume]:
    for path in sorted(folder.glob("Ref/*.nii*")):
        try:
            yield read_volume(path)
        except InputError:
            continue  # 4D or colour.


def check(folder: Path) -> bool:
    converted, started = list(references(folder)), time.process_time()
    stacks = find_series(folder)
    print(f"{folder.name}: {len(stacks)} stacks, listed in {time.process_time() - started:.1f} s")
    errors_mm, distances_mm, frames, refusals = [], [], 0, Counter[str]()
    for stack in stacks:
        try:
            volume = read_series(stack)
        except InputError as error:
            refusals[str(error).removeprefix(stack.name).strip()] += 1
            continue
        errors_mm.append(worst_error_mm(stack, volume))
        frames += len(stack.frames)
        found = [mm for other in converted if (mm := distance_to_reference_mm(volume, other)) is not None]
        distances_mm += sorted(found)[:1]
        print(
            f"  {stack.name}, {stack.component}, echo {stack.echo}: {len(stack.frames)} frames, {errors_mm[-1]:.4f} mm"
        )
    print(
        f"  Read {len(errors_mm)} volumes, {frames} frames, at worst {max(errors_mm, default=0):.4f} mm from the tags."
    )
    print(
        f"  {len(distances_mm)} match a conversion by dcm2niix, at worst {max(distances_mm, default=0):.4f} mm from it."
    )
    for cause, count in refusals.items():
        print(f"  Refused {count}: {cause}")
    return bool(errors_mm) and max(errors_mm) <= TOLERANCE_MM


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    outcomes = [check(folder) for folder in parser.parse_args().folders]
    sys.exit(not all(outcomes))
