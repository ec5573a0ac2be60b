"""What the Learned bending tab keeps in the scene."""

from typing import Annotated

import slicer
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from needlekit.bending.prediction import MAX_EXTEND_MM, AimingError


@parameterNodeWrapper
class BendingParameters:
    path: slicer.vtkMRMLMarkupsLineNode | slicer.vtkMRMLMarkupsCurveNode | slicer.vtkMRMLMarkupsFiducialNode | None
    """If none is chosen, the entry and target of the Plan tab are used."""
    is_measured: bool = False
    is_electrode: bool = False
    extend_mm: Annotated[float, WithinRange(1, MAX_EXTEND_MM)] = 20.0
    segmentation: slicer.vtkMRMLSegmentationNode
    fibre_directions: slicer.vtkMRMLVectorVolumeNode
    fibre_density: slicer.vtkMRMLScalarVolumeNode | slicer.vtkMRMLVectorVolumeNode | None
    method: str
    """If it is empty, the model's default method is used."""
    aim_sd_deg: Annotated[float, WithinRange(0, 20)] = AimingError.angle_sd_deg
    entry_sd_mm: Annotated[float, WithinRange(0, 20)] = AimingError.entry_sd_mm

    model: str
    """The model's file in base64, so that a saved scene holds it. If empty, the site's or shipped one is used."""
    model_is_unsaved: bool = False
    training_notes: str
    trains_ols: bool = True
    trains_forest: bool = True
    trains_ffnn: bool = True
    trains_lstm: bool = False
    uses_probability: bool = True
    uses_segmentation: bool = True
    uses_fibres: bool = True
    folds: Annotated[int, WithinRange(2, 100)] = 5
    first_contact_index: Annotated[int, WithinRange(0, 2)] = 0
    skip_bad: bool = False

    is_following: bool = False
    """Set by the first prediction: from then on it updates by itself, unless its method reads images."""
    answer: str
    cautions: str
