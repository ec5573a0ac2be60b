import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from dicom.multiframe import send_multiframe
from dicom.writers import IJK_TO_RAS, SAGITTAL, VOXELS, classic, enhanced, frames, two_files
from needlekit import codec
from needlekit.dicom import choose_series, find_series, read_scan, read_series
from needlekit.errors import InputError
from needlekit.intake.arrivals import FolderWatch
from needlekit.intake.practice_scanner import send_series
from needlekit.intake.roles import hinted_scan_role
from needlekit.volume import Volume, read_volume

PHASE = ["ORIGINAL", "PRIMARY", "P"]


@pytest.fixture(params=[classic, enhanced, two_files])
def write(request):
    """However the frames are packed into files, the answer is the same."""
    return request.param


def assert_is_the_scan(volume, voxels=VOXELS):
    np.testing.assert_array_equal(volume.voxels, voxels)
    np.testing.assert_allclose(volume.ijk_to_ras, IJK_TO_RAS, atol=1e-6)


def rewrite(paths, change, **options):
    for path in paths:
        image = pydicom.dcmread(path)
        change(image)
        pydicom.dcmwrite(path, image, **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"AcquisitionTime": "120800"}, {"AcquisitionTime": "121000"}),
        ({"AcquisitionDateTime": "20240102120800.5+0100"}, {"AcquisitionDate": "20240102", "AcquisitionTime": "1210"}),
        ({"AcquisitionTime": "120800"}, {"AcquisitionTime": "000000.0"}),
    ],
)
def test_an_old_scan_that_is_reconstructed_again_is_not_the_newest(tmp_path, write, old, new):
    write(tmp_path, frames(), SeriesNumber=5, SeriesDate="20240102", SeriesTime="121005", **new)
    write(tmp_path, frames(), SeriesNumber=104, SeriesDate="20240102", SeriesTime="121500", **old)
    assert [series.number for series in find_series(tmp_path)] == ["104", "5"]


def test_frames_are_sorted_and_placed_in_ras(tmp_path, write):
    write(tmp_path, frames(), StudyDate="20240102", PatientBirthDate="19600304")
    write(tmp_path, frames(ImageType=PHASE), SeriesNumber=8, StudyDate="20240102")
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "mask.raw").write_bytes(np.full(500, 2, "<u2").tobytes())
    assert_is_the_scan(read_scan(tmp_path))
    first, second = find_series(tmp_path)
    assert (first.patient_id, first.number, first.uid, first.modality) == ("P1", "7", "2.25.7", "MR")
    assert (first.study_date, first.birth_date, second.component) == ("20240102", "19600304", "phase")


def test_one_file_gets_the_checks_of_a_folder(tmp_path):
    (whole,), (gapped,) = enhanced(tmp_path, frames()), enhanced(tmp_path, frames((0, 1, 3)))
    assert_is_the_scan(read_scan(whole))
    with pytest.raises(InputError, match="missing"):
        read_scan(gapped)
    with pytest.raises(InputError, match="is DICOM"):
        read_volume(gapped)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (frames((0, 1, 3)), "missing"),
        (frames((0, 2), SpacingBetweenSlices=3), "missing"),
        (frames([0], InStackPositionNumber=1) + frames([2], InStackPositionNumber=3), "missing"),
        (frames() + frames(voxels=VOXELS + 1), "4D"),
        (frames((0, 1, 2)) + frames([3], ImagePositionPatient=None), "does not say where"),
        (frames(PixelSpacing=None), "does not say where"),
        (frames(PixelSpacing=[0, 1]), "not valid"),
        (frames(ImageOrientationPatient=[1, 0, 0, 1, 0, 0]), "not valid"),
        (frames([0]) + frames([1], ImagePositionPatient=[15, 20, 30]), "not one stack"),
        (frames(ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"]), "mosaic"),
        (frames(ImageType=PHASE), "only phase"),
    ],
)
def test_what_is_not_one_volume_is_refused_with_the_cause(tmp_path, write, written, cause):
    write(tmp_path, written)
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path)


def test_a_multiframe_file_with_one_position_for_all_is_refused(tmp_path):
    (path,) = classic(tmp_path, frames([0], pixels=VOXELS))
    with pytest.raises(InputError, match="does not say where"):
        read_scan(path)


def test_a_slice_sent_twice_counts_once(tmp_path, write):
    write(tmp_path, frames((0, 1, 2, 3, 2)))
    assert_is_the_scan(read_scan(tmp_path))


@pytest.mark.parametrize(
    ("first", "second"), [({"EchoTime": 2.3}, {"EchoTime": 4.6}), ({"EchoTime": 99}, {"EchoTime": 100})]
)
def test_the_first_echo_is_read_unless_another_is_chosen(tmp_path, write, first, second):
    write(tmp_path, frames(voxels=VOXELS + 1, **second) + frames(**first))
    assert_is_the_scan(read_scan(tmp_path))
    assert_is_the_scan(read_scan(tmp_path, "7", echo=2), VOXELS + 1)
    with pytest.raises(InputError, match=r"no echo 3\. It has: 1, 2"):
        read_scan(tmp_path, echo=3)


