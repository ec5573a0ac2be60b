"""A freehand patient who breathes, rolls or slides."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from needlekit.anatomy.body_surface import surface_in_scan
from needlekit.arrays import transform_points
from needlekit.errors import InputError
from needlekit.planning.abdomen import LESION_RAS
from needlekit.procedure import actions, needles
from needlekit.procedure.entries import choose_entry, entry_notes
from needlekit.procedure.placed_guide import skin_point_of
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.skins import moved_skin
from needlekit.procedure.state import AimSettings
from needlekit.procedure.steps import gland_link
from needlekit.procedure.work import finish_work
from needlekit.registration.gland import GlandRegion
from needlekit.registration.pose import rigid
from needlekit.registration.sliding import CLEAN_MATCH, register_organ
from needlekit.volume import Volume
from procedure import tiny
from procedure.freehand_cases import abdomen, said, with_lesion
from procedure.patients import series, settle


@pytest.mark.parametrize(("wall_from_mm", "is_refused"), [(195, False), (146, True)])
def test_a_shift_is_refused_where_the_organ_slides_along_a_still_wall(wall_from_mm, is_refused):
    voxels = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 60, 100)), 2) * 40 + 5
    planning, centre_ras = Volume(voxels, np.diag([2.0, 2, 2, 1])), np.array([150.0, 60, 50])
    moved = np.where(2 * np.arange(100) < wall_from_mm, np.roll(voxels, -3, axis=0), voxels)
    arguments = planning, replace(planning, voxels=moved), GlandRegion.round_targets(centre_ras[None]), np.zeros(3) + 60
    if is_refused:
        with pytest.raises(InputError, match="slide along the body's wall"):
            register_organ(*arguments)
    else:
        assert register_organ(*arguments).shift_ras == pytest.approx([0, 0, -6], abs=0.5)


def test_a_roll_is_not_taken_for_sliding():
    rng, centre_ras = np.random.default_rng(0), np.array([140.0, 60, 50])
    planning = Volume(ndimage.gaussian_filter(rng.normal(size=(50, 70, 100)), 2) * 40 + 5, np.diag([2.0, 2, 2, 1]))
    roll = rigid(np.radians([0, 0, 8]), np.array([8.0, -12, 0]))
    rolled = Volume(planning.voxels + rng.normal(0, 2.5, planning.voxels.shape), roll @ planning.ijk_to_ras)
    motion = register_organ(planning, rolled, GlandRegion.round_targets(centre_ras[None]), np.full(3, 60.0))
    assert motion.match < CLEAN_MATCH
    assert motion.shift_ras == pytest.approx(transform_points(roll, centre_ras) - centre_ras, abs=1)


def slid_case(scan_after):
    procedure, _, _ = with_lesion()
    rankings = Rankings(procedure)
    settle(rankings)
    before = rankings.all()[0].chosen
    slid = replace(scan_after, ijk_to_ras=tiny.shift(-15, 0, 0) @ scan_after.ijk_to_ras)
    scan = procedure.receive(series(2, "needle"), slid)
    settle(rankings)
    link = gland_link(procedure.state, scan)
    procedure.do(actions.ApproveLink(link.source, link.destination))
    return procedure, rankings, before


def test_the_skin_follows_a_patient_who_has_slid():
    procedure, rankings, before = slid_case(abdomen().scan)
    assert "The skin has moved" in said(rankings)
    procedure.do(actions.CheckSkin())
    settle(rankings)
    after = rankings.all()[0].chosen
    assert abs(surface_in_scan(abdomen().scan).height_mm(np.add(after.line.exit_ras, [15, 0, 0]))) < 1.5
    assert after.depth_mm == pytest.approx(before.depth_mm, abs=4)


@pytest.mark.parametrize(
    ("name", "tags"), [("needle", {}), ("planning", {}), ("planning", {"frame_of_reference_uid": "2.25.9"})]
)
def test_a_needle_from_before_a_slide_keeps_the_skin_of_its_own_time(name, tags):
    procedure, _, target = with_lesion()
    settle(rankings := Rankings(procedure))
    plan, scan = rankings.all()[0].chosen, procedure.receive(series(2, "needle"), abdomen().scan)
    ends_ras = np.array([plan.line.point_ras(2), plan.line.point_ras(plan.depth_mm)])
    procedure.do(needles.place_by_hand(procedure.state, scan.id, target))
    procedure.do(needles.mark_by_hand(procedure.state, scan.id, ends_ras))
    tiny.fire(procedure, scan.id)
    (before,) = procedure.state.insertions
    slid = replace(abdomen().scan, ijk_to_ras=tiny.shift(-15, 0, 0) @ abdomen().scan.ijk_to_ras)
    later = procedure.receive(series(3, name, **tags), slid)
    finish_work(procedure, with_long=False)
    assert procedure.state.skin_scan().id == later.id
    again = needles.accept(procedure.state, scan.id).insertion
    assert again.depth_mm == pytest.approx(before.depth_mm, abs=0.01)
    assert again.used_line.exit_ras == pytest.approx(before.used_line.exit_ras, abs=0.01)
    assert again.chance_if_fired == before.chance_if_fired > 0


def test_a_marker_is_set_aside_once_the_patient_may_have_moved_and_an_own_entry_with_the_skin():
    (procedure, planning, target), marker_ras = with_lesion(), np.array([40.0, 96, 4])

    def uses_marker(scan_id=None):
        if scan_id:
            procedure.do(actions.Configure(aiming=AimSettings(skin_ras=marker_ras, skin_scan_id=scan_id)))
        return skin_point_of(procedure.state) is not None

    assert uses_marker(planning)
    tiny.add_needle(procedure, 2, moved_ras=(0, 0, -3))
    assert uses_marker()
    slid = tiny.add_needle(procedure, 3, moved_ras=(0, 0, -18))
    assert not uses_marker()
    settle(rankings := Rankings(procedure))
    notes = " ".join(entry_notes(procedure.state, rankings.all()[0].chosen))
    assert "with the laser" in notes and "The marker is not used" in notes
    assert uses_marker(slid)
    procedure.do(choose_entry(procedure.state, target, marker_ras))
    moved = replace(abdomen().scan, ijk_to_ras=tiny.shift(-15, 0, -18) @ abdomen().scan.ijk_to_ras)
    procedure.receive(series(4, "planning"), moved)
    finish_work(procedure, with_long=False)
    assert not uses_marker() and procedure.state.target(target).target.hole is None


def test_skin_that_has_moved_only_round_the_needles_entry_is_taken():
    scan, entry_ras = abdomen().scan, np.array([40.0, 96, 4])
    known = surface_in_scan(scan)
    is_near = np.linalg.norm(known.points_ras - entry_ras, axis=1) < 30
    bulged = replace(known, points_ras=known.points_ras + 9 * known.normals_ras * is_near[:, None])
    for skin, needle_ras, is_taken in ((bulged, entry_ras, True), (bulged, None, False), (known, entry_ras, False)):
        assert bool(len(moved_skin(scan, skin, np.array([LESION_RAS]), needle_ras).points_ras)) == is_taken


def test_no_entry_is_given_after_a_slide_in_a_scan_that_shows_no_skin():
    _, rankings, _ = slid_case(abdomen().scan.cropped([LESION_RAS], 32))
    assert "No entries are given: the patient may have slid 15 mm sideways" in said(rankings)
