import numpy as np
import pytest

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.bending.features import FeatureReader
from needlekit.bending.images import CaseImages, Fibres
from needlekit.errors import InputError
from needlekit.volume import Volume

TILT = np.radians(30)
NORMAL = np.array([np.sin(TILT), 0, np.cos(TILT)])
IJK_TO_RAS = np.array([[0.5, 0, 0, -15], [0, 0.5, 0, -15], [0, 0, 0.5, -5], [0, 0, 0, 1]])
POINTS = np.moveaxis(np.indices((130, 61, 61))[::-1], 0, -1) * 0.5 + IJK_TO_RAS[:3, 3]
DEPTHS = POINTS @ NORMAL / NORMAL[2]
PATH = np.outer(np.arange(51), [0, 0, 1]) + 0.01


def read(images):
    return {feature.label: values for feature, values in FeatureReader(images).along_path(PATH).items()}


@pytest.fixture(scope="module")
def slab():
    """A slab that the path enters 20.4 mm deep, at 30 degrees to its normal, and leaves at 32.4 mm."""
    labels = np.where(np.abs(DEPTHS - 26.4) < 6, 2, 1).astype(np.uint8)
    return LabelLayer.of(Volume(labels, IJK_TO_RAS), {1: "fat", 2: "muscle"})


def test_regions_give_their_distances_lengths_and_angles(slab):
    values = read(CaseImages(segmentation=Anatomy([slab])))
    assert np.flatnonzero(values["inside muscle"]).tolist() == list(range(21, 33))
    assert values["regions crossed"][[10, 25, 40]].tolist() == [0, 1, 2]
    names = ("distance to the last boundary", "distance to the next boundary", "length in the region")
    assert [values[name][25] for name in names] == pytest.approx([4.6, 7.4, 12], abs=0.5)
    assert values["angle to the next boundary"][15] == pytest.approx(30, abs=4)
    assert values["angle to the surface of muscle"][[10, 20]] == pytest.approx([0, 30], abs=4)
    assert values["slope of the surface of muscle"][:26].sum(axis=0) == pytest.approx([np.sin(TILT), 0, 0], abs=0.04)


def test_where_segments_overlap_the_smaller_is_the_region(slab):
    ball = (np.linalg.norm(POINTS - [0, 0, 26], axis=-1) < 2.4).astype(np.uint8)
    values = read(CaseImages(segmentation=Anatomy([LabelLayer.of(Volume(ball, IJK_TO_RAS), {1: "lesion"}), slab])))
    assert np.flatnonzero(values["inside lesion"]).tolist() == [24, 25, 26, 27, 28]
    assert values["regions crossed"][-1] == 4


def test_a_ramp_of_probability_gives_its_value_and_slope():
    values = read(CaseImages({"grey": Volume((0.2 + 0.01 * POINTS @ NORMAL).astype(np.float32), IJK_TO_RAS)}))
    assert values["probability of grey"][30] == pytest.approx(0.2 + 0.3 * NORMAL[2], abs=1e-3)
    assert values["rise in probability of grey"][30] == pytest.approx([0.01 * NORMAL[0] * NORMAL[2], 0, 0], abs=2e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_fibres_have_no_head_or_tail_and_missing_ones_do_not_count(sign):
    directions = np.broadcast_to([*(sign * 3 * NORMAL), np.nan, np.nan, np.nan], (*DEPTHS.shape, 6))
    fibres = Fibres.from_images((directions, IJK_TO_RAS), (np.full(DEPTHS.shape, 0.4), IJK_TO_RAS), "peaks")
    values = {name: column[30] for name, column in read(CaseImages(fibres=fibres)).items()}
    assert [values["number of fibres"], values["fibre density"]] == pytest.approx([1, 0.4])
    assert values["angle to the fibres"] == pytest.approx(30, abs=1e-3)
    assert values["direction of the fibres"] == pytest.approx([0.4 * NORMAL[0] * NORMAL[2], 0, 0], abs=1e-6)


def test_a_scan_is_not_taken_for_a_probability():
    with pytest.raises(InputError, match='"grey" must be from 0 to 1'):
        CaseImages({"grey": Volume(DEPTHS, IJK_TO_RAS)})
