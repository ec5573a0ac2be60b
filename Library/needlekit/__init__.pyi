"""The public names. Type checkers read this file, and `__init__.py` imports each name from it when first used."""

from needlekit.anatomy.body_surface import surface_in_scan
from needlekit.anatomy.outlining.pipeline import outline
from needlekit.anatomy.segments import Anatomy
from needlekit.bending.model import load_model as load_bending_model
from needlekit.bending.prediction import extend, follow_plan
from needlekit.biopsy.model import read_model as read_biopsy_model
from needlekit.biopsy.score import score_man
from needlekit.biopsy.site_training import train_site_model
from needlekit.deflection.layers import Layer, deflect
from needlekit.deflection.priors import Prior
from needlekit.dicom import read_scan
from needlekit.errors import InputError
from needlekit.localization.pipeline import localize
from needlekit.localization.results import Hint
from needlekit.localization.tracking.tracker import Tracker
from needlekit.planning.gun import Gun
from needlekit.planning.planner import plan_path
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.planning.settings import PlanSettings
from needlekit.probing.analysis import Settings as ProbingSettings
from needlekit.probing.analysis import analyse
from needlekit.probing.measurements import read_measurements
from needlekit.probing.study import run_study
from needlekit.procedure.angled import PlacedAngledGuide, load_angled_guide
from needlekit.procedure.calibration import calibrate
from needlekit.procedure.case import Case
from needlekit.procedure.frame import load_frame
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.guidance import guide
from needlekit.procedure.owner import Procedure
from needlekit.procedure.targets import Target, segment_targets
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.procedure.zframe import register_frame
from needlekit.registration.deformable import register
from needlekit.registration.pose import read_pose, write_pose
from needlekit.registration.warp_files import read_warp, write_warp
from needlekit.samples import pelvis_and_frame_scan
from needlekit.tracks import Track, read_tracks
from needlekit.volume import Volume, read_volume, write_volume

__all__ = [
    "Anatomy",
    "Case",
    "Freehand",
    "Gun",
    "Hint",
    "InputError",
    "Layer",
    "PlacedAngledGuide",
    "PlacedTemplate",
    "PlanSettings",
    "Prior",
    "ProbingSettings",
    "Procedure",
    "Target",
    "Track",
    "Tracker",
    "Volume",
    "analyse",
    "calibrate",
    "deflect",
    "extend",
    "follow_plan",
    "guide",
    "load_angled_guide",
    "load_bending_model",
    "load_frame",
    "load_template",
    "localize",
    "outline",
    "pelvis_and_frame_scan",
    "plan_path",
    "read_anatomy",
    "read_biopsy_model",
    "read_measurements",
    "read_pose",
    "read_scan",
    "read_tracks",
    "read_volume",
    "read_warp",
    "register",
    "register_frame",
    "run_study",
    "score_man",
    "segment_targets",
    "surface_in_scan",
    "train_site_model",
    "write_pose",
    "write_volume",
    "write_warp",
]

__version__: str
THREAD_SETTINGS: dict[str, str]
