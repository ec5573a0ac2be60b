import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.biopsy.cores import place_cores
from needlekit.biopsy.gland import find_gland
from needlekit.errors import InputError
from needlekit.planning.segmentation_files import read_anatomy
from needlekit.volume import Volume, write_volume

RADII_MM = np.array([25.0, 19.0, 22.0])
VOLUME_CC = 4 / 3 * np.pi * RADII_MM.prod() / 1000
TARGET = np.array([12.0, -9.0, 3.0])
IJK_TO_RAS = np.array([[1.0, 0, 0, -30], [0, 1, 0, -25], [0, 0, 2, -28], [0, 0, 0, 1]])
RAS = np.moveaxis(np.indices((29, 51, 61))[::-1], 0, -1) * [1, 1, 2] + IJK_TO_RAS[:3, 3]
WHOLE = np.linalg.norm(RAS / RADII_MM, axis=-1) < 1
URETHRA = np.hypot(RAS[..., 0] - 3, RAS[..., 1] + 4) < 2.5
LESION = np.linalg.norm(RAS - TARGET, axis=-1) < 6
SHARED = np.select([URETHRA, LESION, WHOLE], [3, 2, 1]).astype(np.uint8)
NAMES = {1: "Prostate", 2: "Tumour", 3: "Urethra"}


def gland_of(**masks):
    return find_gland(Anatomy([LabelLayer.of(Volume(mask * 1, IJK_TO_RAS), {1: name}) for name, mask in masks.items()]))


def carved(labels=SHARED, ijk_to_ras=IJK_TO_RAS):
    return find_gland(Anatomy([LabelLayer.of(Volume(labels, ijk_to_ras), NAMES)]))


def test_the_volume_is_the_ellipsoids_however_it_is_divided():
    back = RAS[..., 1] < -8
    glands = [
        gland_of(Prostate=WHOLE),
        gland_of(Prostate=WHOLE, PZ=WHOLE & back, Lesion=LESION, Bladder=~WHOLE),
        gland_of(PZ=WHOLE & back, TZ=WHOLE & ~back),
        carved(),
    ]
    assert [gland.volume_cc for gland in glands] == pytest.approx([VOLUME_CC] * 4, rel=0.01)


@pytest.mark.parametrize(
    ("masks", "message"),
    [({"PZ": WHOLE}, "Only part"), ({"Bladder": WHOLE}, "No segment"), ({"Prostate": LESION}, "outside 3 to")],
)
def test_no_volume_is_taken_from_what_is_not_a_whole_gland(masks, message):
    with pytest.raises(InputError, match=message):
        gland_of(**masks)


def test_twelve_cores_lie_where_their_names_say():
    cores = place_cores("systematic", gland_of(Prostate=WHOLE))
    at = dict(zip(cores.labels, cores.points_ras, strict=True))
    assert len(at) == 12
    assert (np.linalg.norm(cores.points_ras / RADII_MM, axis=1) < 0.92).all()
    assert (cores.points_ras[:, 1] < 0).all()
    assert pdist(cores.points_ras).min() > 5
    assert at["R lateral mid"][0] > at["R medial mid"][0] > 4 > -4 > at["L medial mid"][0] > at["L lateral mid"][0]
    assert at["L medial base"][2] > at["L medial mid"][2] > at["L medial apex"][2]


def test_the_ring_surrounds_the_lesion_within_the_gland_and_clear_of_the_urethra():
    cores = place_cores("perilesional", carved())
    assert cores.labels == ["Tumour", *(f"Tumour ring {number}" for number in range(1, 6))]
    target, *ring = cores.points_ras
    assert target == pytest.approx(TARGET, abs=0.5)
    assert all(5 < distance < 15.5 for distance in np.hypot(*(ring - TARGET).T[:2]))
    assert (np.linalg.norm(ring / RADII_MM, axis=1) < 0.92).all()
    assert pdist(ring).min() > 5
    assert cdist(ring, RAS[URETHRA]).min() >= 3.5


@settings(max_examples=6)
@given(st.permutations(range(3)), st.tuples(*[st.floats(-200, 200)] * 3))
def test_shifting_the_case_and_reordering_voxel_axes_moves_no_core(order, shift):
    matrix = IJK_TO_RAS[:, [*(2 - axis for axis in order[::-1]), 3]].copy()
    matrix[:3, 3] += shift
    moved, still = carved(SHARED.transpose(order), matrix), carved()
    for scheme in ("systematic", "perilesional"):
        expected = place_cores(scheme, still).points_ras
        assert place_cores(scheme, moved).points_ras - shift == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("scheme", "targets", "message"),
    [
        ("perilesional", [], "place of each lesion"),
        ("targeted-only", [], "place of each lesion"),
        ("systematic", [60, 0, 0], "outside the gland"),
    ],
)
def test_cores_are_not_placed_on_a_guess(scheme, targets, message):
    with pytest.raises(InputError, match=message):
        place_cores(scheme, gland_of(Prostate=WHOLE), targets)