def test_echoes_are_told_apart_by_number_alone_and_not_by_a_time_that_varies_between_slices(tmp_path):
    classic(tmp_path, frames((0, 2), EchoTime=101.2) + frames((1, 3), EchoTime=102), EchoNumbers=1)
    classic(tmp_path, frames(voxels=VOXELS + 1), EchoNumbers=2)
    assert_is_the_scan(read_scan(tmp_path))


def test_a_plane_is_chosen_by_name(tmp_path, write):
    write(tmp_path, frames() + frames(voxels=VOXELS + 1, orientation=SAGITTAL))
    with pytest.raises(InputError, match="planes sagittal, axial: choose one"):
        read_scan(tmp_path)
    assert_is_the_scan(read_scan(tmp_path, plane="axial"))
    assert read_scan(tmp_path, plane="Sagittal").to_ras([2, 1, 3]) == pytest.approx([-1, -21, 28])


def test_a_lone_reference_image_and_rounded_orientations_do_not_split_a_stack(tmp_path, write):
    rounded = frames([3], ImageOrientationPatient=[1, 0, 0, 0, 0.80001, 0.59999])
    write(tmp_path, frames([0], orientation=SAGITTAL) + frames((0, 1, 2)) + rounded)
    assert_is_the_scan(read_scan(tmp_path))


def test_each_stack_has_a_key_of_its_own_that_lasts(tmp_path, write):
    kinds = [{"EchoTime": 2}, {"EchoTime": 4}, {"EchoTime": 2, "ImageType": PHASE}, {"orientation": SAGITTAL}]
    written = [frame for kind in kinds for frame in frames(**kind)]
    write(tmp_path / "all", written)
    classic(tmp_path / "again", written[::-1])
    write(tmp_path / "second echo", frames(EchoTime=4))
    keys = {stack.key for stack in find_series(tmp_path / "all")}
    assert len(keys) == 4
    assert {stack.key for stack in find_series(tmp_path / "again")} == keys
    assert choose_series(tmp_path / "second echo").key == choose_series(tmp_path / "all", echo=2).key


def test_a_stack_survives_the_way_to_the_worker(tmp_path, write):
    write(tmp_path / "scan", frames())
    codec.save(tmp_path / "job", stack := choose_series(tmp_path / "scan"))
    assert codec.load(tmp_path / "job") == stack
    assert_is_the_scan(read_series(codec.load(tmp_path / "job")))


def test_a_frame_s_own_component_counts(tmp_path):
    kinds = ("MAGNITUDE", "PHASE", "REAL", "IMAGINARY")
    enhanced(tmp_path, [frame for kind in kinds for frame in frames(ComplexImageComponent=kind)])
    assert sorted(stack.component for stack in find_series(tmp_path)) == sorted(map(str.lower, kinds))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("creator", ["GEMS_PARM_01", None])
def test_ge_s_components_are_told_apart(tmp_path, syntax, creator):
    for code in range(4):

        def mark(image, code=code):
            if creator:
                image.add_new(0x00430010, "LO", creator)
            image.add_new(0x0043102F, "SS", code)
            image.file_meta.TransferSyntaxUID = syntax

        rewrite(classic(tmp_path, frames(voxels=VOXELS + code, ImageType=["ORIGINAL", "PRIMARY", "OTHER"])), mark)
    assert [stack.component for stack in find_series(tmp_path)] == ["magnitude", "phase", "real", "imaginary"]
    assert_is_the_scan(read_scan(tmp_path))


def test_of_a_dixon_series_the_water_image_is_read(tmp_path, write):
    for offset, word in [(1, "FAT"), (0, "WATER"), (2, "IN_PHASE")]:
        write(tmp_path, frames(voxels=VOXELS + offset, ImageType=["DERIVED", "PRIMARY", "DIXON", word]))
    assert_is_the_scan(read_scan(tmp_path))
    assert_is_the_scan(read_scan(tmp_path, image_type="in_phase"), VOXELS + 2)
    assert [stack.image_type[-1] for stack in find_series(tmp_path) if not hinted_scan_role(stack).reason] == ["WATER"]


def test_each_frame_is_rescaled_by_its_own_tags(tmp_path, write):
    write(tmp_path, [frame for k in range(4) for frame in frames([k], RescaleSlope=1 + k / 2, RescaleIntercept=-k)])
    k = np.arange(4)[:, None, None]
    assert_is_the_scan(read_scan(tmp_path), VOXELS * (1 + k / 2) - k)


def test_a_single_slice_is_as_thick_as_it_says(tmp_path):
    (path,) = classic(tmp_path, frames([0], SliceThickness=8))
    assert read_scan(path).spacing_mm == pytest.approx([0.5, 2, 8])


