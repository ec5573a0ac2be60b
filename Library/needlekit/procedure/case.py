"""Everything that the guidance depends on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from needlekit.anatomy.gland import Gland, whole_gland
from needlekit.anatomy.roles import BodyRegion
from needlekit.anatomy.segments import NO_ANATOMY, Anatomy, Bundle
from needlekit.arrays import Array, unit
from needlekit.errors import InputError, check_range
from needlekit.planning.firing import Obstacles
from needlekit.planning.forecast.conditions import Conditions
from needlekit.planning.forecast.error_model import Sharing
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideLine
from needlekit.planning.settings import PlanSettings
from needlekit.planning.skin import past_perineum_mm
from needlekit.planning.tissues import Tissues
from needlekit.procedure.guides import Guide
from needlekit.procedure.line_words import TERMS, line_name
from needlekit.procedure.targets import Target
from needlekit.volume import Volume

MAX_NEEDLES = 40
UNCERTAIN_SKINS_MM = np.array([2.0, 7.0, 14.0, 25.0, 42.0])
SHORTEST_NEEDLE_MM = 5.0
STEEPEST_NEEDLE_DEG = 35.0


@dataclass(frozen=True)
class Accuracy:
    """Errors of depth and position, as standard deviations except for the overshoot.

    All are assumptions that a site should replace with its own.
    """

    depth_mm: float = 2.0
    """Of the depth that is reached, against the one intended."""
    target_mm: float = 1.0
    """Of the lesion's position, along each axis."""
    artefact_across_mm: float = 0.8
    artefact_along_mm: float = 1.5
    artefact_overshoot_mm: float = 2.0
    """How far the artefact's tip lies beyond the metal's, on average."""

    def __post_init__(self) -> None:
        for spread_mm in (self.depth_mm, self.target_mm, self.artefact_across_mm, self.artefact_along_mm):
            check_range("An uncertainty", spread_mm, 0, 10, "mm")
        check_range("The artefact's overshoot", self.artefact_overshoot_mm, -10, 15, "mm")


@dataclass(frozen=True, eq=False)
class SeenNeedle:
    hole: str
    """The label of the guide's line that it was meant to follow."""
    bevel_deg: float | None
    """As in `PlanSettings`. None if it was not noted."""
    path_ras: Array
    """Two points or more, ending at the artefact's tip."""
    voxel_ras: Array = field(default_factory=lambda: np.diag([0.75, 0.75, 3.6]))
    """Its columns are the edges of the scan's voxel."""
    tip_outside: bool = False
    one_of_several: bool = False
    same_insertion: bool = False
    """This is the previous needle, only advanced or withdrawn. The two are learned from once."""
    stylet_out: bool = False
    """A semi-automatic gun's stylet was already pushed out when it was scanned."""
    line_is_inferred: bool = False
    """Its line was read from the needle itself, so it shows nothing of how far needles stray from their lines."""
    is_replayed: bool = False
    """A replay accepted it: no one has checked it, and its hole was read from where it lies."""

    def __post_init__(self) -> None:
        if self.path_ras.shape[1:] != (3,) or not np.isfinite(self.path_ras).all() or len(self.path_ras) < 2:
            raise InputError("A needle needs a point on its shaft and its tip, each three finite numbers.")
        check_range("The length of needle that is marked", self.length_mm, SHORTEST_NEEDLE_MM, 400, "mm")
        if self.bevel_deg is not None:
            check_range("The bevel's direction", self.bevel_deg, -360, 360, "degrees")

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(self.path_ras[-1] - self.path_ras[0]))


