"""A generated scan of a frame, for practice and tests."""

import numpy as np

from needlekit.arrays import Array, transform_points
from needlekit.procedure.frame import Frame
from needlekit.volume import Volume

SLICES, SLICE_MM = 14, 2.4
MARGINS_MM = np.array([50, 26, 26])
"""Beyond the rods, along R, A and S."""


def generate_frame_scan(frame: Frame, frame_to_ras: Array, signal_to_noise: float = 12.0, seed: int = 0) -> Volume:
    """Axial, coronal or sagittal slices, whichever cut the rods, with Rician noise and a bright thigh on each side."""
    along = int(np.argmax(np.abs(frame_to_ras[:3, :3] @ frame.axis)))
    order = [axis for axis in range(3) if axis != along] + [along]
    reach_mm = np.abs(frame.rods_mm).max(axis=(0, 1))
    size = np.array([*(2 * (reach_mm + MARGINS_MM))[order[:2]], SLICES], dtype=int)
    ijk_to_ras = np.eye(4)[:, [*order, 3]] * [1, 1, SLICE_MM, 1]
    ijk_to_ras[:3, 3] = frame_to_ras[:3, 3].round(-1) - ijk_to_ras[:3, :3] @ (size - 1) / 2
    ijk = np.indices(size[::-1].tolist())[::-1].transpose(1, 2, 3, 0)
    points_mm = transform_points(np.linalg.inv(frame_to_ras) @ ijk_to_ras, ijk)
    rods_mm = np.linalg.norm(frame.offsets_from_rods(points_mm), axis=-1).min(axis=-1)
    thighs_mm = np.hypot(np.abs(points_mm[..., 0]) - reach_mm[0] - 85, points_mm[..., 1])
    signal = np.clip((frame.rod_diameter_mm / 2 - rods_mm) / 1.5 + 0.5, 0, 1) + 3 * (thighs_mm < 55)
    noise = np.random.default_rng(seed).normal(0, 1 / signal_to_noise, (2, *signal.shape))
    return Volume((200 * np.hypot(signal + noise[0], noise[1])).astype(np.int16), ijk_to_ras)
