"""What is drawn for a plan, the same in the panel, the files and the report."""

from dataclasses import dataclass

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkPolyData

from needlekit.arrays import Array
from needlekit.planning import surfaces
from needlekit.planning.bands import Band
from needlekit.planning.planner import Plan
from needlekit.planning.segmentation_files import Colour

OVERSHOOT_MM = 1.5
"""A band is drawn this far past the target, so that the slice nearest to the target still cuts it."""

PATH_COLOUR = (1.0, 0.45, 0.0)
BAND_COLOURS = {0.5: (0.0, 0.75, 1.0), 0.95: (0.25, 0.4, 1.0)}
DEPTH, OFFSET = "Depth (mm)", "Offset from the straight line (mm)"
OFFSET_COLOURS = {"Median": BAND_COLOURS[0.5], "95% within": BAND_COLOURS[0.95]}


@dataclass(frozen=True, eq=False)
class ShownSurface:
    key: str
    name: str
    surface: vtkPolyData
    colour: Colour
    opacity: float


def band_surface(band: Band) -> vtkPolyData:
    """A tube with open ends. In an oblique slice, a closed end would look like a limit to the spread."""
    rings_ras = band.rings_ras()
    return surfaces.tube(np.concatenate([rings_ras, rings_ras[-1:] + OVERSHOOT_MM * band.direction_ras]), capped=False)


def plan_models(plan: Plan) -> list[ShownSurface]:
    bands = [
        ShownSurface(
            f"band{100 * band.share:.0f}",
            f"{band.share:.0%} band",
            band_surface(band),
            BAND_COLOURS[band.share],
            0.6 - 0.45 * band.share,
        )
        for band in plan.bands
    ]
    return [
        ShownSurface("path", "Predicted path", surfaces.round_tube(plan.path_ras, 0.5), PATH_COLOUR, 1.0),
        *bands,
        ShownSurface("tips", "Simulated tips", surfaces.dots(plan.tips_ras), (1.0, 1.0, 1.0), 1.0),
    ]


def offset_columns(plan: Plan) -> dict[str, Array]:
    return {DEPTH: plan.depths_mm, **dict(zip(OFFSET_COLOURS, plan.offsets_mm, strict=True))}
