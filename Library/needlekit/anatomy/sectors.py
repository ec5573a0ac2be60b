"""Where in the gland a point lies, in the clinic's words and on a sector map. The gland's axes are taken as RAS."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from needlekit.anatomy.gland import GRID_MM, Gland
from needlekit.anatomy.roles import Role
from needlekit.arrays import Array

LEVELS = ("apex", "mid", "base")
"""The thirds of the gland's length, from the feet up."""
LATERAL_FROM = 0.5
"""The share of the way from the midline to the side at which the lateral sectors begin."""
NEAR_MM = 5.0
"""A point further outside the gland than this is in no zone."""
ZONE_CODES = {
    Role.PERIPHERAL_ZONE: "PZ",
    Role.TRANSITION_ZONE: "TZ",
    Role.CENTRAL_ZONE: "CZ",
    Role.ANTERIOR_STROMA: "AS",
}


@dataclass(frozen=True)
class Location:
    level: str
    zone: Role | None
    """None where it is not known."""
    rightward: float
    """Across the gland's section at this height: -1 at its left edge, 0 on its midline and 1 at its right edge."""
    forward: float
    """Likewise, from -1 at the back to 1 at the front."""
    outside_mm: float

    @property
    def side(self) -> str:
        return "right" if self.rightward >= 0 else "left"

    @property
    def is_anterior(self) -> bool:
        return self.forward > 0

    @property
    def is_lateral(self) -> bool:
        return abs(self.rightward) > LATERAL_FROM

    @property
    def sector(self) -> str:
        """As on the PI-RADS map, such as "R mid PZpl". With no zone known, "R mid pl"."""
        part = "a" if self.is_anterior else "pl" if self.is_lateral else "pm"
        if self.zone not in (None, Role.PERIPHERAL_ZONE):
            part = part[0] if self.zone is Role.TRANSITION_ZONE else ""
        return f"{self.side[0].upper()} {self.level} {ZONE_CODES[self.zone] if self.zone else ''}{part}"

    @property
    def words(self) -> str:
        """Such as "right mid, posterolateral peripheral zone"."""
        part = "anterior" if self.is_anterior else "posterolateral" if self.is_lateral else "posteromedial"
        if self.zone in (Role.CENTRAL_ZONE, Role.ANTERIOR_STROMA):
            part = ""
        within = f"{part} {self.zone.words if self.zone else ''}".strip()
        outside = f", {self.outside_mm:.0f} mm outside the gland" if self.outside_mm else ""
        return f"{self.side} {self.level}, {within}{outside}"


def level_indices(gland: Gland, heights_mm: ArrayLike) -> Array:
    """The index in `LEVELS` of each height."""
    own_mm = gland.points_ras[:, 2]
    shares = (np.asarray(heights_mm) - own_mm.min() + GRID_MM / 2) / (np.ptp(own_mm) + GRID_MM)
    return np.clip(shares * len(LEVELS), 0, len(LEVELS) - 1).astype(int)


def locate(gland: Gland, point_ras: ArrayLike) -> Location:
    point = np.asarray(point_ras, float)
    section = gland.section(point[2])[:, :2]
    lowest, highest = section.min(axis=0) - GRID_MM / 2, section.max(axis=0) + GRID_MM / 2
    middle = np.array([section[:, 0].mean(), (lowest[1] + highest[1]) / 2])
    offsets_mm = point[:2] - middle
    rightward, forward = offsets_mm / np.where(offsets_mm > 0, highest - middle, middle - lowest)
    outside_mm = gland.distance_mm(point)
    zone = zone_at(gland, point) if outside_mm <= NEAR_MM else None
    return Location(LEVELS[level_indices(gland, point[2])], zone, float(rightward), float(forward), outside_mm)


def zone_at(gland: Gland, point_ras: Array) -> Role | None:
    """The nearest zone, since a lesion is often cut out of its zone. Where zones overlap, the smaller one."""

    def remoteness(zone: Role) -> tuple[float, int]:
        offsets_mm = gland.zone_points_ras[zone] - point_ras
        return np.einsum("ij,ij->i", offsets_mm, offsets_mm).min(), len(offsets_mm)

    return min(gland.zones, key=remoteness, default=None)