@dataclass(frozen=True, eq=False)
class Case:
    guide: Guide
    anatomy: Anatomy | None = None
    settings: PlanSettings = field(default_factory=PlanSettings)
    gun: Gun = field(default_factory=Gun)
    skin_mm: float | None = None
    """The skin's distance from where the needle leaves the guide. None if it is not known."""
    choose_bevel: bool = True
    """Whether the best side for the bevel is chosen. If not, the settings' direction is kept, which may be unknown."""
    prefer_safer: bool = False
    """Where the advised aim still has a notable risk, take the safer one, whatever chance that costs."""
    sharing: Sharing = field(default_factory=Sharing)
    accuracy: Accuracy = field(default_factory=Accuracy)
    needles: tuple[SeenNeedle, ...] = ()
    skin_is_at_edge: bool = False
    """The skin was marked where the scan ends, which is where people click when the scan does not show it."""

    def __post_init__(self) -> None:
        if self.anatomy:
            tissues = self.settings.tissues.for_anatomy(self.anatomy)
            object.__setattr__(self, "settings", replace(self.settings, tissues=tissues))
        if self.guide.kind == "freehand":
            object.__setattr__(self, "skin_mm", 0.0)
        if self.skin_mm is not None:
            check_range(f"The skin's distance from the {TERMS[self.guide.kind].guide}", self.skin_mm, 0, 150, "mm")
        check_range("The number of needles", len(self.needles), 0, MAX_NEEDLES)
        for needle in self.needles:
            local = (line := self.line_of(needle)).to_local(needle.path_ras)
            if unit(local[-1] - local[0])[2] < np.cos(np.radians(STEEPEST_NEEDLE_DEG)):
                raise InputError(
                    f"The needle does not run along {line_name(line)}: mark its shaft first, and then its tip."
                )
            check_range(f"The depth of the needle in {line_name(line)}", local[-1, 2], 5, 400, "mm")

    def line_of(self, needle: SeenNeedle) -> GuideLine:
        return self.guide.line(needle.hole)

    def line_held(self, needle: SeenNeedle) -> GuideLine:
        """The line that holds a needle in place. Freehand, that starts where it really went through the skin."""
        meant, path_ras = self.line_of(needle), needle.path_ras
        if meant.kind != "freehand":
            return meant
        inward = unit(path_ras[-1] - path_ras[0])
        unseen_mm = max(float((path_ras[0] - meant.exit_ras) @ inward), 0)
        return self.guide.line_along(np.array([path_ras[0] - unseen_mm * inward, path_ras[-1]]))

    def plainest_line(self, target: Target) -> GuideLine:
        """Freehand, an entry that the user has chosen stands, also where the skin is not known."""
        if self.guide.kind == "freehand" and target.hole:
            return self.guide.line_between(self.guide.line(target.hole).exit_ras, target.centre_ras)
        return self.guide.line_through(target.centre_ras)

    @property
    def learned_from(self) -> list[SeenNeedle]:
        """The needles that show the patient's error: the last scan of each insertion."""
        later = (*self.needles[1:], None)
        pairs = zip(self.needles, later, strict=False)
        return [each for each, after in pairs if not (each.line_is_inferred or (after and after.same_insertion))]

    def deepest_mm(self, line: GuideLine) -> float:
        """The greatest depth before firing. Like the needle's usable length, it counts from the operator's face."""
        usable_mm = self.settings.mechanics.needle.length_mm - self.gun.throw_mm
        return min(line.max_depth_mm, usable_mm)

    @cached_property
    def believed_skin_mm(self) -> float | None:
        """`skin_mm`, unless the perineum cannot lie there."""
        if self.skin_mm is None or self.guide.kind == "freehand" or self.settings.tissues.scenario != "patient":
            return self.skin_mm
        if self.anatomy is None or self.gland is None:
            return None if self.skin_is_at_edge else self.skin_mm
        line = self.guide.line_through(self.gland.points_ras.mean(axis=0))
        skin_ras, axis_ras = line.point_ras(line.length_mm + self.skin_mm), line.direction_ras
        past_mm = past_perineum_mm(self.anatomy, self.settings.tissues, skin_ras, axis_ras, self.skin_is_at_edge)
        return max(self.skin_mm - past_mm, 0.0)

    @cached_property
    def conditions(self) -> Conditions:
        skins_mm = UNCERTAIN_SKINS_MM if self.believed_skin_mm is None else np.array([self.believed_skin_mm])
        anatomy, guide = self.anatomy or NO_ANATOMY, self.guide
        return Conditions(
            self.settings, anatomy, skins_mm, guide.kind, self.gland, guide.error95_mm, guide.error_distance_mm
        )

    @cached_property
    def obstacles(self) -> Obstacles:
        usual = BodyRegion.ABDOMEN if self.guide.kind == "freehand" else BodyRegion.PELVIS
        return Obstacles.of(self.anatomy, self.settings, self.guide.ahead_ras, usual)

    @cached_property
    def gland(self) -> Gland | None:
        return whole_gland(self.anatomy, self.settings.tissues.role)

    def in_target(self, target: Target, needles: Bundle) -> Array:
        """[step, sample]"""
        if target.shape:
            return target.shape.flags_along(needles, dict.fromkeys(target.shape.names, 1)).view(bool)
        x, y, depth = (needles.frame @ (target.centre_ras - needles.origin_ras)).astype(np.float32)
        room = (self.settings.hit_radius_mm**2 - (needles.depths_mm - depth) ** 2).astype(np.float32)
        return (needles.offsets_mm[0] - x) ** 2 + (needles.offsets_mm[1] - y) ** 2 <= room[:, None]

    def extent_mm(self, target: Target, axis_ras: Array) -> tuple[float, float]:
        """How far the target reaches from its centre: across an axis, and along it."""
        if target.outline_mm is None:
            return self.settings.hit_radius_mm, self.settings.hit_radius_mm
        across_mm = np.linalg.norm(np.cross(target.outline_mm, axis_ras), axis=1).max()
        return float(across_mm), float(np.abs(target.outline_mm @ axis_ras).max())


def moved_anatomy(anatomy: Anatomy, motion: Array) -> Anatomy:
    return Anatomy(
        [
            replace(
                layer,
                labels=Volume(layer.labels.voxels, motion @ layer.labels.ijk_to_ras),
                grid=layer.grid and layer.grid.moved(motion),
            )
            for layer in anatomy.layers
        ]
    )


def after_gland_motion(anatomy: Anatomy, motion: Array, tissues: Tissues) -> Anatomy:
    """The pelvis stays. The motion does not say whether the whole patient slid, so bone counts in both places."""
    if np.allclose(motion, np.eye(4)):
        return anatomy
    staying = {name: name for name in anatomy.names if tissues.role(name).stays_with_pelvis}
    moving = {name: name for name in anatomy.names if name not in staying or tissues[name].is_bone}
    layers = [layer.renamed(moving) for layer in moved_anatomy(anatomy, motion).layers]
    layers += [layer.renamed(staying) for layer in anatomy.layers]
    return replace(anatomy, layers=[layer for layer in layers if layer.names])


def skin_distance_mm(guide: Guide, landmark_ras: Array) -> float:
    """From the plate's face on the patient's side. A landmark within the plate is skin that is pressed against it."""
    line = guide.line_through(landmark_ras)
    if (depth_mm := line.depth_mm(landmark_ras)) < -2:
        raise InputError(f"The skin's landmark is {-depth_mm:.0f} mm behind the {TERMS[guide.kind].guide}.")
    return max(depth_mm - line.length_mm, 0.0)
