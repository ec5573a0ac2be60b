"""Ways in which a patient's case can give a sure answer that is wrong, each with its right value."""

from dataclasses import replace

import numpy as np
import pytest

from needlekit.anatomy.roles import Role
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.planning.tissues import Tissues
from needlekit.procedure import actions, needles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings, selected_target
from needlekit.procedure.state import NO_SCAN, Link, Mark, Pose
from needlekit.procedure.steps import Step, aim_prompt, next_step
from needlekit.procedure.template import load_template
from needlekit.procedure.view import target_names, today
from needlekit.procedure.work import finish_work, pending_work
from procedure import patients, tiny
from procedure.patients import series
from procedure.prompts import gives_advice, prompt, with_target


def untagged(procedure, name):
    return procedure.receive(replace(series(0, name), **tiny.UNTAGGED), tiny.scan()).id


def place(procedure, target_id):
    return today(procedure.state).target(target_id).centre_ras


# The patient


@pytest.mark.parametrize("tags", [{"patient_id": "B"}, {"patient_name": "Other^Man"}, {"birth_date": "19500102"}])
def test_another_patients_scans_get_no_holes_and_leave_nothing(tmp_path, tags):
    procedure, _, _ = with_target(tmp_path)
    procedure.receive(series(3, "localizer", patient_name="First^Man", birth_date="19500101"), tiny.scan())
    files = set(tmp_path.iterdir())
    assert procedure.receive(series(4, "COVER PROSTATE", key="4", **tags), tiny.scan()) is None
    assert "new case" in prompt(procedure).sentence
    assert not gives_advice(procedure)
    assert set(tmp_path.iterdir()) == files
    assert len(procedure.state.scans) == 3
    procedure.do(actions.KeepPatient())
    assert gives_advice(procedure)


def test_a_typed_surname_does_not_go_on_matching_everyone_who_has_it():
    procedure = Procedure.new()
    procedure.do(actions.Describe(Patient(name="Smith")))
    assert procedure.receive(series(1, "t2", patient_id="", patient_name="Smith^John"), tiny.scan())
    assert not procedure.receive(series(2, "t2", patient_id="", patient_name="Smith^Peter"), tiny.scan())


def test_the_name_of_the_next_patients_file_is_not_kept():
    procedure, _, _ = with_target()
    procedure.do(actions.CloseCase())
    assert procedure.receive(replace(series(0, "Jones_t2"), **tiny.UNTAGGED), tiny.scan()) is None
    assert "Jones" not in procedure.text


def test_a_scan_that_came_to_a_closed_case_is_taken_once_it_is_reopened():
    procedure, _, _ = with_target()
    procedure.do(actions.CloseCase())
    assert procedure.receive(series(3, "COVER PROSTATE"), tiny.scan()) is None
    procedure.do(actions.ReopenCase())
    assert "after this case was closed" in prompt(procedure).sentence
    assert procedure.receive(series(3, "localizer"), tiny.scan())
    assert gives_advice(procedure)


@pytest.mark.parametrize("order", ["last frame today", "frame last today", "last today frame"])
def test_last_months_lesion_is_not_aimed_at_when_no_file_has_tags(order):
    procedure = Procedure.new()
    for step in order.split():
        if step == "frame":
            tiny.add_frame(procedure, **tiny.UNTAGGED)
            procedure.do(actions.CheckFrame(), actions.SetEquipment({"gun": Gun(confirmed=True)}))
        elif step == "last":
            procedure.do(actions.SetSegmentation(tiny.lesions(last := untagged(procedure, "t2_tse_tra"), (13, 17))))
        else:
            now = untagged(procedure, "t2_tse_tra_1")
        assert not gives_advice(procedure)
    procedure.do(actions.SetRole(last, ScanRole.EARLIER))
    procedure.do(actions.ConfirmScan(now))
    assert procedure.state.scan(now).role is ScanRole.PLANNING
    assert not today(procedure.state).targets
    assert not gives_advice(procedure)
    with pytest.raises(InputError, match="not on a scan of this visit"):
        needles.place_by_hand(procedure.state, now, procedure.state.targets[0].id)


def test_no_other_targets_hole_stands_in_for_one_that_is_not_on_todays_scan():
    procedure, _, _ = with_target()
    procedure.do(actions.SelectTarget(tiny.add_target(procedure, NO_SCAN, name="Stray")))
    tiny.rank_straight(rankings := Rankings(procedure))
    assert selected_target(procedure.state) is None
    assert aim_prompt(rankings).sentence == "Not on today's scan, so not aimed at: Stray."


