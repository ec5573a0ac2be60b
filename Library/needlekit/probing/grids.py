"""The axes of the two shipped tables, shared by the code that makes them and the code that reads them."""

from pathlib import Path

import numpy as np

from needlekit.arrays import Array

TABLE_VERSION = 1
TABLE_FOLDER = Path(__file__).parent / "data"
CONTRASTS = np.array([1.5, 2.5, 5.0, 15.0, 100.0])

# The paper's sheet. The probe's other half follows by symmetry.
BOX_MM = 50.0
SHEET_PROBES_MM = np.arange(7.0, 26.0, 2.0)
SHEET_OFFSETS_MM = 8 * np.sinh(np.linspace(-2.35, 2.35, 49))
SHEET_DEPTHS_MM = np.geomspace(1 + 2, 31 + 2, 14) - 2
SHEET_DIAMETERS_MM = np.geomspace(2, 26, 12)

# The half-space. Indentation is in probe radii, and the nodule is in dent sizes.
SOLID_INDENTATIONS = np.array([0.05, 0.25, 0.65, 1.5, 3.0, 5.0, 8.0])
SOLID_DEPTHS = np.geomspace(0.05, 25.6, 10)
SOLID_DIAMETERS = np.geomspace(0.2, 51.2, 9)
SOLID_OFFSETS = np.linspace(0, 0.92, 24)
"""The sideways axis, as offset / (offset + `peak_width`)."""


def dent_size(radius: float, indentation: float) -> float:
    """The length over which a probe strains tissue: Hertz's contact radius when shallow, half the depth when deep."""
    return float(np.sqrt(radius * indentation) + indentation / 2)


def peak_width(depth: Array, diameter: Array) -> Array:
    """Roughly how far to the side a sphere is felt. All three are in dent sizes."""
    return np.sqrt((depth + 0.5) * (depth + 0.5 + diameter))
