from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissues
from needlekit.procedure.actions import AddTarget, MoveTarget
from needlekit.procedure.case import after_gland_motion
from needlekit.procedure.state import DrawnTarget
from needlekit.procedure.targets import segment_targets
from needlekit.registration.pose import rigid
from needlekit.volume import Volume
from procedure import patients
from procedure.cases import TARGET, anatomy, ball, labels, rank, uniform


def two_lesions(x, y, z):
    return ball((-15, 0, 130), 4)(x, y, z) | ball((15, 5, 120), 6)(x, y, z) | ball((0, 20, 150), 1)(x, y, z)


def test_two_lesions_under_one_label_are_two_targets_and_a_crumb_is_none():
    both = anatomy(lesion=two_lesions)
    targets = segment_targets(both, "lesion")
    assert [target.name for target in targets] == ["lesion, part 1", "lesion, part 2"]
    assert [rank(uniform(0), target, anatomy=both).straight.hole for target in targets] == ["E,-3", "F,3"]
    assert rank(uniform(0), replace(targets[0], hole="F,3")).chosen.chance == 0


@given(st.permutations(range(3)))
def test_the_order_of_voxel_axes_changes_no_target(order):
    volume, names = labels(lesion=two_lesions)
    reordered = Volume(volume.voxels.T.transpose(order).T, volume.ijk_to_ras[:, [*order, 3]])
    centres = [target.centre_ras for target in segment_targets(Anatomy([LabelLayer.of(reordered, names)]), "lesion")]
    np.testing.assert_allclose(centres, [(15, 5, 120), (-15, 0, 130)], atol=1e-9)


def test_a_lesion_with_a_slice_left_out_is_one_and_a_shattered_one_is_refused():
    sliced = anatomy(lesion=lambda x, y, z: ball((0, 0, 130), 7)(x, y, z) & (z != 130))
    assert [target.name for target in segment_targets(sliced, "lesion")] == ["lesion"]
    with pytest.raises(InputError, match="pieces"):
        segment_targets(anatomy(lesion=lambda x, y, z: (x % 10 < 3) & (y % 10 < 3)), "lesion")


def test_bone_does_not_leave_the_needles_way_when_the_gland_moves():
    motion = rigid(np.zeros(3), np.array([0, 8.0, 0]))
    both = after_gland_motion(anatomy(pubis=ball((10, 8, 90), 5), urethra=ball((10, 8, 110), 5)), motion, Tissues())
    assert both.contains("pubis", [(10, 8, 90), (10, 16, 90)]).all()
    assert both.contains("urethra", [(10, 8, 110), (10, 16, 110)]).tolist() == [False, True]


def test_only_a_target_that_has_changed_is_ranked_again():
    procedure, rankings = patients.planned()
    (lesion,) = procedure.state.targets
    other = replace(TARGET, centre_ras=lesion.target.centre_ras + 5, id="other")
    procedure.do(AddTarget(DrawnTarget(other, lesion.scan_id)))
    rankings.finish()
    procedure.do(MoveTarget("other", lesion.scan_id, other.centre_ras + 1))
    assert rankings.ranking(lesion.id) and not rankings.ranking("other")
    assert [each.id for each in rankings.request().targets] == ["other"]