def test_an_earlier_scan_that_cannot_be_registered_does_not_hold_up_todays_target():
    procedure, planning, _ = with_target()
    earlier = procedure.receive(series(9, "t2", acquired="20261201", frame_of_reference_uid="2.25.1"), tiny.scan())
    procedure.do(actions.LinkFound(Link(earlier.id, planning, None, "No match.")))
    assert earlier.role is ScanRole.EARLIER
    assert gives_advice(procedure)


# The gland's motion


def test_a_slide_of_22_mm_is_measured_and_the_needle_at_the_old_place_misses():
    procedure, rankings = patients.planned()
    (lesion,) = today(procedure.state).targets
    scan = procedure.receive(series(3, "needle"), patients.shifted(patients.generated()[0].scan, [22, 0, 0]))
    procedure.do(
        needles.mark_by_hand(procedure.state, scan.id, np.array([patients.generated()[0].entry_ras, lesion.centre_ras]))
    )
    patients.settle(rankings)
    assert next_step(rankings).sentence.startswith("The gland has moved 22 mm right")
    assert needles.accept(procedure.state, scan.id).insertion.chance_if_fired is None
    procedure.do(actions.ApproveLink(procedure.state.links[0].source, scan.id))
    row = needles.accept(procedure.state, scan.id).insertion
    assert np.linalg.norm(row.miss_ras) == pytest.approx(22, abs=1.5)
    assert row.chance_if_fired < 0.01


@pytest.mark.parametrize(("point_ras", "is_hit"), [(None, True), (np.array([15.0, 0, 120]), False)])
def test_after_a_failed_match_there_is_no_advice_until_the_target_is_placed_or_confirmed(point_ras, is_hit):
    procedure, _, target = with_target()
    scan = tiny.add_needle(procedure, 3, moved_ras=None)
    procedure.do(needles.accept(procedure.state, scan))
    assert "Place or confirm the target" in prompt(procedure).sentence
    assert Rankings(procedure).advice().chance is None
    assert procedure.state.insertions[0].chance_if_fired is None
    procedure.do(needles.place_by_hand(procedure.state, scan, target, point_ras))
    assert "Chance if fired" in prompt(procedure).sentence
    needles.record_core(procedure, needles.core_from_needle(procedure, scan))
    assert procedure.state.insertions[0].chance_if_fired == pytest.approx(0.85 * is_hit, abs=0.15)
    tiny.add_needle(procedure, 4, moved_ras=None)
    assert not gives_advice(procedure)


def test_a_target_placed_by_hand_overrules_a_match_with_an_older_planning_scan():
    procedure, planning, target = with_target()
    scan = tiny.add_needle(procedure, 5, moved_ras=(0, 4, 0))
    second = procedure.receive(series(4, "COVER PROSTATE"), tiny.scan()).id
    procedure.do(actions.LinkFound(Link(planning, second, tiny.shift(0, 3, 0), "", is_approved=True)))
    procedure.do(needles.place_by_hand(procedure.state, scan, target, np.array([9.0, 0, 120])))
    assert place(procedure, target) == pytest.approx([9, 0, 120])


def test_undoing_a_motion_asks_again_and_later_scans_ask_too():
    procedure, planning, target = with_target()
    scan = tiny.add_needle(procedure, 3, moved_ras=(0, 8, 0), is_approved=False)
    procedure.do(actions.ApproveLink(planning, scan))
    assert place(procedure, target) == pytest.approx([0, 8, 120])
    procedure.undo()
    assert "Move the targets with it?" in prompt(procedure).sentence
    procedure.receive(series(4, "needle"), tiny.scan())
    assert "gland" in [work.key[0] for work in pending_work(procedure)]
    assert not today(procedure.state).targets


def test_what_is_outlined_after_a_move_goes_with_the_gland_and_bone_still_counts_where_it_was():
    procedure, planning, _ = with_target()
    tiny.add_needle(procedure, 3, moved_ras=(0, 20, 0))
    procedure.do(actions.SetSegmentation(tiny.lesions(planning, (13, 17))))
    procedure.do(actions.SetSegmentation(tiny.lesions(planning, (0, 4), name="Bone", segmentation_id="bone")))
    view = today(procedure.state)
    assert view.targets[1].centre_ras == pytest.approx([-1, 20, 120])
    assert view.anatomy.contains("Lesion", [[-1, 20, 120], [-1, 0, 120]]).tolist() == [True, False]
    assert view.anatomy.contains("Bone", [-27, 0, 120])


