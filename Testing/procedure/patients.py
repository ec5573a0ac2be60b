"""A generated patient's scans, and a `Procedure` brought to each step."""

from dataclasses import replace
from functools import cache

from needlekit.dicom import Series
from needlekit.localization.simulate import example_scan
from needlekit.planning.gun import Gun
from needlekit.procedure.actions import CheckFrame, SetEquipment, SetSegmentation
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.work import finish_work
from needlekit.samples import pelvis_and_frame_scan

generated = cache(pelvis_and_frame_scan)
needle_scan = cache(example_scan)


def series(number, description, **tags):
    defaults = Series(
        frame_of_reference_uid="2.25.2",
        patient_id="A",
        number=str(number),
        description=description,
        acquired=f"2027010409{number:02}00",
        key=f"{tags.get('patient_id', 'A')}{number}",
    )
    return replace(defaults, **tags)


def as_sent(scan):
    """DICOM stores whole numbers, and a generated needle scan's values are near 1."""
    return replace(scan, voxels=1000 * scan.voxels)


def shifted(scan, shift_ras):
    ijk_to_ras = scan.ijk_to_ras.copy()
    ijk_to_ras[:3, 3] += shift_ras
    return replace(scan, ijk_to_ras=ijk_to_ras)


def settle(rankings):
    finish_work(rankings.procedure)
    rankings.finish()


def planned():
    """The tutorial's case, ready for its first needle."""
    pelvis, frame_scan = generated()
    procedure = Procedure.new()
    procedure.receive(series(1, "COVER TEMPLATE"), frame_scan)
    planning = procedure.receive(series(2, "COVER PROSTATE"), pelvis.scan)
    procedure.do(SetSegmentation(segmentation_of(pelvis.anatomy(), "Pelvis", planning.id)))
    finish_work(procedure)
    procedure.do(CheckFrame(), SetEquipment({"gun": Gun(confirmed=True)}))
    rankings = Rankings(procedure)
    rankings.finish()
    return procedure, rankings
