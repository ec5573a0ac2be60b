import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from needlekit.errors import InputError
from needlekit.planning.planner import plan_path
from needlekit.planning.segmentation_files import read_anatomy, write_segmentation
from needlekit.planning.settings import PlanSettings
from needlekit.volume import Volume, write_volume

IJK_TO_RAS = np.array([[1.0, 0, 0, -30], [0, 1, 0, -30], [0, 0, 3, -30], [0, 0, 0, 1]])
K, J, I = np.indices((20, 60, 60))  # noqa: E741
GLAND = (((I - 30) ** 2 + (J - 30) ** 2) / 400 + (K - 13) ** 2 / 36 < 1).astype(np.uint8)
HIP = ((K > 1) & (K < 5)).astype(np.uint8)
PATH = ("--entry", 0, 0, -80, "--target", 0, 0, 9, "--samples", 200)


def mask(path, voxels):
    write_volume(path, Volume(voxels, IJK_TO_RAS))
    return path


def with_names_in_header(folder, voxels, names):
    plain = mask(folder / "plain.nii", voxels).read_bytes()
    table = "".join(f'<Label Key="{label}" Red="1"><![CDATA[{name}]]></Label>\n' for label, name in names.items())
    xml = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{table} </LabelTable></CaretExtension>'.encode()
    extension = struct.pack("ii", 1024, 0) + xml.ljust(1016, b"\0")
    header = plain[:108] + struct.pack("f", 352 + 1024) + plain[112:348] + b"\1\0\0\0"
    (folder / "total.nii.gz").write_bytes(gzip.compress(header + extension + plain[352:]))
    return folder / "total.nii.gz"


def test_names_in_the_header_are_read_and_the_users_outrank_them(command, tmp_path):
    path = with_names_in_header(tmp_path, 22 * GLAND + 77 * HIP, {22: "prostate", 77: "hip_left", 90: "brain"})
    assert command.json("plan", path, *PATH)["bone_depth_mm"] == pytest.approx(54.5, abs=1)
    assert command.json("plan", path, *PATH, "--names", "77=fat")["bone_depth_mm"] is None
    assert command.json("plan", path, *PATH, "--prior", "Label 77=fat")["bone_depth_mm"] is None


def test_files_name_their_structures_and_an_empty_one_is_passed_over(command, tmp_path):
    named = {"prostate": GLAND, "hip_left": 255 * HIP, "brain": 0 * HIP}
    paths = [mask(tmp_path / f"{name}.nii.gz", voxels) for name, voxels in named.items()]
    plan, remark = command.json("plan", *paths, *PATH), "brain.nii.gz is empty, and was passed over."
    assert plan["bone_depth_mm"] == pytest.approx(54.5, abs=1)
    assert remark in plan["warnings"]
    assert remark in command.text("priors", *paths)
    man = ("score", "--age", 66, "--psa", 6, "--pirads", 5, "--segmentation", paths[0], "--segmentation", paths[2])
    assert command.json(*man)["warnings"] == [remark]
    assert "empty segmentation" in command.refusal("plan", paths[2], *PATH)


def test_a_files_name_does_not_name_several_labels(tmp_path):
    assert read_anatomy([mask(tmp_path / "prostate.nrrd", GLAND + 2 * HIP)]).names == ["Label 1", "Label 2"]


def test_labels_that_are_almost_whole_are_read_and_probabilities_are_not(tmp_path):
    noise = np.random.default_rng(0).normal(0, 1e-6, GLAND.shape)
    almost = read_anatomy([mask(tmp_path / "a.nii.gz", (GLAND * 0.9999999 + noise).astype(np.float32))])
    assert almost.volumes_mm3 == {"Label 1": pytest.approx(3 * GLAND.sum())}
    with pytest.raises(InputError, match="not a label image"):
        read_anatomy([mask(tmp_path / "b.nii.gz", GLAND * 0.7)])


def test_a_terminology_code_says_what_a_name_does_not(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    write_segmentation(path, Volume(GLAND + 2 * HIP, IJK_TO_RAS), {1: ("Drüse", (1, 0, 0)), 2: ("Os", (0, 1, 0))})
    image = sitk.ReadImage(path)
    entry = "Some list~SCT^85756007^Tissue~SCT^272673000^Bone~^^~Regions~^^~^^"
    image.SetMetaData("Segment1_Tags", f"Segmentation.Status:inprogress|TerminologyEntry:{entry}|")
    sitk.WriteImage(image, path)
    plan = plan_path(read_anatomy([path]), (0, 0, -80), (0, 0, 9), PlanSettings(samples=200))
    assert plan.bone_depth_mm == pytest.approx(54.5, abs=1)
    assert plan.touch_probability["Drüse"] is None


def test_in_a_whole_body_the_target_tells_the_region(command, tmp_path):
    path = with_names_in_header(tmp_path, GLAND + 2 * HIP, {1: "liver", 2: "prostate"})
    assert list(command.json("plan", path, *PATH)["touch_probability"]) == ["Bone", "Lung", "Bowel", "Vessels"]
