import json

import pytest

from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.deflection.priors import Prior
from needlekit.errors import InputError
from needlekit.planning.tissues import Tissue, Tissues, read_priors, write_priors

NAMES = {
    "prostate": [
        "prostate",
        "PZ",
        "TransitionZone",
        "peripheral_zone",
        "Anterior fibromuscular stroma",
        "Prostate w/o urethra",
    ],
    "lesion": [
        "Lesion 1",
        "prostate tumour",
        "PI-RADS 4",
        "Peri-urethral lesion",
        "Lesion abutting NVB",
        "Lesion near pubis",
    ],
    "bladder": ["urinary_bladder", "Urinary bladder"],
    "bone": ["hip_left", "Right femur", "sacrum", "vertebrae_S1", "Pubic arch", "rib_left_12", "bone lesion", "Pelvis"],
    "muscle": ["gluteus_maximus_left", "iliopsoas_right", "skeletal_muscle", "Levator ani", "rectus femoris"],
    "fat": ["subcutaneous_fat", "torso_fat", "periprostatic fat", "ischiorectal fossa"],
    "urethra": ["URETHRA", "prostatic urethra"],
    "vessel or nerve": ["iliac_artery_left", "iliac_vena_right", "NVB"],
    "other organ": ["colon", "small_bowel", "gallbladder", "Gall bladder", "adrenal_gland_left"],
    "soft tissue": ["Segment_1", "Label 3 of file 2", "Rectal spacer", UNSEGMENTED],
}


@pytest.mark.parametrize("preset", NAMES)
def test_names_choose_presets(preset):
    assert {name: Tissues()[name].preset for name in NAMES[preset]} == dict.fromkeys(NAMES[preset], preset)


def test_a_segment_whose_name_says_nothing_follows_the_prior_of_unsegmented_tissue():
    tissues = Tissues().choosing(UNSEGMENTED, Tissue.of("fat"))
    assert tissues["Label 1"].prior == tissues[UNSEGMENTED].prior != Tissues()[UNSEGMENTED].prior


@pytest.mark.parametrize("scenario", ["patient", "phantom", "paper"])
def test_every_scenario_keeps_the_structures_to_avoid(scenario):
    structures = Tissues(scenario=scenario).structures(["hip_left", "hip_right", "urethra", "colon", "fat"])
    assert structures == {
        "Urethra": ["urethra"],
        "Rectum": [],
        "Bladder": [],
        "Bone": ["hip_left", "hip_right"],
        "colon": ["colon"],
    }


def test_priors_come_back_from_their_file(tmp_path):
    tissues = Tissues({"Zoë": Tissue("urethra", Prior("truncated-normal", 5, 2), False)}, "phantom", 0.5)
    write_priors(tmp_path / "priors.json", tissues)
    assert read_priors(tmp_path / "priors.json") == tissues


def priors_file(folder, **content):
    path = folder / "priors.json"
    path.write_text(json.dumps({"format": "needlekit.priors", "version": 1, **content}), encoding="utf-8-sig")
    return path


def test_a_version_1_file_may_leave_out_what_its_preset_gives(tmp_path):
    tissues = read_priors(priors_file(tmp_path, segments={"A": {"preset": "rectum"}, "Fat": {"mean_kpa": 9}}))
    assert (tissues["A"].avoid, tissues["Fat"].prior) == (True, Prior("log-normal", 9, 7))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": "other"}, "not a NeedleKit priors file"),
        ({}, "segments"),
        ({"segments": {"A": {"mean": 5}}}, "mean"),
        ({"segments": {"A": {"mean_kpa": -5}}}, "modulus"),
        ({"segments": {"A": {"avoid": "no"}}}, "true or false"),
        ({"segments": {"A": {"preset": "steak"}}}, "no tissue preset"),
        ({"segments": {}, "correlation": 7}, "correlation"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_priors(priors_file(tmp_path, **content))


def test_a_file_may_be_typed_in_another_letter_case(tmp_path):
    tissues = read_priors(priors_file(tmp_path, scenario="Patient", segments={"segment_3": {"preset": "Urethra "}}))
    assert tissues.spelled_as(["Segment_3"])["Segment_3"].preset == "urethra"


@pytest.mark.parametrize("scenario", ["phantom", "paper"])
def test_a_lesion_is_a_lesion_in_every_scenario(scenario):
    lesion = Tissues(scenario=scenario)["Lesion 1"]
    assert lesion.preset == "lesion"
    assert lesion.prior != Tissues()["Lesion 1"].prior