def test_the_command_takes_the_volume_from_the_gland_and_writes_the_cores(command, tmp_path):
    write_volume(labels := tmp_path / "labels.nrrd", Volume(SHARED, IJK_TO_RAS))
    man, out = ("score", "--age", 66, "--psa", 6, "--pirads", 5, "--segmentation", labels), tmp_path / "cores.mrk.json"
    assert "No segment is the prostate" in command.refusal(*man)
    answer = command.json(*man, "--names", "1=prostate,2=lesion,3=urethra", "--out", out)
    assert (answer["recommendation"], answer["gland_volume_cc"]) == ("perilesional", pytest.approx(VOLUME_CC, rel=0.01))
    written = [point["position"] for point in json.loads(out.read_text())["markups"][0]["controlPoints"]]
    assert np.array(written) == pytest.approx(place_cores("perilesional", carved()).points_ras)
    assert len(command.json(*man, "--names", "1=prostate", "--scheme", "systematic", "--out", out)["cores"]) == 12


@pytest.mark.parametrize("case", ["0000", "0227"])
def test_cores_lie_inside_real_oblique_glands(real_data, case):
    paths = [real_data / f"segmentations/ProstateX-{case}_{kind}.nii.gz" for kind in ("zones_AI", "lesion")]
    anatomy = read_anatomy(paths, [{1: "PZ", 2: "TZ"}])
    gland, target = find_gland(anatomy), anatomy.voxel_centres_ras(anatomy.names[-1]).mean(axis=0)
    assert gland.volume_cc == pytest.approx((anatomy.volumes_mm3["PZ"] + anatomy.volumes_mm3["TZ"]) / 1000, rel=0.01)
    for scheme in ("systematic", "perilesional"):
        added = place_cores(scheme, gland, target).points_ras[1:]
        assert (anatomy.contains("PZ", added) | anatomy.contains("TZ", added)).all()
        assert pdist(added).min() > 3


def test_a_segmented_lesion_without_a_target_still_gets_its_cores(command, tmp_path):
    labels = np.where(np.linalg.norm(RAS - [-13, -6, 0], axis=-1) < 5, 2, SHARED).astype(np.uint8)
    cores = place_cores("targeted-only", carved(labels), TARGET + 2, ["Index"])
    assert cores.points_ras == pytest.approx(np.array([TARGET + 2, [-13, -6, 0]]), abs=0.6)
    write_volume(tmp_path / "labels.nrrd", Volume(labels, IJK_TO_RAS))
    man = ("score", "--age", 66, "--psa", 6, "--pirads", 5, "--segmentation", tmp_path / "labels.nrrd")
    answer = command.json(*man, "--names", "1=prostate,2=lesion,3=urethra", "--target", *TARGET)
    assert answer["options"][0]["cores"] == 8


def test_ten_of_twelve_cores_lie_in_the_peripheral_zone_of_every_real_gland(real_data):
    paths = sorted(real_data.glob("*/*_zones*"))
    assert paths
    for path in paths:
        anatomy = read_anatomy([path], [{1: "PZ", 2: "TZ"} | ({3: "urethra", 4: "AFS"} if "ure" in path.name else {})])
        points = place_cores("systematic", find_gland(anatomy)).points_ras
        assert anatomy.contains("PZ", points).sum() >= 10, path.name
        assert pdist(points).min() > 4.5, path.name


def test_the_command_joins_its_segmentations_and_says_where_each_core_lies(command, tmp_path):
    files = []
    for name, mask in {"pz": WHOLE & (RAS[..., 1] < -6), "tz": WHOLE & (RAS[..., 1] >= -6)}.items():
        write_volume(tmp_path / f"{name}.nrrd", Volume(mask.astype(np.uint8), IJK_TO_RAS))
        files += ["--segmentation", tmp_path / f"{name}.nrrd"]
    answer = command.json("score", "--age", 66, "--psa", 6, "--pirads", 4, *files, "--scheme", "transperineal")
    assert answer["gland_volume_cc"] == pytest.approx(VOLUME_CC, rel=0.01)
    assert {core["label"]: core["sector"] for core in answer["cores"]}["L anterior mid"] == "L mid TZa"
