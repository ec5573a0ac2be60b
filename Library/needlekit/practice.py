"""The practice scanner's patient: the generated pelvis, breathing, with needles that stray from the plan."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.intensity import scale_intensity
from needlekit.localization.simulate import SUPERIOR, simulate_case
from needlekit.localization.simulation.artefact import Acquisition, Metal
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.tracking.simulate import LiveSequence, breath
from needlekit.localization.tracking.tracker import Tip
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.planning.pelvis import demo_case
from needlekit.volume import Volume

PATIENT_ERROR_MM, NEEDLE_ERROR_MM, SHIFT_MM = 2.5, 1.2, 1.0
"""Standard deviations: of the miss that all his needles share, of each needle's own, and of his place on the table."""
PIVOT_MM, SHAFT_MM = 100.0, 400.0
FRAME_SECONDS, STEP_MM, LIVE_MM = 0.3, 4.0, 48.0
"""A new needle is shown over the last `LIVE_MM` of its way."""
BREATH_RAS = np.array([0.0, 0.5, 1.5])
SEQUENCE = LiveSequence(Metal(0.635, 400), Acquisition("gradient echo", SUPERIOR, echo_ms=5), slice_mm=4.0)


@dataclass(frozen=True, eq=False)
class PracticeNeedle:
    tip: Tip
    shift_ras: Array
    """How far the patient has moved since the planning scan."""

    def advanced(self, by_mm: float) -> "PracticeNeedle":
        return replace(self, tip=Tip(self.tip.ras + by_mm * self.tip.direction, self.tip.direction))


class PracticePatient:
    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)
        self._error_mm = self._rng.normal(0, PATIENT_ERROR_MM, 2)

    def insert(self, planned: Tip) -> PracticeNeedle:
        """A needle that leaves the planned hole at a slightly wrong angle."""
        miss_ras = (self._error_mm + self._rng.normal(0, NEEDLE_ERROR_MM, 2)) @ frame_along(planned.direction)[:2]
        tip = Tip(planned.ras + miss_ras, unit(PIVOT_MM * planned.direction + miss_ras))
        return PracticeNeedle(tip, self._rng.normal(0, SHIFT_MM, 3))


@cache
def _pelvis() -> Volume:
    return scale_intensity(demo_case().scan)


def needle_images(needle: PracticeNeedle, moved_mm: float) -> tuple[list[list[Volume]], Volume]:
    """Live frames of two crossing planes while it moves that far to where it now is, and then its scan."""
    rng, pelvis, tip = np.random.default_rng(0), _pelvis(), needle.tip
    planes, frames = list(scan_planes(tip).values())[:2], []
    steps_mm = np.linspace(-moved_mm, 0, 2 + int(abs(moved_mm) / STEP_MM))
    for index, depth_mm in enumerate([*steps_mm, 0, 0]):
        breath_ras = breath(index * FRAME_SECONDS) * BREATH_RAS
        rod = SimulatedRod(tip.ras + depth_mm * tip.direction + breath_ras, tip.direction, SHAFT_MM)
        frames.append([SEQUENCE.scan(pelvis, plane, rod, needle.shift_ras + breath_ras, rng)[0] for plane in planes])
    return frames, needle_scan(needle)


def needle_scan(needle: PracticeNeedle) -> Volume:
    pelvis, tip = _pelvis(), needle.tip
    shifted = pelvis.on_grid(pelvis.voxels, pelvis.to_ijk(pelvis.to_ras([0, 0, 0]) + needle.shift_ras))
    scan = simulate_case(
        shifted, SimulatedRod(tip.ras, tip.direction, SHAFT_MM), SEQUENCE.metal, SEQUENCE.acquisition
    ).volume
    return replace(scan, voxels=(1000 * scan.voxels).astype(np.int16))