def test_what_is_drawn_on_a_series_taken_after_a_move_is_not_moved_again():
    procedure, _, _ = with_target()
    tiny.add_needle(procedure, 3, moved_ras=(0, 20, 0))
    adc = procedure.receive(series(4, "ep2d_diff_ADC"), tiny.scan())
    assert place(procedure, tiny.add_target(procedure, adc.id, [0, 20, 120])) == pytest.approx([0, 20, 120])


def test_a_second_planning_scan_keeps_the_targets_and_the_cores():
    procedure, planning, target = with_target()
    tiny.fire(procedure, tiny.add_needle(procedure, 3))
    second = procedure.receive(series(4, "COVER PROSTATE"), tiny.scan())
    assert not gives_advice(procedure)
    procedure.do(actions.LinkFound(Link(planning, second.id, tiny.shift(0, 6, 0), "Moved.")))
    later = procedure.receive(series(5, "needle"), tiny.scan())
    assert prompt(procedure).step is Step.ANATOMY
    procedure.do(actions.ApproveLink(planning, second.id))
    assert ("gland", second.voxels_key, later.voxels_key) in [work.key for work in pending_work(procedure)]
    procedure.do(actions.LinkFound(Link(second.id, later.id, tiny.shift(3, 0, 0), "", is_approved=True)))
    assert place(procedure, target) == pytest.approx([3, 6, 120])
    assert len(procedure.state.cores_from(target)) == 1


@pytest.mark.parametrize("moved_mm", [0.5, 10])
def test_a_second_frame_scan_is_checked_and_a_moved_frame_puts_the_patient_in_doubt(moved_mm):
    procedure, _, _ = with_target()
    tiny.fire(procedure, scan := tiny.add_needle(procedure, 3))
    hole = procedure.state.insertions[0].line.label
    tiny.add_frame(procedure, 4, tiny.shift(moved_mm, 0, 0))
    assert not gives_advice(procedure)
    procedure.do(actions.CheckFrame())
    assert gives_advice(procedure) == (moved_mm < 3)
    procedure.do(actions.ConfirmScan(scan))
    assert gives_advice(procedure)
    assert needles.propose(procedure.state, scan).hole == hole


# The record


def test_a_row_is_true_as_a_whole_when_its_target_is_dragged():
    procedure, planning, target = with_target()
    scan = tiny.add_needle(procedure, 3)
    procedure.do(needles.accept(procedure.state, scan))
    procedure.do(actions.MoveTarget(target, planning, np.array([15.0, 0, 120])))
    (row,) = procedure.state.insertions
    assert (np.linalg.norm(row.miss_ras), row.chance_if_fired) == pytest.approx((0, 1), abs=0.1)
    needles.record_core(procedure, needles.core_from_needle(procedure, scan))
    procedure.do(actions.MoveTarget(target, planning, tiny.TARGET_RAS))
    (row,) = procedure.state.insertions
    assert (np.linalg.norm(row.miss_ras), row.chance_if_fired) == pytest.approx((15, 0), abs=0.01)


def test_cores_holes_and_the_selection_stay_with_their_target():
    procedure, planning = tiny.ready()
    procedure.do(actions.SetSegmentation(tiny.lesions(planning, (13, 18), (2, 5))))
    large, small = (each.id for each in procedure.state.targets)
    procedure.do(
        needles.core_without_scan(procedure, small), actions.ChooseHole(small, "E,-2"), actions.SelectTarget(small)
    )
    for change in (
        [actions.RenameTarget(small, "Same"), actions.RenameTarget(large, "Same")],
        [actions.SetSegmentation(tiny.lesions(planning, (13, 18), (0, 10)))],
        [actions.RemoveSegmentation("lesions")],
        [actions.SetSegmentation(tiny.lesions(planning, (14, 18), (2, 6), segmentation_id="corrected"))],
    ):
        procedure.do(*change)
        assert len(set(target_names(procedure.state).values())) == len(target_names(procedure.state))
    chosen = selected_target(procedure.state)
    assert (chosen.id, chosen.hole, chosen.centre_ras[0]) == (small, "E,-2", -23)
    assert [len(procedure.state.cores_from(each)) for each in (large, small)] == [0, 1]


def test_a_lesion_keeps_its_cores_when_it_alone_is_given_to_another_scan():
    procedure, planning = tiny.ready()
    other = procedure.receive(series(3, "localizer"), tiny.scan()).id
    procedure.do(actions.SetSegmentation(tiny.lesions(other, (0, 4), name="Bone", segmentation_id="bone")))
    procedure.do(actions.SetSegmentation(tiny.lesions(other, (13, 17))))
    procedure.do(needles.core_without_scan(procedure, procedure.state.targets[0].id))
    procedure.do(actions.AssignToScan(("lesions",), planning))
    assert [(each.scan_id, each.is_active) for each in procedure.state.targets] == [(planning, True)]


