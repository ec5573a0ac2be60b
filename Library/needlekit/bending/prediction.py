"""Where an instrument will go: beyond the tip of a measured track, or along a plan."""

from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.features import FeatureReader
from needlekit.bending.images import CaseImages
from needlekit.bending.model import BendingModel
from needlekit.bending.rod import STEP_MM
from needlekit.bending.rollout import Method, forecast
from needlekit.bending.starts import GUIDED_MM, Start
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import TRACK
from needlekit.errors import InputError, check_range
from needlekit.planning.forecast.error_model import ErrorModel
from needlekit.threads import one_blas_thread
from needlekit.tracks import Track

MAX_EXTEND_MM = 300.0


@dataclass(frozen=True)
class AimingError:
    """How well the bolt or guide follows the plan, as standard deviations along each axis across it."""

    angle_sd_deg: float = 1.5
    entry_sd_mm: float = 0.5

    def __post_init__(self) -> None:
        check_range("The aiming angle's standard deviation", self.angle_sd_deg, 0, 20, "degrees")
        check_range("The entry's standard deviation", self.entry_sd_mm, 0, 20, "mm")

    def radius95_mm(self, depths_mm: Array) -> Array:
        slope = float(np.tan(np.radians(self.angle_sd_deg)))
        # No bending is added here, as the learned cone has it. The many degrees of freedom make the errors normal.
        return ErrorModel(self.entry_sd_mm, slope, 0, 0, degrees_of_freedom=1e4).radius_mm(depths_mm, 0.95)


@dataclass(frozen=True, eq=False)
class Prediction:
    case: str
    track: str
    method: str
    path_mm: Array
    """From the last measured point, or from the planned entry, to the predicted tip."""
    radius95_mm: Array
    """The cone's radius at each point of the path."""
    straight_tip_mm: Array
    """Where a straight instrument would end: for a plan, the target."""
    warnings: list[str]

    @property
    def tip_mm(self) -> Array:
        return self.path_mm[-1]

    @property
    def tip95_mm(self) -> float:
        return float(self.radius95_mm[-1])

    @property
    def bending_mm(self) -> float:
        return float(np.linalg.norm(self.tip_mm - self.straight_tip_mm))


def _run(
    model: BendingModel,
    use: str,
    method: Method,
    images: CaseImages | None,
    track: Track,
    start: Start,
    length_mm: float,
) -> tuple[Array, Array, Array, list[str]]:
    """The distances ahead, the path and the cone's radius at each, and warnings."""
    reader, cone = FeatureReader(images or CaseImages(), method.features), model.cones[method.name][use]
    distances_mm = np.append(np.arange(0, length_mm - 1e-3, STEP_MM), length_mm)
    path_mm, spreads = forecast(method, reader, [start], [length_mm])[0].at(distances_mm)
    if reader.misses_an_image(np.concatenate([start.path_mm, path_mm])):
        raise InputError(f"{track.title} is wholly outside one of the images. They must share RAS millimetres.")
    warnings = []
    if outside_mm := STEP_MM * reader.outside_images(path_mm[1:]).sum():
        warnings.append(f"{outside_mm:.0f} mm of the path lies outside an image, so the cone may be too narrow.")
    if length_mm > cone.reach_mm + STEP_MM:
        warnings.append(f"The cone was calibrated up to {cone.reach_mm:.0f} mm ahead, and is extrapolated beyond that.")
    return distances_mm, path_mm, np.maximum.accumulate(cone.radius_mm(spreads, distances_mm)), warnings


@one_blas_thread
def extend(
    model: BendingModel, track: Track, extend_mm: float, images: CaseImages | None = None, method: str | None = None
) -> Prediction:
    """Advance a measured track by `extend_mm` beyond its last point."""
    check_range("The length to extend by", extend_mm, 0.1, MAX_EXTEND_MM, "mm")
    chosen, start = model.method(TRACK, method), Start.measured(track.points_mm)
    _, path_mm, radius_mm, warnings = _run(model, TRACK, chosen, images, track, start, extend_mm)
    assert start.shape
    straight_mm = start.shape.line(np.array([start.shape.tip_mm + extend_mm]))[0]
    return Prediction(track.case, track.name, chosen.name, path_mm, radius_mm, straight_mm, warnings)


@one_blas_thread
def follow_plan(
    model: BendingModel,
    plan: Track,
    images: CaseImages | None = None,
    method: str | None = None,
    aim: AimingError | None = None,
) -> Prediction:
    """Insert along the line from a plan's first point to its last, as deep as the last.

    A model that was validated without plans has not seen aiming errors, so `aim`, or its default, widens the cone.
    """
    entry_mm, target_mm = plan.points_mm[0], plan.points_mm[-1]
    length_mm = float(np.linalg.norm(target_mm - entry_mm))
    check_range(f"The length of the plan {plan.name}", length_mm, GUIDED_MM + STEP_MM, MAX_EXTEND_MM, "mm")
    chosen, start = model.method(PLAN, method), Start.planned(entry_mm, target_mm)
    ahead_mm, path_mm, radius_mm, warnings = _run(model, PLAN, chosen, images, plan, start, length_mm - GUIDED_MM)
    guided = len(start.path_mm) - 1
    path_mm, radius_mm = np.concatenate([start.path_mm[:-1], path_mm]), np.pad(radius_mm, (guided, 0), mode="edge")
    if aim or not model.knows_aim:
        aim = aim or AimingError()
        radius_mm = np.hypot(radius_mm, aim.radius95_mm(np.append(STEP_MM * np.arange(guided), GUIDED_MM + ahead_mm)))
        warnings.append(
            f"The cone includes an assumed aiming error of {aim.angle_sd_deg:g}° and {aim.entry_sd_mm:g} mm, "
            "which was not measured."
        )
    return Prediction(plan.case, plan.name, chosen.name, path_mm, radius_mm, target_mm, warnings)
