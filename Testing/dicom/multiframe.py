"""A whole scan as one enhanced multi-frame file."""

import numpy as np

from dicom.writers import enhanced
from needlekit.intake.practice_scanner import series_tags, slice_tags


def send_multiframe(folder, scan, number, slices=None, **tags):
    """Like `send_series`, with the frames in the order of `slices`. Returns the file."""
    voxels = np.clip(scan.voxels, 0, 65535).astype(np.uint16)
    frames = [
        slice_tags(scan, k) | {"pixels": voxels[k], "InStackPositionNumber": k + 1}
        for k in (range(len(voxels)) if slices is None else slices)
    ]
    return enhanced(folder, frames, **series_tags(number) | tags)[0]