def test_each_mask_keeps_its_own_tissue():
    procedure, planning = tiny.ready()
    procedure.do(actions.SetSegmentation(tiny.lesions(planning, (0, 4), name="Mask")))
    procedure.do(actions.ChooseTissue("lesions", "segment", Tissues()["Bone"]))
    procedure.do(actions.UseSegmentation("lesions", False))
    procedure.do(actions.UseSegmentation("lesions", True))
    assert today(procedure.state).tissues["Mask"].is_bone
    procedure.do(actions.RemoveSegmentation("lesions"))
    procedure.do(actions.SetSegmentation(tiny.lesions(planning, (0, 4), name="Mask", segmentation_id="another")))
    assert not today(procedure.state).tissues["Mask"].is_bone


def test_a_needle_is_known_by_where_it_lies_and_not_by_the_selection():
    procedure, rankings = patients.planned()
    (lesion,) = procedure.state.targets
    procedure.do(
        actions.SelectTarget(
            tiny.add_target(procedure, lesion.scan_id, lesion.target.centre_ras + np.array([-20, 10, 0]))
        )
    )
    rankings.finish()
    hole = procedure.state.aims[lesion.id].hole
    procedure.receive(series(3, "needle"), patients.needle_scan())
    finish_work(procedure)
    assert f"This looks like Lesion, from {hole}." in next_step(rankings).sentence


def test_two_clicks_are_two_cores_and_a_struck_cores_number_is_not_used_again():
    procedure, _, _ = with_target()
    tiny.fire(procedure, scan := tiny.add_needle(procedure, 3))
    needles.record_core(procedure, needles.core_from_needle(procedure, scan))
    assert [core.jar for core in procedure.state.cores] == ["1 Target", "2 Target"]
    procedure.undo()
    needles.record_core(procedure, needles.core_from_needle(procedure, scan))
    assert [core.jar for core in procedure.state.cores] == ["1 Target", "3 Target"]


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_needle_corrected_after_its_core_is_one_row_with_no_advice_to_fire(by_hand):
    procedure, _, _ = with_target()
    tiny.fire(procedure, scan := tiny.add_needle(procedure, 3))
    first, path_ras = procedure.state.insertions[0], tiny.path_to([3, 0, 113])
    if by_hand:
        procedure.do(needles.mark_by_hand(procedure.state, scan, path_ras[::-1]))
    else:
        procedure.do(actions.SearchAgain(scan), actions.NeedleSearched(scan, Mark(path_ras, 1)))
    procedure.do(needles.accept(procedure.state, scan))
    (row,) = procedure.state.insertions
    assert (row.id, row.time, row.miss_ras[0]) == (first.id, first.time, pytest.approx(3))
    assert len(procedure.state.cores_of(row)) == 1
    assert Rankings(procedure).advice() is None
    assert "if fired" not in prompt(procedure).sentence


def test_a_killed_case_resumes_at_its_step_and_takes_the_scan_that_came_meanwhile(tmp_path):
    procedure, _, _ = with_target(tmp_path)
    scan = tiny.add_needle(procedure, 3)
    procedure.do(needles.accept(procedure.state, scan))
    shown, resumed = prompt(procedure), Procedure.open(tmp_path)
    assert prompt(resumed) == shown
    for number in (3, 4):
        resumed.receive(series(number, "needle"), tiny.scan())
    assert len(resumed.state.scans) == 4
    assert prompt(resumed).sentence == "Searching 4: needle…"


def test_scans_that_arrive_together_are_all_searched_and_a_corrected_needle_stays():
    procedure, _, _ = with_target()
    first = tiny.add_needle(procedure, 3)
    procedure.do(correction := needles.mark_by_hand(procedure.state, first, tiny.path_to([3, 0, 113])))
    phase = procedure.receive(series(4, "needle phase"), tiny.scan())
    assert (phase.role, "Check the green line" in prompt(procedure).detail) == (ScanRole.OTHER, True)
    later = [procedure.receive(series(number, "needle"), tiny.scan()) for number in (5, 6)]
    searched = {work.key[1] for work in pending_work(procedure) if work.key[0] == "needle"}
    assert searched == {scan.voxels_key for scan in later}
    procedure.receive(series(3, "needle"), tiny.scan(slices=18))
    procedure.do(actions.NeedleSearched(first, Mark()))
    assert procedure.state.marks[first] is correction.mark


