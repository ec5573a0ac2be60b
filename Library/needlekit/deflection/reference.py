"""The same insertion as a plain PyNiteFEA model, built and solved afresh at every step."""

import math

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.deflection.exact import BeamSolution
from needlekit.deflection.needle import SPRING_N_PER_MM2_PER_KPA, Mechanics, step_depths_mm
from needlekit.errors import require

AXES = "YZ"
LOAD_CASE = "Combo 1"


def insert(moduli_kpa: Array, depth_mm: float, mechanics: Mechanics, progress: Progress = no_progress) -> BeamSolution:
    distinct, which = np.unique(moduli_kpa.astype(float), axis=1, return_inverse=True)
    solved = []
    for index, moduli in enumerate(distinct.T):
        progress(index / distinct.shape[1], "Solving with PyNite")
        solved.append(_insert_one(moduli, depth_mm, mechanics))
    return BeamSolution(*np.stack(solved, axis=-1)[..., which.ravel()])


def _insert_one(moduli_kpa: Array, depth_mm: float, mechanics: Mechanics) -> Array:
    depths_mm = step_depths_mm(depth_mm, len(moduli_kpa))
    springs = moduli_kpa * SPRING_N_PER_MM2_PER_KPA * depths_mm[0]
    pushes = mechanics.push_directions(depths_mm)
    track, slope = np.zeros_like(pushes), np.zeros(pushes.shape[1])
    for step, push in enumerate(pushes):
        angle_rad = math.radians(mechanics.needle.bevel_deg) + slope @ push
        force = mechanics.cutting_n_per_kpa * moduli_kpa[step] * math.cos(angle_rad) * push
        shape, slope = _solve(depths_mm[: step + 1], springs[:step], track[:step], force, mechanics)
        track[step] = shape[-1]
    return np.stack([track.T, shape.T])


def _solve(
    depths_mm: Array, springs: Array, rests_mm: Array, force: Array, mechanics: Mechanics
) -> tuple[Array, Array]:
    """Each node's offset, and the tip's slope."""
    needle = mechanics.needle
    axes = AXES[: len(force)]
    inertia = needle.rigidity_n_mm2 / needle.modulus_mpa
    model = require("Pynite", "pynite").FEModel3D()
    model.add_material("metal", needle.modulus_mpa, needle.modulus_mpa / 2.6, 0.3, 0.0)
    model.add_section("tube", math.pi / 4 * (needle.diameter_mm**2 - needle.bore_mm**2), inertia, inertia, 2 * inertia)
    guide = model.add_node("guide", -mechanics.gap_mm, 0, 0)
    model.def_support(guide, *[True] * 6)
    nodes = [model.add_node(f"node {index}", depth, 0, 0) for index, depth in enumerate(depths_mm)]
    for start, end in zip([guide, *nodes], nodes, strict=False):
        model.add_member(f"to {end}", start, end, "metal", "tube")

    # A spring that rests off the axis is a spring on the axis and a constant pull.
    for node, spring, rest_mm in zip(nodes, springs, rests_mm, strict=False):
        for axis, offset_mm in zip(axes, rest_mm, strict=True):
            model.def_support_spring(node, f"D{axis}", spring)
            model.add_node_load(node, f"F{axis}", spring * offset_mm)
    for axis, component in zip(axes, force, strict=True):
        model.add_node_load(nodes[-1], f"F{axis}", component)
    model.analyze_linear(check_stability=False)

    shape = [[getattr(model.nodes[node], f"D{axis}")[LOAD_CASE] for axis in axes] for node in nodes]
    tip = model.nodes[nodes[-1]]
    return np.array(shape), np.array([tip.RZ[LOAD_CASE], -tip.RY[LOAD_CASE]][: len(force)])
