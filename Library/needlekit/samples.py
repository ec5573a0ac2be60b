"""What Sample Data needs beyond each feature's own example. All of it is generated: no patient is behind it."""

import numpy as np

from needlekit.arrays import Array, unit
from needlekit.bending.generated import generate_case
from needlekit.planning.pelvis import DemoCase, demo_case
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.registration.pose import rigid
from needlekit.threads import one_blas_thread
from needlekit.volume import Volume

FRAME_TO_SKIN_MM = 60.0


@one_blas_thread
def pelvis_and_frame_scan() -> tuple[DemoCase, Volume]:
    """The generated pelvis and a scan of its frame.

    The middle hole points at the lesion, from 10 mm outside the skin.
    """
    case = demo_case()
    along = unit(case.target_ras - case.entry_ras)
    pose = rigid(np.cross([0, 0, 1], along), case.entry_ras - FRAME_TO_SKIN_MM * along)
    return case, generate_frame_scan(load_frame(), pose)


def measured_track() -> Array:
    """The first 42 mm of an electrode."""
    return generate_case("Generated", tracks=1, seed=0).tracks[0].points_mm[:13]