@pytest.mark.parametrize(("has_meta", "is_implicit"), [(True, False), (False, False), (False, True)])
def test_files_with_no_preamble_are_read(tmp_path, write, has_meta, is_implicit):
    def strip(image):
        image.preamble, image.file_meta = None, pydicom.FileMetaDataset()

    paths = write(tmp_path, frames())
    if has_meta:
        for path in paths:
            path.write_bytes(path.read_bytes()[132:])
    else:
        rewrite(paths, strip, implicit_vr=is_implicit, little_endian=True)
    assert_is_the_scan(read_scan(tmp_path))


@pytest.mark.parametrize(
    "command", ["dcmcjpeg +e1", "dcmcjpeg +el", "dcmcjpls", "dcmcrle", "dcmconv +ti", "dcmconv +tb", "dcmconv +td"]
)
def test_each_transfer_syntax_gives_the_same_volume_and_is_refused_when_cut_short(tmp_path, write, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("DCMTK is not installed.")
    paths = write(tmp_path, [frame for k in range(4) for frame in frames([k], RescaleSlope=1 + k)])
    for path in paths:
        subprocess.run([*command.split(), path, path], check=True)
    assert_is_the_scan(read_scan(tmp_path), VOXELS * np.arange(1, 5)[:, None, None])
    paths[0].write_bytes(paths[0].read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        read_scan(tmp_path)


@pytest.mark.parametrize("name", ["jp2klossless", "jpeg_ls_lossless", "RLE", "bigendian", "implicit"])
def test_pydicom_s_own_samples_agree(name):
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    expected = pydicom.dcmread(samples / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(read_scan(samples / f"MR_small_{name}.dcm").voxels[0], expected)


@pytest.mark.parametrize("kept", [-40, 400])
def test_a_file_that_is_cut_short_is_refused(tmp_path, write, kept):
    path = write(tmp_path, frames(range(4)))[-1]
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged"):
        read_scan(tmp_path)


def test_a_file_that_is_replaced_after_listing_is_not_read_into_the_old_place(tmp_path):
    (path,), (other,) = enhanced(tmp_path, frames()), enhanced(tmp_path, frames(range(4)))
    stack = choose_series(path)
    other.replace(path)
    with pytest.raises(InputError, match="changed"):
        read_series(stack)


def test_one_of_several_series_must_be_chosen(tmp_path):
    with pytest.raises(InputError, match="no DICOM"):
        read_scan(tmp_path)
    classic(tmp_path, frames())
    classic(tmp_path, frames((0, 1)), SeriesNumber=9)
    with pytest.raises(InputError, match="choose one"):
        read_scan(tmp_path)
    assert len(read_scan(tmp_path, "9").voxels) == len(read_scan(tmp_path, "2.25.9").voxels) == 2


def test_two_patients_slices_are_never_one_volume(tmp_path):
    classic(tmp_path, frames((0, 1)))
    classic(tmp_path, frames((2, 3)), PatientID="P2")
    assert [stack.patient_id for stack in find_series(tmp_path)] == ["P1", "P2"]


@pytest.mark.parametrize("send", [send_series, send_multiframe])
def test_the_practice_scanner_s_files_are_read_back(tmp_path, send):
    send(tmp_path, Volume(VOXELS, IJK_TO_RAS), 3, slices=[2, 0, 3, 1])
    assert_is_the_scan(read_scan(tmp_path))


def test_a_watch_gives_each_stack_and_says_which_to_skip(tmp_path, write):
    watch = FolderWatch(tmp_path)
    write(tmp_path, frames(EchoTime=4) + frames(EchoTime=2, ImageType=PHASE) + frames(EchoTime=2))
    write(tmp_path, frames(), Modality="CT", SeriesNumber=8)
    stacks = watch.poll(0.0) + watch.poll(2.0)
    assert [hinted_scan_role(stack).reason for stack in stacks] == [
        "",
        "it is not a magnitude image",
        "it is echo 2, and only the first is searched",
        "it is CT, not an MR scan",
    ]
    assert_is_the_scan(read_series(stacks[0]))


def test_a_late_echo_does_not_bring_the_first_again(tmp_path):
    watch = FolderWatch(tmp_path)
    enhanced(tmp_path, frames(EchoTime=2))
    assert [stack.echo for stack in watch.poll(0.0) + watch.poll(2.0)] == [1]
    enhanced(tmp_path, frames(EchoTime=4))
    assert [stack.echo for stack in watch.poll(3.0) + watch.poll(5.0)] == [2]


def test_a_watch_waits_for_the_rest_of_a_file(tmp_path):
    watch = FolderWatch(tmp_path)
    (path,) = enhanced(tmp_path, frames())
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert watch.poll(0.0) == watch.poll(5.0) == []
    path.write_bytes(whole)
    (stack,) = watch.poll(6.0) + watch.poll(7.0)
    assert_is_the_scan(read_series(stack))
