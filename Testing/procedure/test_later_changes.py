"""A needle keeps what held when it went in, and advice does not outlive the scan that it rests on."""

from dataclasses import replace

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles
from needlekit.procedure.current_case import case_of
from needlekit.procedure.printing.corrections import corrections
from needlekit.procedure.state import AimSettings
from needlekit.procedure.view import today
from procedure import tiny
from procedure.patients import series
from procedure.prompts import gives_advice, prompt, with_target


@pytest.mark.parametrize(("name", "tags"), [("trufi_loc_needle", {}), ("GUIDANCE", {"image_type": ("DERIVED",)})])
def test_a_later_scan_that_is_set_aside_stops_the_advice_until_its_role_is_chosen(name, tags):
    procedure, _, _ = with_target()
    scan_id = tiny.add_needle(procedure, 3)
    procedure.do(needles.accept(procedure.state, scan_id))
    procedure.receive(series(4, "needle phase", acquired="20270104090301"), tiny.scan())
    assert "Chance " in prompt(procedure).sentence
    later = procedure.receive(series(5, name, **tags), tiny.scan())
    assert f"5: {name} was scanned later" in prompt(procedure).sentence and not gives_advice(procedure)
    procedure.do(actions.SetRole(later.id, ScanRole.OTHER))
    assert "Chance " in prompt(procedure).sentence


@pytest.mark.parametrize("gun", [Gun(15, 2, 12, confirmed=True), Gun(kind="semi-automatic")])
def test_a_fired_needle_keeps_its_gun_when_it_is_accepted_again(gun):
    procedure, _, _ = with_target()
    tiny.fire(procedure, scan_id := tiny.add_needle(procedure, 3))
    (fired,) = procedure.state.insertions
    procedure.do(actions.SetEquipment({"gun": gun}))
    procedure.do(needles.accept(procedure.state, scan_id))
    (again,) = procedure.state.insertions
    assert fired.chance_if_fired > 0.5
    assert (again.gun, again.chance_if_fired) == (fired.gun, fired.chance_if_fired)


def test_a_needle_that_is_not_yet_fired_takes_the_gun_in_hand():
    procedure, _, _ = with_target()
    scan_id = tiny.add_needle(procedure, 3)
    procedure.do(needles.accept(procedure.state, scan_id))
    procedure.do(actions.SetEquipment({"gun": (gun := Gun(15, 2, 12, confirmed=True))}))
    needles.record_core(procedure, needles.core_from_needle(procedure, scan_id))
    assert procedure.state.insertions[0].gun == gun


def test_correcting_an_earlier_needle_leaves_the_target_in_hand_and_the_chosen_hole():
    procedure, planning, first = with_target()
    second = tiny.add_target(procedure, planning, (20, 0, 120), "Second")
    tiny.fire(procedure, scan_id := tiny.add_needle(procedure, 3))
    tiny.fire(procedure, tiny.add_needle(procedure, 4, (20, 0, 113)))
    procedure.do(actions.ChooseHole(first, "G,0"), actions.SelectTarget(second))
    procedure.do(needles.mark_by_hand(procedure.state, scan_id, tiny.path_to((0, 0, 110))))
    procedure.do(needles.accept(procedure.state, scan_id))
    assert (procedure.state.selected, procedure.state.target(first).target.hole) == (second, "G,0")
    ((_, sentence),) = corrections(procedure.journal)
    assert sentence == "The needle in 3: needle was accepted again. It was marked anew, and its tip moved 3.0 mm."


def test_a_late_scan_has_the_plan_of_its_own_time():
    procedure, _, target = with_target()
    planned = procedure.state.aims[target]
    tiny.add_needle(procedure, 4)
    procedure.do(actions.AimsShown({target: replace(planned, depth_mm=planned.depth_mm + 9)}))
    late = tiny.add_needle(procedure, 3)
    assert needles.accept(procedure.state, late).insertion.planned.depth_mm == planned.depth_mm


def test_a_fired_needle_keeps_its_chance_when_it_is_accepted_again_after_the_frame_has_moved():
    procedure, _, _ = with_target()
    tiny.fire(procedure, scan_id := tiny.add_needle(procedure, 3))
    (fired,) = procedure.state.insertions
    tiny.add_frame(procedure, 4, tiny.shift(10, 0, 0))
    again = needles.accept(procedure.state, scan_id, needles.placement_of(fired)).insertion
    assert (again.chance_if_fired, again.depth_mm) == (fired.chance_if_fired, fired.depth_mm)


def test_a_point_on_the_skin_does_not_outlast_its_planning_scan():
    procedure, planning, _ = with_target()
    procedure.do(actions.Configure(aiming=AimSettings(skin_ras=np.array([0, 0, 60.0]), skin_scan_id=planning)))
    tiny.add_needle(procedure, 3, moved_ras=(0, 0, 9))
    assert case_of(today(procedure.state)).skin_mm == pytest.approx(10)
    procedure.receive(series(4, "COVER PROSTATE"), tiny.scan())
    assert case_of(today(procedure.state)).skin_mm is None


@pytest.mark.parametrize("is_approved", [True, False])
def test_confirming_a_target_never_discards_a_measured_shift(is_approved):
    procedure, _, target = with_target()
    scan_id = tiny.add_needle(procedure, 3, moved_ras=(10, 0, 0), is_approved=is_approved)
    with pytest.raises(InputError, match="place Target where it lies"):
        needles.place_by_hand(procedure.state, scan_id, target)
    placed = needles.place_by_hand(procedure.state, scan_id, target, tiny.TARGET_RAS)
    assert placed.link.sentence.endswith("This replaced: Moved.")


@pytest.mark.parametrize("is_same_needle", [True, False])
def test_a_needle_that_is_scanned_again_before_it_is_accepted_keeps_its_plan(is_same_needle):
    procedure, _, target = with_target()
    first = procedure.state.aims[target].hole
    tiny.add_needle(procedure, 3, moved_ras=(5, 0, 0))
    prompt(procedure)
    second = procedure.state.aims[target].hole
    again = tiny.add_needle(procedure, 4, (0 if is_same_needle else 4, 0, 116), moved_ras=(5, 0, 0))
    row, is_asked = needles.accept(procedure.state, again).insertion, "Until 3: needle" in prompt(procedure).sentence
    assert first != second and row.planned.hole == row.line.label
    assert (row.line.label, is_asked) == ((first, False) if is_same_needle else (second, True))


def test_a_second_shift_is_also_told_as_the_move_since_the_first():
    procedure, _, _ = with_target()
    tiny.add_needle(procedure, 3, moved_ras=(-6, 5, 0))
    tiny.add_needle(procedure, 4, moved_ras=(0, 5, 0), is_approved=False)
    assert "Since 3: needle, Target has moved 6 mm right." in prompt(procedure).detail