def test_a_scan_with_a_date_but_no_time_is_not_taken_for_an_old_one():
    procedure, _, _ = with_target()
    scan = tiny.add_needle(procedure, 3)
    procedure.do(needles.accept(procedure.state, scan))
    procedure.receive(series(4, "needle", acquired="", study_date="20270104"), tiny.scan())
    assert prompt(procedure).sentence == "Searching 4: needle…"


def test_the_sites_finder_is_the_one_that_searches(tmp_path):
    procedure, _, _ = with_target()
    procedure.do(actions.SetEquipment({"finder": str(tmp_path)}))
    procedure.receive(series(3, "needle"), tiny.scan())
    assert pending_work(procedure)[0].arguments()["model"] == tmp_path


def test_a_mask_of_no_known_scan_holds_back_the_advice_and_is_then_called_by_its_files_name():
    procedure, planning, target = with_target()
    scan_id = tiny.add_needle(procedure, 3)
    vein = tiny.lesions("", (14, 16), name="Segment_1")
    vein = replace(vein, name="portal_vein", segments=(replace(vein.segments[0], hint=Role.VESSEL),))
    procedure.do(actions.SetSegmentation(vein))
    assert "On which scan was this drawn: portal_vein?" in prompt(procedure).sentence
    assert "portal_vein" in needles.withheld_from(procedure.state, scan_id, target)
    procedure.do(actions.AssignToScan((vein.id,), planning))
    assert needles.withheld_from(procedure.state, scan_id, target) == ""
    assert today(procedure.state).anatomy.names == ["portal_vein"]


def test_a_frames_scan_does_not_place_a_template_that_belongs_to_no_frame():
    procedure, _, _ = with_target()
    procedure.do(actions.SetEquipment({"template": load_template("grid")}))
    assert "belongs to no frame" in prompt(procedure).sentence and not gives_advice(procedure)
    procedure.do(actions.GivePose(Pose(np.eye(4))))
    assert "belongs to no frame" not in prompt(procedure).sentence


def test_a_needle_after_a_new_planning_scan_is_a_new_insertion():
    procedure, _, _ = with_target()
    tiny.fire(procedure, tiny.add_needle(procedure, 3))
    again = tiny.add_needle(procedure, 4)
    assert needles.propose(procedure.state, again).same_insertion
    tiny.add_target(procedure, procedure.receive(series(5, "COVER PROSTATE"), tiny.scan()).id)
    anew = tiny.add_needle(procedure, 6)
    assert not needles.propose(procedure.state, anew).same_insertion


@pytest.mark.parametrize(
    ("tags", "is_taken"),
    [
        ({"patient_id": "A", "patient_name": "Bakker^Bo"}, True),
        ({"patient_id": "A9", "patient_name": "Baker^Bo"}, True),
        ({"patient_id": "B", "patient_name": "Adams^Al"}, False),
        ({"patient_id": "A9", "patient_name": "Baker^Bo", "frame_of_reference_uid": "2.25.9"}, False),
    ],
)
def test_only_a_scan_in_place_with_the_same_name_or_id_can_be_this_patients_after_all(tags, is_taken):
    procedure, late = Procedure.new(), series(2, "needle", **tags)
    procedure.receive(series(1, "COVER PROSTATE", patient_name="Baker^Bo"), tiny.scan())
    assert procedure.receive(late, tiny.scan()) is None
    procedure.do(actions.KeepPatient(is_renamed=True))
    assert (procedure.receive(late, tiny.scan()) is not None) == is_taken
    assert (procedure.state.patient == Patient.of(late)) == is_taken


def test_a_scan_with_only_a_date_goes_after_the_last_one_with_a_lower_number():
    procedure = Procedure.new()
    tiny.add_frame(procedure, 9, acquired="20270104080000")
    procedure.receive(series(2, "COVER PROSTATE"), tiny.scan())
    procedure.receive(series(3, "needle", acquired="", study_date="20270104"), tiny.scan())
    assert [scan.number for scan in procedure.state.scans] == ["9", "2", "3"]


@pytest.mark.parametrize(("tip_mm", "is_to_move"), [(112, True), (135.5, False)])
def test_a_stylet_that_is_out_is_pulled_in_before_a_move(tip_mm, is_to_move):
    procedure, _, _ = with_target(gun=Gun(confirmed=True, kind="semi-automatic"))
    scan_id = tiny.add_needle(procedure, 3, (0, 0, tip_mm))
    placement = replace(needles.propose(procedure.state, scan_id), stylet_out=True)
    procedure.do(needles.accept(procedure.state, scan_id, placement))
    said = prompt(procedure)
    assert ("Advance" in said.sentence, "Pull the stylet" in said.detail) == (is_to_move, is_to_move)
