"""Small cases whose answers can be worked out. Depth is S - 10, and needles leave it at S = 30."""

from dataclasses import replace

import numpy as np

from needlekit.anatomy.segments import UNSEGMENTED, Anatomy, LabelLayer
from needlekit.arrays import transform_points
from needlekit.deflection.priors import Prior
from needlekit.planning.gun import Gun
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.tissues import Tissue, Tissues
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Accuracy, Case, SeenNeedle
from needlekit.procedure.ranking import rank_targets
from needlekit.procedure.targets import Target
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.registration.pose import rigid
from needlekit.volume import Volume

POSE = rigid(np.zeros(3), np.array([0, 0, -20.0]))
PLACED = PlacedTemplate(load_template(), POSE)
TARGET = Target("T", np.array([10.0, 5.0, 130.0]))
"""On the line of hole E,-2, 100 mm past the plate and so 120 mm deep."""
PATIENT = Case(PLACED, skin_mm=5.0, gun=Gun(confirmed=True))
EXACT = Accuracy(0, 0, 0, 0, 0)


def uniform(modulus_kpa, entry=None):
    tissues = Tissues({UNSEGMENTED: Tissue("soft tissue", Prior("fixed", modulus_kpa), False)}, "phantom")
    return replace(PATIENT, settings=PlanSettings(tissues=tissues, entry=entry or EntryError(0, 0)), accuracy=EXACT)


def labels(**shapes):
    """Each shape is a function of x, y and z that says what is inside."""
    ijk_to_ras = np.array([[1.0, 0, 0, -30], [0, 1, 0, -35], [0, 0, 1, 70], [0, 0, 0, 1]])
    x, y, z = np.moveaxis(transform_points(ijk_to_ras, np.indices((100, 80, 80))[::-1].transpose(1, 2, 3, 0)), -1, 0)
    voxels = np.zeros(x.shape, np.uint8)
    for label, inside in enumerate(shapes.values(), start=1):
        voxels[inside(x, y, z)] = label
    return Volume(voxels, ijk_to_ras), dict(enumerate(shapes, start=1))


def anatomy(**shapes):
    return Anatomy([LabelLayer.of(*labels(**shapes))])


def ball(centre, radius):
    return lambda x, y, z: (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 <= radius**2


def needle(hole, offset_mm, depth_mm=92.0, bevel_deg=0.0, **details):
    """One that leaves the skin at a slope which takes it `offset_mm` aside at 100 mm."""
    depths = np.array([depth_mm - 40, depth_mm])
    local = np.column_stack([np.outer((depths - 5) / 95, offset_mm), depths])
    return SeenNeedle(hole, bevel_deg, PLACED.exits_ras[PLACED.template.index(hole)] + local, **details)


def rank(case, target=TARGET, **changes):
    return rank_targets(Belief(replace(case, **changes)), [target])[0]
