"""Which saved case a series belongs to."""

from datetime import datetime, timedelta

import pytest

from needlekit.case_folders import CASES_VARIABLE
from needlekit.intake.patients import Patient
from needlekit.procedure import actions
from needlekit.procedure.own_case import own_case
from needlekit.procedure.owner import Procedure
from procedure import tiny
from procedure.patients import series


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(CASES_VARIABLE, str(tmp_path))


def saved_case(closed_hours_ago=None, **tags):
    then = datetime.now().astimezone() - timedelta(hours=closed_hours_ago or 0)
    case = Procedure.new(clock=then.isoformat)
    case.keep()
    case.receive(series(1, "COVER TEMPLATE", **tags), tiny.scan())
    if closed_hours_ago is not None:
        case.do(actions.CloseCase())
    return case


def test_an_unfinished_case_comes_before_a_closed_one_however_many_were_opened_since():
    unfinished = saved_case()
    saved_case(closed_hours_ago=0)
    for number in range(12):
        saved_case(patient_id=f"other {number}")
    assert own_case(series(5, "GUIDANCE")).id == unfinished.id


@pytest.mark.parametrize(
    ("hours", "late", "is_taken"),
    [
        (1, series(5, "GUIDANCE"), True),
        (1, series(1, "COVER TEMPLATE"), True),
        (13, series(1, "COVER TEMPLATE"), False),
        (1, series(5, "COVER TEMPLATE"), False),
        (1, series(5, "GUIDANCE", frame_of_reference_uid="2.25.9"), False),
        (1, series(5, "GUIDANCE", acquired="20270204090500"), False),
    ],
)
def test_a_closed_case_takes_only_late_series_of_its_own_procedure(hours, late, is_taken):
    saved_case(closed_hours_ago=hours)
    assert (own_case(late) is not None) == is_taken


def test_a_late_scan_keeps_its_images_and_leaves_the_case_closed():
    path = saved_case(closed_hours_ago=0).path
    scan = own_case(late := series(5, "GUIDANCE")).receive(late, tiny.scan(7))
    case = Procedure.open(path)
    assert case.state.closed and case.volume(scan.id).voxels.max() == 7


def test_only_an_id_shows_that_a_case_is_the_patients():
    case = Procedure.new()
    case.keep()
    case.do(actions.Describe(Patient("", "Smith")))
    assert own_case(series(5, "GUIDANCE", patient_name="Smith^John")) is None
    case.do(actions.Describe(Patient("a", "Smith")))
    assert own_case(series(5, "GUIDANCE", patient_name="Smith^John")).id == case.id
    assert own_case(series(5, "GUIDANCE", patient_name="Jones^John")) is None
    assert own_case(series(5, "GUIDANCE", patient_id="", patient_name="Smith")) is None


def test_a_late_scan_goes_to_the_case_in_whose_position_it_was_taken():
    closed = saved_case(closed_hours_ago=0)
    saved_case(frame_of_reference_uid="2.25.9", key="mislabelled")
    assert own_case(series(5, "GUIDANCE")).id == closed.id


def test_each_change_of_a_name_or_id_is_asked_about_though_an_earlier_one_was_confirmed():
    case = saved_case(patient_name="Clark")
    assert case.receive(series(2, "t2", patient_id="A2", patient_name="Clark"), tiny.scan()) is None
    case.do(actions.KeepPatient(is_renamed=True))
    assert case.receive(series(3, "t2", patient_name="Davis"), tiny.scan()) is None
    assert case.state.patient == Patient("A", "Clark")
