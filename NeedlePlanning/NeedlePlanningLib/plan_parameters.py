"""What the Plan tab keeps in the scene, and its translation to and from `PlanSettings`."""

from dataclasses import fields
from typing import Annotated, Any, get_args

import slicer
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from needlekit.deflection.engines import MAX_SAMPLES, Engine
from needlekit.deflection.needle import ForceLaw, Mechanics, Needle
from needlekit.deflection.sampling import Sampler
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.tissues import Tissues


@parameterNodeWrapper
class PlanParameters:
    entry: slicer.vtkMRMLMarkupsFiducialNode
    targets: slicer.vtkMRMLMarkupsFiducialNode
    target_id: str
    """The control point of `targets` to plan for. Without one, it is the last."""

    diameter_mm: Annotated[float, WithinRange(0.2, 5)] = Needle.diameter_mm
    bore_mm: Annotated[float, WithinRange(0, 5)] = Needle.bore_mm
    modulus_mpa: Annotated[float, WithinRange(1_000, 1_000_000)] = Needle.modulus_mpa
    bevel_deg: Annotated[float, WithinRange(5, 90)] = Needle.bevel_deg
    length_mm: Annotated[float, WithinRange(10, 400)] = Needle.length_mm
    gap_mm: Annotated[float, WithinRange(0, 200)] = Mechanics.gap_mm
    force_law: Annotated[str, Choice(get_args(ForceLaw))] = Mechanics.force_law
    turn_depth_mm: Annotated[float, WithinRange(0, 400)] = Mechanics.turn_depth_mm
    turn_deg: Annotated[float, WithinRange(-360, 360)] = Mechanics.turn_deg
    offset_sd_mm: Annotated[float, WithinRange(0, 20)] = EntryError.offset_sd_mm
    angle_scale_deg: Annotated[float, WithinRange(0, 10)] = EntryError.angle_scale_deg
    bevel_is_known: bool = False
    bevel_direction_deg: Annotated[float, WithinRange(0, 360)] = 0.0
    hit_radius_mm: Annotated[float, WithinRange(0.1, 100)] = PlanSettings.hit_radius_mm
    engine: Annotated[str, Choice(get_args(Engine))] = PlanSettings.engine
    sampler: Annotated[str, Choice(get_args(Sampler))] = PlanSettings.sampler
    samples: Annotated[int, WithinRange(1, MAX_SAMPLES["exact"])] = PlanSettings.samples

    is_following: bool = False
    """Set by the first plan: from then on, the plan follows its inputs."""
    answer: str
    cautions: str
    risks: str
    notes: str


def _fields_of(kind: type, parameters: Any) -> dict[str, Any]:
    return {each.name: parameters.getValue(each.name) for each in fields(kind) if each.name in parameters.allParameters}


def setting_values(parameters: Any) -> list[Any]:
    """Everything that `read_settings` reads."""
    kinds = (Needle, Mechanics, EntryError, PlanSettings)
    return [parameters.bevel_is_known, *(_fields_of(kind, parameters) for kind in kinds)]


def read_settings(parameters: Any, tissues: Tissues) -> PlanSettings:
    mechanics = Mechanics(Needle(**_fields_of(Needle, parameters)), **_fields_of(Mechanics, parameters))
    own: dict[str, Any] = {
        "entry": EntryError(**_fields_of(EntryError, parameters)),
        "bevel_direction_deg": parameters.bevel_direction_deg if parameters.bevel_is_known else None,
    }
    return PlanSettings(mechanics, tissues, **_fields_of(PlanSettings, parameters) | own)


def store(parameters: Any, values: dict[str, Any]) -> None:
    with slicer.util.NodeModify(parameters):
        for name, value in values.items():
            parameters.setValue(name, value)
