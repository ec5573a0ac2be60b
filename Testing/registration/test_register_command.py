from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from needlekit.anatomy.names import suggested_role
from needlekit.anatomy.roles import Role
from needlekit.intake.practice_scanner import send_series
from needlekit.planning.segmentation_files import read_anatomy, write_segmentation
from needlekit.registration.warp_files import read_warp
from needlekit.volume import read_volume, write_volume
from registration import visits
from registration.visits import EARLIER_MIDDLE, POINTS, truly_carried


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    write_volume(folder / "earlier.nrrd", visits.earlier_scan())
    write_volume(folder / "today.nii.gz", visits.today_scan())
    return folder / "earlier.nrrd", folder / "today.nii.gz"


def test_all_that_is_carried_is_written_and_replaces_an_earlier_run(command, scans, tmp_path):
    earlier, out = read_volume(scans[0]), tmp_path / "out"
    mask = visits.lesion(earlier, EARLIER_MIDDLE)
    write_segmentation(tmp_path / "urethra.seg.nrrd", mask, {1: ("Segment_1", (1, 0, 0))})
    adc = visits.scan(
        lambda p: 1500 - 20 * np.linalg.norm(p - EARLIER_MIDDLE, axis=-1), EARLIER_MIDDLE, (2, 2, 4), (15, 31, 31)
    )
    write_volume(tmp_path / "adc.mha", adc)
    carried = ["--segmentation", tmp_path / "urethra.seg.nrrd", "--other", tmp_path / "adc.mha"]
    answer = command.json("register", *scans, "--point", *POINTS[0], "--point", *POINTS[1], *carried, "--out", out)

    found = np.array([point["ras"] for point in answer["points"]])
    assert found == pytest.approx(truly_carried(POINTS[:2]), abs=0.5)
    assert [point["error95_mm"] for point in answer["points"]] == pytest.approx([3, 3])
    assert read_warp(out / "registration.npz").carry(POINTS[:2]) == pytest.approx(found)
    (layer,) = read_anatomy([out / "carried-2-urethra.seg.nrrd"]).layers
    assert suggested_role(layer.names[1]) is Role.URETHRA
    assert visits.centroid(layer.labels) == pytest.approx(truly_carried(visits.centroid(mask)), abs=0.5)
    carried_adc = read_volume(out / "carried-1-adc.nrrd")
    peak = replace(carried_adc, voxels=carried_adc.voxels > 1300)
    assert visits.centroid(peak) == pytest.approx(truly_carried(EARLIER_MIDDLE), abs=0.8)

    # ITK, given the transform file, makes the same registered scan.
    transform = sitk.ReadTransform(str(out / "transform.h5"))
    by_itk = sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(scans[0]), sitk.ReadImage(scans[1]), transform))
    assert np.percentile(np.abs(by_itk - read_volume(out / "registered.nrrd").voxels), 99) < 5

    assert "would be replaced" in command.refusal("register", out / "registered.nrrd", scans[1], "--out", out)
    assert "deformed by up to" in command.text("register", *scans, "--out", out)
    assert {path.name for path in out.iterdir()} == {"registration.npz", "transform.h5", "registered.nrrd"}


def test_a_landmark_corrects_the_result(command, scans):
    wanted = truly_carried(POINTS[0]) + np.array([0, 3, 0])
    answer = command.json("register", *scans, "--point", *POINTS[0], "--landmark", *POINTS[0], *wanted)
    assert answer["points"][0]["ras"] == pytest.approx(wanted, abs=0.3)


def test_what_cannot_be_carried_is_refused(command, scans, tmp_path):
    assert "Point 1 lies outside" in command.refusal("register", *scans, "--point", 0, 0, 0)
    assert "finite" in command.refusal("register", *scans, "--point", "nan", 0, 0)
    assert "add --out" in command.refusal("register", *scans, "--other", scans[0])
    assert "lies outside" in command.refusal("register", *scans, "--other", scans[1], "--out", tmp_path)
    assert "not DICOM" in command.refusal("register", *scans, "--today-series", 3)


def test_dicom_studies_are_registered_if_they_are_of_one_patient(command, scans, tmp_path):
    earlier, today = map(read_volume, scans)
    for name, scan, number, tags in [
        ("earlier", earlier, 4, {"FrameOfReferenceUID": "1.2.3"}),
        (
            "earlier",
            earlier,
            7,
            {"FrameOfReferenceUID": "1.2.3", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]},
        ),
        ("earlier", earlier, 8, {"FrameOfReferenceUID": "1.2.5"}),
        ("today", today, 2, {"FrameOfReferenceUID": "1.2.4"}),
        ("other", today, 2, {"PatientID": "B"}),
    ]:
        send_series(tmp_path / name, scan, number, **{"PatientID": "A"} | tags)
    start, out = ["register", tmp_path / "earlier"], ["--earlier-series", 4, "--out", tmp_path / "out"]
    answer = command.json(*start, tmp_path / "today", *out, "--other-series", 7, "--point", *POINTS[0])
    assert answer["points"][0]["ras"] == pytest.approx(truly_carried(POINTS[0]), abs=0.5)
    assert (tmp_path / "out" / "carried-1-series 7.nrrd").is_file()
    assert "one patient" in command.refusal(*start, tmp_path / "other", *out)
    assert "frame of reference" in command.refusal(*start, tmp_path / "today", *out, "--other-series", 8)


def test_a_carried_outline_has_its_own_error_and_the_registration_s(command, scans, tmp_path):
    mask, errors_mm = visits.lesion(read_volume(scans[0]), EARLIER_MIDDLE), {"drawn": 0.0, "automatic": 2.5}
    for name, error_mm in errors_mm.items():
        write_segmentation(tmp_path / f"{name}.seg.nrrd", mask, {1: ("Urethra", (1, 0, 0))}, {1: error_mm})
    given = [word for name in errors_mm for word in ("--segmentation", tmp_path / f"{name}.seg.nrrd")]
    command.text("register", *scans, *given, "--out", tmp_path / "out")
    layers = read_anatomy(sorted(tmp_path.glob("out/*.seg.nrrd"))).layers
    assert [layer.error_mm for layer in layers] == pytest.approx(np.hypot([0, 2.5], 3 / 2.8), abs=0.06)
