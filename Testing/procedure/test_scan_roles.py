from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.intake.roles import ScanRole, hinted_scan_role
from needlekit.intake.times import are_days_apart
from needlekit.procedure import actions, needles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import Link, Mark
from needlekit.procedure.steps import next_step
from needlekit.procedure.view import today
from needlekit.procedure.work import pending_work
from needlekit.volume import Volume
from procedure import tiny
from procedure.patients import series

FRAME, PLANNING, NEEDLE, EARLIER, OTHER = ScanRole
NAMES = {
    FRAME: "COVER TEMPLATE; CoverTemplate; Z-frame; zframe_tse; t2_tse_tra_Z_Frame; Template calibration; 1_zframe",
    PLANNING: "COVER PROSTATE; COVER_PROSTATE_T2; Planning T2; t2_tse_tra_plan; planning, no needle; Plan pre-needle",
    NEEDLE: "GUIDANCE; needle check template E-2; trufi_tra_needle; Needle 3; needle_dyn; t1_vibe_needle_in-phase",
    EARLIER: "preop_t2; Pre-op planning T2; prior T2; Diagnostic T2",
    None: "t1_mpr_tra; t2_tse_tra; t2_tse_sag_p2; Ax T2 FRFSE; T2W_TSE_ax; Ax T2 PROPELLER; t2_spc_rst_tra; sub-01_T2w;"
    " t2_trufi_cor; T2 in phase; t2_haste_tra; Ax CUBE T2",
    OTHER: "localizer; AAHScout; 3-Plane Loc; 3-pl T2* FGRE; SURVEY; ep2d_diff_b50_800; ep2d_diff_tra_ADC;"
    " Ax DWI FOCUS; dADC; sDWI b1400; Apparent Diffusion Coefficient (mm2/s); resolve_tra_CALC_BVAL;"
    " t1_twist_tra_dyn; Ax DISCO; DCE_SUB; ASSET cal; Ref scan; B1 map; needle phase; planning DWI",
}


@pytest.mark.parametrize(("name", "role"), [(each.strip(), role) for role in NAMES for each in NAMES[role].split(";")])
def test_a_scanners_name_suggests_the_role(name, role):
    hint = hinted_scan_role(series(1, name))
    assert (hint.role, bool(hint.reason)) == (role, role is OTHER)


def test_a_dixon_water_image_is_searched_and_any_other_series_can_be():
    procedure, planning = tiny.ready()
    tiny.add_target(procedure, planning)
    water = procedure.receive(series(3, "t1_vibe_dixon_W", image_type=("DERIVED", "PRIMARY", "WATER")), tiny.scan())
    derived = procedure.receive(series(4, "t1_mpr_tra", image_type=("DERIVED", "SECONDARY")), tiny.scan())
    assert (water.role, derived.role) == (NEEDLE, OTHER)
    procedure.do(actions.SetRole(derived.id, NEEDLE))
    assert pending_work(procedure)[0].key[:2] == ("needle", derived.voxels_key)


@pytest.mark.parametrize("prefix", ["", "preop "])
@pytest.mark.parametrize("todays_place", [0, 2, 4])
def test_of_an_earlier_study_the_axial_t2_is_registered_in_any_order(prefix, todays_place):
    sagittal = Volume(tiny.scan().voxels, tiny.scan().ijk_to_ras[[2, 0, 1, 3]])
    study = {"t2_tse_sag": sagittal, "t2_tse_tra": tiny.scan(), "t1_tse_tra": tiny.scan(), "ADC": tiny.scan()}
    for order in permutations(enumerate(study)):
        procedure = Procedure.new()
        for number, name in [*order[:todays_place], (0, ""), *order[todays_place:]]:
            if name:
                tags = {"acquired": f"2026120409{number:02}", "frame_of_reference_uid": "2.25.1", "key": name}
                procedure.receive(series(number, prefix + name, **tags), study[name])
            else:
                tiny.add_frame(procedure)
                procedure.receive(series(2, "t2_tse_tra"), tiny.scan())
        assert [scan.role for scan in procedure.state.scans] == [OTHER, EARLIER, OTHER, OTHER, FRAME, PLANNING], order


