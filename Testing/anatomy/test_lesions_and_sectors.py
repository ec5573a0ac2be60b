import numpy as np
import pytest

from needlekit.anatomy.gland import measure_gland
from needlekit.anatomy.names import suggested_role
from needlekit.anatomy.sectors import locate
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.biopsy.cores import place_cores
from needlekit.biopsy.gland import find_gland
from needlekit.procedure.targets import DIRECTIONS, segment_targets
from needlekit.volume import Volume

IJK_TO_RAS = np.array([[1.0, 0, 0, -30], [0, 1, 0, -30], [0, 0, 1, -30], [0, 0, 0, 1]])
S, A, R = np.indices((61, 61, 61)) - 30
WHOLE = (R / 25) ** 2 + (A / 20) ** 2 + (S / 22) ** 2 < 1
INNER = WHOLE & ((R / 18) ** 2 + ((A - 7) / 18) ** 2 < 1)
RING = np.hypot(np.hypot(R, A) - 10, S) < 3.5


def layer(name, mask):
    return LabelLayer.of(Volume(mask.astype(np.uint8), IJK_TO_RAS), {1: name})


def anatomy(**masks):
    return Anatomy([layer(name, mask) for name, mask in masks.items()])


def cube(right_mm):
    return (right_mm <= R) & (right_mm + 6 > R) & (abs(A) < 3) & (abs(S) < 3)


@pytest.mark.parametrize("mask", [RING & (R < 5), RING & (R < -2), RING], ids=["C", "arc", "ring"])
def test_a_curved_lesions_centre_is_deep_inside_it_and_its_outline_bounds_it(mask):
    case = anatomy(prostate=WHOLE, lesion=mask)
    (target,) = segment_targets(case, "lesion")
    assert case.contains("lesion", target.centre_ras + 2 * np.vstack([np.eye(3), -np.eye(3)])).all()
    offsets_mm = case.voxel_centres_ras("lesion") - target.centre_ras
    assert ((target.outline_mm @ DIRECTIONS.T).max(axis=0) >= (offsets_mm @ DIRECTIONS.T).max(axis=0)).all()
    assert place_cores("targeted-only", find_gland(case)).points_ras == pytest.approx(target.centre_ras[None])


@pytest.mark.parametrize(("gap_mm", "count"), [(1, 1), (2, 1), (3, 2), (8, 2)])
def test_holes_and_biopsy_count_the_same_lesions(gap_mm, count):
    case = anatomy(prostate=WHOLE, lesion=cube(-6) | cube(gap_mm))
    targets, cores = segment_targets(case, "lesion"), place_cores("targeted-only", find_gland(case))
    assert (len(targets), cores.labels) == (count, [target.name for target in targets])
    assert case.contains("lesion", cores.points_ras).all()


def test_a_lesion_that_two_files_outline_is_one():
    case = Anatomy([layer("lesion", cube(0)), layer("lesion", cube(2) | cube(-20))])
    assert sorted(target.centre_ras[0] for target in segment_targets(case, "lesion")) == pytest.approx([-17.5, 3.5])


@pytest.mark.parametrize(
    "masks",
    [{"PZ": WHOLE & ~INNER, "TZ": INNER}, {"prostate": WHOLE, "PZ": WHOLE & ~INNER}, {"prostate": WHOLE, "CG": INNER}],
)
def test_a_point_has_a_side_a_level_and_a_zone(masks):
    gland = measure_gland(anatomy(**masks), suggested_role)
    points = [(18, -9, 0), (-4, -13, -12), (-5, 8, 12), (6, -4, 0), (22, 3, 0), (40, 2, 0)]
    sectors = ["R mid PZpl", "L apex PZpm", "L base TZa", "R mid TZp", "R mid PZa", "R mid a"]
    assert [locate(gland, point).sector for point in points] == sectors
    assert locate(gland, points[0]).words == "right mid, posterolateral peripheral zone"
    assert locate(gland, points[-1]).outside_mm == pytest.approx(15, abs=1.5)


def test_no_zone_is_given_where_none_is_segmented():
    where = locate(measure_gland(anatomy(prostate=WHOLE), suggested_role), (-18, -9, 0))
    assert (where.zone, where.words) == (None, "left mid, posterolateral")


@pytest.mark.parametrize("top_mm", [30, 5], ids=["whole", "stopping short of the base"])
def test_systematic_cores_lie_in_a_thin_peripheral_zone_and_where_their_labels_say(top_mm):
    outer = WHOLE & ((R / 21) ** 2 + ((A - 3) / 19) ** 2 + (S / 22) ** 2 > 1) & (A < 6) & (top_mm > S)
    case = anatomy(PZ=outer, TZ=WHOLE & ~outer)
    cores = place_cores("systematic", gland := find_gland(case))
    assert case.contains("PZ", cores.points_ras).sum() == len(set(cores.labels)) == 12
    for label, point in zip(cores.labels, cores.points_ras, strict=True):
        assert label.split()[:3:2] == locate(gland, point).sector.split()[:2]


@pytest.mark.parametrize("masks", [{"prostate": WHOLE}, {"PZ": WHOLE & ~INNER, "TZ": INNER}])
def test_the_transperineal_scheme_has_anterior_cores(masks):
    cores = place_cores("transperineal", gland := find_gland(anatomy(**masks)))
    anterior = [locate(gland, point).is_anterior for point in cores.points_ras]
    assert anterior == ["anterior" in label or "horn" in label for label in cores.labels]
    assert (sum(anterior), len(anterior)) == (4, 12)
