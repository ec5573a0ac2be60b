"""The paper's model in a second solver, CalculiX, with its own elements, material law and contact."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.probing.fem import material
from needlekit.probing.fem.body import Body

TISSUE_MODULUS_KPA = 17.0
THICKNESS_MM = 0.02
"""CalculiX makes a sheet of one layer of bricks, which is in plane stress only if thin."""
PROBE_NUMBERS = 100_001


def abaqus_constants(modulus_kpa: float) -> tuple[float, float]:
    """C1 in kPa and D1 in 1/kPa."""
    shear_kpa = material.shear_modulus_kpa(modulus_kpa)
    return shear_kpa / 2, 2 / (material.bulk_over_shear() * shear_kpa)


def is_installed() -> bool:
    return shutil.which("ccx") is not None


def _quadratic(nodes: Array, quads: Array) -> tuple[Array, Array]:
    """With a node in the middle of each edge. CalculiX's four-node elements lock, and read 8% high."""
    ends = np.sort(np.stack([quads, np.roll(quads, -1, 1)], -1).reshape(-1, 2))
    edges, numbers = np.unique(ends, axis=0, return_inverse=True)
    return np.vstack([nodes, nodes[edges].mean(1)]), np.hstack([quads, len(nodes) + numbers.reshape(-1, 4)])


def _part(name: str, nodes: Array, elements: Array, first: int) -> list[str]:
    return [
        f"*NODE, NSET={name}",
        *(f"{first + number}, {x:.9g}, {y:.9g}" for number, (x, y) in enumerate(nodes)),
        f"*ELEMENT, TYPE=CPS8R, ELSET={name}",
        *(", ".join(map(str, (first + number, *(first + element)))) for number, element in enumerate(elements)),
    ]


def _deck(body: Body, stiffness: Array, indentation_mm: float) -> str:
    # Anticlockwise from the corner of least x and depth, which makes the probed side each element's face 1.
    corners = body.nodes[body.elements] - body.nodes[body.elements].mean(1, keepdims=True)
    quads = np.take_along_axis(body.elements, np.argsort(np.arctan2(corners[..., 1], corners[..., 0])), 1)
    nodes, elements = _quadratic(body.nodes, quads)
    angles = np.linspace(-0.5, np.pi + 0.5, 41)
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    probe = _quadratic(np.vstack([rim, 0.8 * rim]) - (0, 1), np.arange(40)[:, None] + np.array([0, 1, 42, 41]))
    lines = _part("TISSUE", nodes, elements, 1) + _part("PROBE", *probe, PROBE_NUMBERS)
    levels, numbers = np.unique(stiffness.round(3), return_inverse=True)
    for index, level in enumerate(levels):
        c1_kpa, d1_per_kpa = abaqus_constants(level * TISSUE_MODULUS_KPA)
        lines += [f"*ELSET, ELSET=E{index}", *map(str, 1 + np.flatnonzero(numbers == index))]
        lines += [f"*MATERIAL, NAME=M{index}", "*HYPERELASTIC, NEO HOOKE", f"{c1_kpa:.8g}, {d1_per_kpa:.8g}"]
        lines += [f"*SOLID SECTION, ELSET=E{index}, MATERIAL=M{index}", str(THICKNESS_MM)]
    lines += ["*SOLID SECTION, ELSET=PROBE, MATERIAL=M0", str(5 * THICKNESS_MM)]
    lines += ["*NSET, NSET=HELD", *map(str, 1 + np.flatnonzero(np.isclose(nodes[:, 1], nodes[:, 1].max())))]
    top = 1 + np.flatnonzero((nodes[quads[:, 0], 1] == 0) & (np.abs(nodes[quads[:, 0], 0]) < 7))
    lines += ["*SURFACE, NAME=TOP", *(f"{element}, S1" for element in top), "*SURFACE, NAME=TIP", "PROBE, S1"]
    lines += ["*SURFACE INTERACTION, NAME=SMOOTH", "*SURFACE BEHAVIOR, PRESSURE-OVERCLOSURE=LINEAR", "2000."]
    lines += ["*CONTACT PAIR, INTERACTION=SMOOTH, TYPE=SURFACE TO SURFACE", "TOP, TIP"]
    lines += ["*BOUNDARY", "HELD, 1, 2", "PROBE, 1, 1", "*STEP, NLGEOM, INC=1000", "*STATIC"]
    lines += [f"{0.1 / indentation_mm:.5f}, 1., 1e-4, {0.5 / indentation_mm:.5f}"]
    lines += ["*BOUNDARY", f"PROBE, 2, 2, {indentation_mm:.5f}", "*NODE PRINT, NSET=HELD, TOTALS=ONLY", "RF"]
    return "\n".join([*lines, "*END STEP", ""])


def sheet_force(body: Body, stiffness: Array, indentation_mm: float) -> float:
    """The force on the 2 mm probe, per unit of thickness and of the tissue's shear modulus."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "sheet.inp").write_text(_deck(body, stiffness, indentation_mm))
        run = subprocess.run(
            ["ccx", "sheet"], cwd=folder, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        if "Job finished" not in run.stdout:
            raise RuntimeError(f"CalculiX stopped: {run.stdout[-400:]}")
        reaction = float((Path(folder) / "sheet.dat").read_text().split()[-2])
    return -reaction / THICKNESS_MM / material.shear_modulus_kpa(TISSUE_MODULUS_KPA)
