"""The needle, and how it is held and turned."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range

ForceLaw = Literal["squared", "printed"]

# The paper gives each of its 47 elements, over 140 mm, a spring whose stiffness in N/mm is the modulus in MPa.
SPRING_N_PER_MM2_PER_KPA = 47 / 140 / 1000

GAUGES_MM = {
    14: (2.108, 1.600),
    16: (1.651, 1.194),
    17: (1.473, 1.067),
    18: (1.270, 0.838),
    19: (1.067, 0.686),
    20: (0.908, 0.603),
    22: (0.718, 0.413),
}
"""Outer diameter and regular-wall bore."""

MATERIALS_MPA = {"nitinol": 35_000.0, "titanium": 110_000.0, "steel": 200_000.0}


@dataclass(frozen=True)
class Needle:
    """By default the paper's 18G nitinol tube, at the length of the longer biopsy gun of its clinical example."""

    diameter_mm: float = GAUGES_MM[18][0]
    bore_mm: float = GAUGES_MM[18][1]
    modulus_mpa: float = MATERIALS_MPA["nitinol"]
    bevel_deg: float = 30.0
    length_mm: float = 175.0

    def __post_init__(self) -> None:
        check_range("The needle's diameter", self.diameter_mm, 0.2, 5, "mm")
        check_range("The needle's bore", self.bore_mm, 0, 0.95 * self.diameter_mm, "mm")
        check_range("The needle's modulus", self.modulus_mpa, 1_000, 1_000_000, "MPa")
        check_range("The bevel angle", self.bevel_deg, 5, 90, "degrees")
        check_range("The needle's usable length", self.length_mm, 10, 400, "mm")

    @property
    def rigidity_n_mm2(self) -> float:
        return self.modulus_mpa * math.pi / 64 * (self.diameter_mm**4 - self.bore_mm**4)


NEEDLES = {
    "18g-nitinol-175": Needle(),
    "18g-nitinol-150": Needle(length_mm=150.0),
    "paper": Needle(length_mm=140.0),
    "18g-titanium-200": Needle(modulus_mpa=MATERIALS_MPA["titanium"], length_mm=200.0),
    "18g-steel-200": Needle(modulus_mpa=MATERIALS_MPA["steel"], length_mm=200.0),
    "16g-steel-200": Needle(*GAUGES_MM[16], MATERIALS_MPA["steel"], length_mm=200.0),
    "20g-steel-200": Needle(*GAUGES_MM[20], MATERIALS_MPA["steel"], length_mm=200.0),
}


@dataclass(frozen=True)
class Mechanics:
    """Everything that decides the bending, except the tissue."""

    needle: Needle = field(default_factory=Needle)
    gap_mm: float = 5.0
    """From the guide's exit, where the needle is held, to the skin."""
    force_law: ForceLaw = "squared"
    turn_depth_mm: float = 0.0
    turn_deg: float = 0.0
    """The bevel is turned by this much, clockwise as the operator sees it, once the tip is `turn_depth_mm` deep."""

    def __post_init__(self) -> None:
        check_range("The gap from guide to skin", self.gap_mm, 0, 200, "mm")
        check_range("The depth of the bevel's turn", self.turn_depth_mm, 0, 400, "mm")
        check_range("The bevel's turn", self.turn_deg, -360, 360, "degrees")
        if self.force_law not in get_args(ForceLaw):
            raise InputError(f"The force law must be squared or printed, not {self.force_law}.")

    @property
    def cutting_n_per_kpa(self) -> float:
        tangent = math.tan(math.radians(self.needle.bevel_deg) / 2)
        return self.needle.diameter_mm**2 / 4000 / (tangent**2 if self.force_law == "squared" else tangent)

    def push_directions(self, depths_mm: Array) -> Array:
        """The unit direction of the bevel's push at each depth: one component without a turn, two with one."""
        if not self.turn_deg:
            return np.ones((len(depths_mm), 1))
        angle = np.where(depths_mm > self.turn_depth_mm + 1e-9, math.radians(self.turn_deg), 0.0)
        return np.stack([np.cos(angle), np.sin(angle)], axis=1)

    def check_reach(self, depth_mm: float) -> None:
        if depth_mm + self.gap_mm > self.needle.length_mm + 1e-6:
            raise InputError(
                f"The path is longer than the needle: {depth_mm:.1f} mm of tissue and a gap of {self.gap_mm:g} mm,"
                f" against a usable length of {self.needle.length_mm:g} mm."
            )


def step_depths_mm(depth_mm: float, steps: int | None = None) -> Array:
    """The tip's depth after each of the equal steps, by default of at most 1 mm, that end at `depth_mm`."""
    steps = steps or max(1, math.ceil(depth_mm - 1e-6))
    return np.arange(1, steps + 1) * (depth_mm / steps)
