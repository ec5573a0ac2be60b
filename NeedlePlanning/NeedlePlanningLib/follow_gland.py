"""The Follow tab's part in moving targets and segments with the gland."""

from typing import Any

import numpy as np

from needlekit.arrays import Array, transform_points
from needlekit.registration.gland import USUAL_RADII_MM, GlandMotion, GlandRegion
from needlekit.scene.procedure_motion import move_with_gland
from needlekit.scene.procedure_targets import tissue_targets

WORTH_ASKING_MM = 1.0


class Gland:
    def __init__(self, tab: Any) -> None:
        self._tab = tab

    @property
    def motion(self) -> Array:
        """From the planning scan to where targets and segments are now."""
        return np.reshape(list(self._tab.parameters.gland_motion) or np.eye(4), (4, 4))

    @property
    def has_moved(self) -> bool:
        return not np.allclose(self.motion, np.eye(4))

    def _targets_in_planning(self) -> Array:
        return transform_points(np.linalg.inv(self.motion), [target.centre_ras for target in self._tab.holes.targets()])

    def region(self) -> GlandRegion:
        """Round the prostate's segments, or else of a usual size round the targets."""
        tissues = self._tab.module.panels["Tissues"]
        if tissues.segmentations() and (parts := tissue_targets(tissues.anatomy(), tissues.tissues(), "prostate")):
            outline_ras = np.vstack(
                [part.centre_ras + part.outline_mm for part in parts if part.outline_mm is not None]
            )
            return GlandRegion.around(transform_points(np.linalg.inv(self.motion), outline_ras))
        return GlandRegion(np.median(self._targets_in_planning(), axis=0), USUAL_RADII_MM)

    def is_worth_asking(self, found: GlandMotion) -> bool:
        targets = self._targets_in_planning()
        changes = transform_points(found.planning_to_scan, targets) - transform_points(self.motion, targets)
        return bool(np.linalg.norm(changes, axis=1).max() >= WORTH_ASKING_MM)

    def move_to(self, motion: Array) -> None:
        panels = self._tab.module.panels
        nodes = [
            *panels["Tissues"].segmentations(),
            panels["Holes"].parameters.targets,
            panels["Plan"].parameters.targets,
        ]
        move_with_gland(self._tab.outputs, filter(None, nodes), motion @ np.linalg.inv(self.motion))
        self._tab.parameters.gland_motion = motion.ravel().tolist()