def test_a_point_on_the_earlier_adc_goes_with_that_studys_t2():
    procedure, planning = tiny.ready()
    tags = {"acquired": "20261204", "frame_of_reference_uid": "2.25.1"}
    t2, adc = (procedure.receive(series(n, name, **tags), tiny.scan()) for n, name in ((7, "t2"), (8, "ADC")))
    tiny.add_target(procedure, adc.id)
    assert not today(procedure.state).targets
    procedure.do(actions.LinkByHand(Link(t2.id, planning, tiny.shift(5, 0, 0), "")))
    assert today(procedure.state).targets[0].centre_ras == pytest.approx(np.array([5, 0, 120]))


def test_a_scan_of_today_that_is_called_diagnostic_is_not_an_earlier_one():
    procedure = Procedure.new()
    tiny.add_frame(procedure)
    assert procedure.receive(series(2, "Diagnostic T2"), tiny.scan()).role is PLANNING


def test_series_of_one_time_are_ordered_by_their_numbers():
    procedure = Procedure.new()
    for number in (10, 2, 9):
        procedure.receive(replace(series(number, "needle"), acquired="20270104000000"), tiny.scan())
    assert [scan.number for scan in procedure.state.scans] == ["2", "9", "10"]


def marked_needle(procedure, **tags):
    scan = procedure.receive(series(len(procedure.state.scans) + 1, "needle", **tags), tiny.scan())
    procedure.do(actions.MarkNeedle(scan.id, Mark(np.array([[0, 0, 80.0], [0, 0, 115]]), is_by_hand=True)))
    return scan.id


@pytest.mark.parametrize("tags", [{"acquired": "20270105090000"}, {"frame_of_reference_uid": "2.25.9"}])
def test_a_needle_of_another_day_or_position_than_the_frame_is_not_accepted(tags):
    procedure, planning = tiny.ready()
    tiny.add_target(procedure, planning)
    scan_id = marked_needle(procedure, **tags)
    with pytest.raises(InputError, match="same position as the Z-frame"):
        needles.accept(procedure.state, scan_id)


@pytest.mark.parametrize("name", ["COVER TEMPLATE", "COVER PROSTATE", "needle"])
def test_a_case_with_a_needle_refuses_a_later_visit_and_takes_an_earlier_one(name):
    procedure, planning = tiny.ready()
    tiny.add_target(procedure, planning)
    scan_id = marked_needle(procedure)
    procedure.do(needles.accept(procedure.state, scan_id))
    assert procedure.receive(series(7, name, acquired="20270701090000"), tiny.scan()) is None
    assert "of a later day" in next_step(Rankings(procedure)).sentence
    assert procedure.receive(series(8, "t2", acquired="20261201090000"), tiny.scan()).role is EARLIER


def test_a_visit_may_run_past_midnight():
    assert not are_days_apart("20270104233000", "202701050015")
    assert not are_days_apart("20270104", "20270105001500")
    assert are_days_apart("20270104090000", "20270105080000")


@pytest.mark.parametrize(
    ("first_name", "name", "acquired", "role"),
    [
        ("t2_tse_tra", "t2_tse_tra_repeat", "20270104090600", PLANNING),
        ("fse", "fse", "20270104090600", PLANNING),
        ("t2_tse_tra", "t2_tse_tra_ND", "20270104090200", OTHER),
        ("t2_tse_tra", "t1_vibe_tra", "20270104090600", OTHER),
    ],
)
def test_a_repeat_of_the_planning_scan_takes_its_place(first_name, name, acquired, role):
    procedure = Procedure.new()
    tiny.add_frame(procedure)
    first = procedure.receive(series(2, first_name), tiny.scan())
    procedure.do(actions.SetSegmentation(tiny.lesions(first.id, (5, 25), name="Prostate")))
    assert procedure.receive(series(3, name, acquired=acquired), tiny.scan()).role is role
    assert procedure.state.scan(first.id).role is PLANNING
