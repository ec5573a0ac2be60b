import numpy as np
import pytest

from dicom.writers import SAGITTAL, classic, enhanced, frames
from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.dicom import read_scan
from needlekit.errors import InputError
from needlekit.localization.pipeline import localize

AXIAL = [1, 0, 0, 0, 1, 0]
TIP_RAS = np.add([10, 20, 30], TIP) * [-1, -1, 1]


def scanned(*paths, **others):
    voxels = tube_scan(*paths, shape=(16, 80, 80), spacing=(1.1, 1.1, 3)).voxels.astype(np.uint16)
    return frames(
        [*range(1, 16, 2), *range(0, 16, 2)], voxels, **{"orientation": AXIAL, "PixelSpacing": [1.1, 1.1]} | others
    )


def test_the_first_echo_is_searched_unless_another_is_asked_for(command, tmp_path):
    (path,) = enhanced(tmp_path, scanned(EchoTime=4) + scanned([ENTRY, TIP], EchoTime=2))
    ((needle,),) = [result["needles"] for result in command.json("localize", path)]
    assert distance(needle["tip_ras"], TIP_RAS) < 2.5
    assert "No needle" in command.text("localize", tmp_path, "--echo", 2)


def test_every_plane_is_searched_and_the_surest_comes_first(command, tmp_path):
    classic(tmp_path / "scan", scanned(orientation=SAGITTAL) + scanned([ENTRY, TIP]))
    results = command.json("localize", tmp_path / "scan", "--out", tmp_path / "out")
    assert [(result["plane"], len(result["needles"])) for result in results] == [("axial", 1), ("sagittal", 0)]
    assert distance(results[0]["needles"][0]["tip_ras"], TIP_RAS) < 2.5
    assert (tmp_path / "out" / "scan" / "axial" / "needle-1.mrk.json").is_file()
    assert len(command.json("localize", tmp_path / "scan", "--plane", "sagittal")) == 1


def test_a_ct_is_neither_searched_nor_saved_for_training(command, tmp_path):
    (path,) = enhanced(tmp_path, scanned([ENTRY, TIP]), Modality="CT")
    assert "it is CT" in command.refusal("localize", path)
    assert "it is CT" in command.refusal("save-case", path, "--subject", "A", "--no-needle", "--out", tmp_path / "out")
    with pytest.raises(InputError, match="it is CT"):
        localize(read_scan(tmp_path))
