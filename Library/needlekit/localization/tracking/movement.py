"""Whether live frames say that a needle is no longer where its scan shows it."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array

MOVED_MM = 5.0
"""A live tip this far from the scanned one has moved. Less may be the breath, or another sequence's artefact."""
FRAMES_UNTIL_GONE = 3
"""A faint tip is often lost for a frame or two."""


@dataclass(eq=False)
class SinceScan:
    """What the frames have shown since a scan arrived."""

    scan_id: str = ""
    last_tip_ras: Array | None = None
    frames_lost: int = 0

    def note(self, tip_ras: Array | None) -> None:
        if tip_ras is None:
            self.frames_lost += 1
        else:
            self.last_tip_ras, self.frames_lost = tip_ras, 0

    @property
    def has_vanished(self) -> bool:
        """The tip was seen and is gone, as after a quick withdrawal. One that was never seen may only be too faint."""
        return self.last_tip_ras is not None and self.frames_lost >= FRAMES_UNTIL_GONE

    def has_moved_from(self, scanned_tip_ras: Array) -> bool:
        return self.last_tip_ras is not None and bool(np.linalg.norm(self.last_tip_ras - scanned_tip_ras) > MOVED_MM)
