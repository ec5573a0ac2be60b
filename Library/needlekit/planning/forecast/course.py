"""Where a needle that is in place will go on."""

import math

import numpy as np

from needlekit.arrays import Array, frame_along, unit
from needlekit.planning.forecast.conditions import Conditions, point_noise_mm
from needlekit.planning.forecast.error_model import SHAPE_LENGTH_MM, shapes_mm
from needlekit.planning.lines import GuideLine

KINK_DEG = 2.0
"""The standard deviation of a sudden turn, which the error model's smooth shapes cannot describe.

One may have happened in the needle's last stretch, and another may happen in the next.
"""


def further_course(
    conditions: Conditions, line: GuideLine, tip_ras: Array, seen: Array, length_mm: float, voxel_ras: Array
) -> tuple[Array, float]:
    """The needle's further direction, and its spread in radians. `seen` is the direction of its last `length_mm`.

    A short stretch gives a poor heading, so it is weighed against the one that the forecast expects of a needle with
    this tip. Where the two disagree beyond their errors, one of them is wrong, and the spread takes in both.
    """
    expected, expected_variance = _expected_heading(conditions, line, tip_ras, length_mm)
    seen_variance = 2 * (point_noise_mm(frame_along(seen), voxel_ras) / length_mm) ** 2
    trust = expected_variance / (expected_variance + seen_variance)
    disagreement = max(np.sum((seen - expected) ** 2) - 9 * (expected_variance + seen_variance), 0) / 4
    variance = trust * seen_variance + disagreement + math.radians(KINK_DEG) ** 2
    return unit(trust * seen + (1 - trust) * expected), math.sqrt(variance)


def _expected_heading(conditions: Conditions, line: GuideLine, tip_ras: Array, length_mm: float) -> tuple[Array, float]:
    model, skin_mm, (x_mm, y_mm, distance_mm) = conditions.model, conditions.skin_mm, line.to_local(tip_ras)
    passage, distances_mm = conditions.passage(line, distance_mm), distance_mm - np.array([0, length_mm])
    variances = model.scale_priors @ model.scaled_sds(passage, skin_mm) ** 2 + conditions.pose_sds**2
    variances[1] += (model.doubt_mm / SHAPE_LENGTH_MM) ** 2
    variances[2] += model.mean_square_effect * passage.beam_bend**2 / 2
    (at_tip, behind), (steady_mm, steady_behind_mm) = (
        shapes_mm(distances_mm - skin_mm),
        model.steady_mm(passage, distances_mm, skin_mm),
    )
    in_heading = (at_tip - behind) / length_mm
    gain = (variances @ (in_heading * at_tip)) / (variances @ at_tip**2 + 1)  # The tip is seen to about 1 mm.
    slope = (steady_mm - steady_behind_mm) / length_mm + gain * (complex(x_mm, y_mm) - steady_mm)
    variance = variances @ (in_heading * (in_heading - gain * at_tip)) + math.radians(KINK_DEG) ** 2
    return unit(np.array([slope.real, slope.imag, 1]) @ line.axes_ras), float(variance)
