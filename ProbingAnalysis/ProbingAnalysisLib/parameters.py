"""What the probing panel keeps in the scene."""

from typing import Annotated

import slicer
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from needlekit.probing.analysis import METHODS, MODELS, Settings
from needlekit.probing.placement import DIRECTIONS
from needlekit.probing.prior import CONTRASTS
from needlekit.probing.study import GridLocation

PLACEMENTS = ("nowhere", "prostate", "landmarks")
TOWARDS = ("", *DIRECTIONS)


@parameterNodeWrapper
class ProbingParameters:
    table: slicer.vtkMRMLTableNode
    probe_diameter_mm: Annotated[float, WithinRange(0, 50)] = 0.0
    indentation_mm: Annotated[float, WithinRange(0, 25)] = 0.0
    """Where the diameter or the indentation is zero, the table's own value is used."""
    method: Annotated[str, Choice(METHODS)] = Settings.method
    model: Annotated[str, Choice(MODELS)] = Settings.model
    threshold: Annotated[float, WithinRange(0.05, 0.95)] = Settings.threshold
    contrast: Annotated[float, WithinRange(*CONTRASTS)] = Settings.detectable_contrast

    placement: Annotated[str, Choice(PLACEMENTS)] = PLACEMENTS[0]
    gland: slicer.vtkMRMLSegmentationNode
    gland_segment: str
    """A segment's name. If it is empty, the prostate is recognised by name. `truth_segment` works in the same way."""
    x_towards: Annotated[str, Choice(TOWARDS)] = GridLocation.x_towards
    y_towards: Annotated[str, Choice(TOWARDS)] = GridLocation.y_towards
    shift_x_mm: Annotated[float, WithinRange(-100, 100)] = 0.0
    shift_y_mm: Annotated[float, WithinRange(-100, 100)] = 0.0
    landmarks: slicer.vtkMRMLMarkupsFiducialNode
    truth: slicer.vtkMRMLSegmentationNode
    truth_segment: str

    has_offered_gland: bool = False
    sent: dict[str, str]
    """The name and position of each target when it was sent, by the target's ID."""
    plotted_row: Annotated[int, WithinRange(1, 1000)] = 1
    found_count: int = 0
    answer: str
    remarks: str
