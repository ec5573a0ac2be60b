"""The beam on springs, solved exactly in constant time a step.

Nothing behind the tip changes as the needle advances, so all of it condenses into the tip's 2 by 2 compliance
[[c_ww, c_ws], [c_ws, c_ss]] and its rest state (offset w, slope s). Adding a length of beam and adding a spring are
the predict and update steps of a Kalman filter, and the final shape is its smoother.
"""

import math
from dataclasses import dataclass

import numpy as np

from needlekit.arrays import Array
from needlekit.deflection.needle import SPRING_N_PER_MM2_PER_KPA, Mechanics, step_depths_mm


@dataclass(frozen=True)
class BeamSolution:
    """Offsets from the guide's axis, as [component, step, sample]. Component 0 is along the bevel's first push."""

    track_mm: Array
    """Where the tip was after each step."""
    shape_mm: Array
    """Where the needle lies at the end."""


def insert(moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> BeamSolution:
    """Insert one needle for each column of `moduli_kpa` [step, sample], in the precision of that array."""
    steps, samples = moduli_kpa.shape
    dtype = np.result_type(moduli_kpa, np.float32)
    h = depth_mm / steps
    flexibility = 1 / mechanics.needle.rigidity_n_mm2
    bevel_rad = math.radians(mechanics.needle.bevel_deg)
    cutting_n_per_kpa = mechanics.cutting_n_per_kpa
    spring_per_kpa = SPRING_N_PER_MM2_PER_KPA * h
    pushes = mechanics.push_directions(step_depths_mm(depth_mm, steps)).astype(dtype)[..., None]
    components = pushes.shape[1]

    gap = mechanics.gap_mm
    c_ww, c_ws, c_ss = (np.full(samples, flexibility * term, dtype) for term in (gap**3 / 3, gap**2 / 2, gap))
    rest_w, rest_s, slope, force = np.zeros((4, components, samples), dtype)
    track, shape = np.empty((2, components, steps, samples), dtype)
    kept_ww, kept_ws = np.empty((2, steps, samples), dtype)

    for step, (modulus, push) in enumerate(zip(moduli_kpa, pushes, strict=True)):
        # One more length of beam.
        longer_ws = c_ws + h * c_ss
        c_ww = c_ww + h * (c_ws + longer_ws) + flexibility * h**3 / 3
        c_ws = longer_ws + flexibility * h**2 / 2
        c_ss += flexibility * h
        rest_w = rest_w + h * rest_s

        # The bevel pushes the tip aside.
        slope_along_push = slope[0] if components == 1 else slope[0] * push[0] + slope[1] * push[1]
        force = np.cos(bevel_rad + slope_along_push) * modulus * (cutting_n_per_kpa * push)
        pushed_w = c_ww * force
        np.add(rest_w, pushed_w, out=track[:, step])
        slope = rest_s + c_ws * force

        # A spring that rests where the tip now is.
        spring = spring_per_kpa * modulus
        softening = 1 / (1 + spring * c_ww)
        c_ww = np.multiply(c_ww, softening, out=kept_ww[step])
        held_ws = np.multiply(c_ws, softening, out=kept_ws[step])
        c_ss -= spring * held_ws * c_ws
        c_ws = held_ws
        preload = spring * pushed_w
        rest_w = np.add(rest_w, c_ww * preload, out=shape[:, step])
        rest_s = rest_s + c_ws * preload

    # Back from the tip, each node moves from its rest under the shear and moment of all that lies beyond it.
    shear, moment = force, np.zeros_like(force)
    for step in reversed(range(steps)):
        shape[:, step] += kept_ww[step] * shear + kept_ws[step] * moment
        shear = shear + spring_per_kpa * moduli_kpa[step] * (track[:, step] - shape[:, step])
        moment += h * shear
    return BeamSolution(track, shape)
