import numpy as np
import pytest

from needlekit.volume import Volume, write_volume

POINTS = "--entry", 0, 0, -90, "--target", 0, 0, 0


@pytest.fixture
def sketched(command, tmp_path):
    path = tmp_path / "sketch.seg.nrrd"
    command.text("sketch", "--gland", 0, 0, 0, 50, 40, 44, "--lesion", 0, 0, 0, 10, "--out", path)
    return path


def lengths(result):
    return [(layer["segment"], round(layer["length_mm"])) for layer in result["layers"]]


def test_a_sketch_is_planned_on(command, sketched):
    result = command.json("plan", sketched, *POINTS)
    assert lengths(result) == [("Unsegmented", 68), ("Prostate (sketch)", 17), ("Lesion (sketch)", 5)]
    assert "not assessed" in command.text("plan", sketched, *POINTS)


def test_priors_given_as_options_or_in_a_file_give_one_plan(command, sketched, tmp_path):
    choices = "--prior", "unsegmented=60:10", "--prior", "Prostate (sketch)=Liver", "--avoid", "Lesion (sketch)"
    command.text("priors", sketched, *choices, "--out", tmp_path / "priors.json")
    plain, by_options, by_file = (
        command.json("plan", sketched, *POINTS, *extra)
        for extra in ((), choices, ("--priors", tmp_path / "priors.json"))
    )
    assert by_file["median_miss_mm"] == by_options["median_miss_mm"] > plain["median_miss_mm"]
    assert by_file["touch_probability"]["Lesion (sketch)"] > 0


def test_real_case_0004(command, real_data):
    arguments = (
        "plan",
        real_data / "segmentations/ProstateX-0004_zones_urethra.nrrd",
        "--entry",
        20,
        -22,
        -60,
        "--target",
        20,
        -22,
        30,
    )
    unnamed = command.json(*arguments)
    named = command.json(*arguments, "--names", "1=peripheral zone,2=transition zone,3=urethra,4=stroma")
    assert (lengths(unnamed)[-1][0], unnamed["touch_probability"]["Urethra"]) == ("Label 2", None)
    assert lengths(named)[-1][0] == "transition zone"
    assert named["touch_probability"]["Urethra"] > 0.05
    assert 4 <= named["median_miss_mm"] <= 8


@pytest.mark.parametrize("engine", ["exact", "ffnn"])
def test_real_case_0000_whose_lesion_is_in_a_second_file(command, real_data, engine):
    files = [real_data / "segmentations" / f"ProstateX-0000_{name}.nii.gz" for name in ("zones_AI", "lesion")]
    points = "--entry", -28, -33.2, -128.4, "--target", -28, -33.2, -38.4
    result = command.json("plan", *files, "--names", "1=PZ,2=TZ", "--names", "3=lesion", *points, "--engine", engine)
    assert lengths(result)[-1][0] == "lesion"
    assert 4 <= result["median_miss_mm"] <= 8


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.zeros((5, 5, 5), np.uint8), "empty segmentation"),
        (np.full((5, 5, 5), 0.5), "not a label image"),
        (np.full((5, 5, 5), np.nan), "not a label image"),
        (np.full((5, 5, 5), -1, np.int16), "not a label image"),
        (np.random.default_rng(0).integers(0, 255, (20, 20, 20), np.uint8), "looks like a scan"),
    ],
)
def test_an_image_that_is_no_segmentation_is_refused(command, tmp_path, voxels, cause):
    write_volume(tmp_path / "image.nrrd", Volume(voxels, np.eye(4)))
    assert cause in command.refusal("plan", tmp_path / "image.nrrd", *POINTS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--prior", "Unsegmented=-3"], "modulus"),
        (["--prior", "Kidney=fat"], 'no segment "Kidney"'),
        (["--prior", "Unsegmented=bone"], "cannot be bone"),
        (["--names", "7=x"], "no label 7"),
        (["--names", "one=x"], "whole number"),
        (["--length", "90"], "longer than the needle"),
        (["--priors", "absent.json"], "Cannot read"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(command, sketched, tmp_path, arguments, cause):
    assert cause in command.refusal("plan", sketched, *POINTS, *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_truncated_file_is_refused(command, sketched):
    sketched.write_bytes(sketched.read_bytes()[:-200])
    assert "damaged" in command.refusal("plan", sketched, *POINTS)
