import numpy as np
import SimpleITK as sitk

from needlekit.planning import sketch
from needlekit.planning.segmentation_files import read_anatomy, write_segmentation

LABELS = sketch.overlay([sketch.ellipsoid((0, 0, 0), 20), sketch.ellipsoid((3, 0, 2), 6)])


def test_two_files_share_a_segment_only_if_its_name_says_what_it_is(tmp_path):
    paths = [tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd"]
    for path in paths:
        write_segmentation(path, LABELS, {1: ("Segment_1", (1, 0, 0)), 2: ("Urethra", (0, 1, 0))})
    assert read_anatomy(paths).names == ["Segment_1", "Urethra", "Segment_1 of file 2"]


def test_a_file_of_one_layer_need_not_number_it(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    write_segmentation(path, LABELS, {1: ("Prostate", (1, 0, 0)), 2: ("Urethra", (0, 1, 0))})
    image = sitk.ReadImage(path)
    for index in range(2):
        image.EraseMetaData(f"Segment{index}_Layer")
    sitk.WriteImage(image, path)
    np.testing.assert_allclose(read_anatomy([path]).voxel_centres_ras("Urethra").mean(axis=0), (3, 0, 2), atol=0.01)


def test_an_outline_keeps_its_error_when_its_label_is_given_another_name(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    write_segmentation(path, LABELS, {1: ("Prostate", (1, 0, 0)), 2: ("Urethra", (0, 1, 0))}, {1: 1.0, 2: 2.5})
    layers = read_anatomy([path], [{2: "Prostatic urethra"}]).layers
    assert [(layer.names, layer.error_mm) for layer in layers] == [
        ({1: "Prostate"}, 1),
        ({2: "Prostatic urethra"}, 2.5),
    ]
