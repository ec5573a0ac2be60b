import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import pack_bits

from dicom.writers import IJK_TO_RAS, SAGITTAL, enhanced, frames, tags
from needlekit.arrays import transform_points
from needlekit.dicom import is_segmentation, read_scan, read_segments
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import read_anatomy

# Frames of 35 bits, which do not end on a byte. The gland has a gap, and the lesion overlaps it.
GLAND, LESION = np.zeros((2, 9, 5, 7), np.uint8)
GLAND[[1, 2, 6], 1:4, 1:6] = LESION[[2, 8], 3:, 5:] = 1


def write(folder, written, kind="BINARY", **common):
    term = [tags(CodingSchemeDesignator="SCT", CodeValue="41216001", CodeMeaning="Prostate")]
    segments = [
        tags(SegmentNumber=1, SegmentedPropertyTypeCodeSequence=term),
        tags(SegmentNumber=2, SegmentLabel="Lesion"),
        tags(SegmentNumber=3, SegmentLabel="Urethra"),
    ]
    common |= {"Modality": "SEG", "SOPClassUID": uid.SegmentationStorage, "SegmentationType": kind}
    (path,) = enhanced(folder, written, SegmentSequence=segments, **common)
    if kind == "BINARY":
        image = pydicom.dcmread(path)
        image.PixelData = pack_bits(image.pixel_array)
        image.BitsAllocated, image.BitsStored, image.HighBit = 1, 1, 0
        image.save_as(path)
    return path


def both(inside=1, outside=0, **measures):
    gland, lesion = (np.where(mask, inside, outside).astype(np.uint8) for mask in (GLAND, LESION))
    return frames((6, 1, 2), gland, ReferencedSegmentNumber=1, **measures) + frames(
        (8, 2), lesion, ReferencedSegmentNumber=2, **measures
    )


def assert_covers(segment, mask):
    found, wanted = (np.argwhere(voxels)[:, ::-1] for voxels in (segment.mask.voxels, mask))
    np.testing.assert_allclose(segment.mask.to_ras(found), transform_points(IJK_TO_RAS, wanted), atol=1e-3)
    assert segment.mask.spacing_mm == pytest.approx([0.5, 2, 3])


@pytest.mark.parametrize("measures", [{"SpacingBetweenSlices": 3}, {"SliceThickness": 3}, {"SliceThickness": 2.5}, {}])
def test_overlapping_segments_with_slices_left_out_lie_where_they_were_drawn(tmp_path, measures):
    gland, lesion, empty = read_segments(write(tmp_path, both(**measures)))
    assert [gland.name, lesion.name, empty.name] == ["Prostate", "Lesion", "Urethra"]
    assert gland.code == ("SCT", "41216001", "Prostate")
    assert_covers(gland, GLAND)
    assert_covers(lesion, LESION)
    assert not empty.mask.voxels.any()


def test_a_plan_meets_each_segment_by_its_name(command, tmp_path):
    path = write(tmp_path, both(SpacingBetweenSlices=3))
    assert read_anatomy([path]).volumes_mm3 == pytest.approx({"Prostate": 3 * GLAND.sum(), "Lesion": 3 * LESION.sum()})
    entry, target = transform_points(IJK_TO_RAS, [[3, 2, -5], [3, 2, 4]])
    layers = command.json("plan", path, "--entry", *entry, "--target", *target)["layers"]
    assert sum(layer["length_mm"] for layer in layers if layer["segment"] == "Prostate") == pytest.approx(6, abs=0.6)


def test_two_distant_slices_are_not_stretched_to_meet(tmp_path):
    path = write(tmp_path, frames((2, 8), LESION, ReferencedSegmentNumber=2, SliceThickness=3))
    assert_covers(read_segments(path)[1], LESION)


def test_fractions_are_cut_at_a_half(tmp_path):
    assert_covers(read_segments(write(tmp_path, both(60, 40), "FRACTIONAL", MaximumFractionalValue=100))[0], GLAND)


def test_a_label_map_is_read_by_value(tmp_path):
    labels = np.maximum(GLAND, 2 * LESION)
    gland, lesion, _ = read_segments(write(tmp_path, frames(range(9), labels), "LABELMAP"))
    assert_covers(gland, labels == 1)
    assert_covers(lesion, LESION)


def test_frames_on_two_grids_are_refused(tmp_path):
    path = write(tmp_path, both() + frames([2], LESION, SAGITTAL, ReferencedSegmentNumber=3))
    with pytest.raises(InputError, match="several orientations"):
        read_segments(path)


def test_a_segmentation_is_not_taken_for_a_scan(tmp_path):
    path = write(tmp_path, both(), SeriesNumber=99)
    (scan,) = enhanced(tmp_path, frames())
    assert is_segmentation(path)
    assert not is_segmentation(scan)
    assert read_scan(tmp_path).modality == "MR"
    with pytest.raises(InputError, match="is a segmentation"):
        read_scan(path)
