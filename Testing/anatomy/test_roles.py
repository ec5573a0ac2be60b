import json

import pytest

from needlekit.anatomy.names import coded_role, suggested_role
from needlekit.anatomy.roles import Role
from needlekit.errors import InputError
from needlekit.planning.tissues import CHOICES, Tissue, Tissues, read_priors, write_priors

NAMES = {
    "prostate": "Prostate (lesion excluded); non-tumour prostate; Prostate with urethra; Prostate w/ urethra; PZ+TZ;"
    " lesion-free prostate; Prostate (tumour tissue and urethra removed); Prostate + lesion; t2w_prostate; WG",
    "peripheral-zone": "PZ; PZpl; PZLeft; peripheralzone; PZ excl. lesion; non-cancerous peripheral zone",
    "transition-zone": "CG; CGTZ; central_gland; TZ+CZ",
    "anterior-stroma": "Anterior fibromuscular stroma; AFS",
    "lesion": "Neoplasm; Mass; PZ lesion; liver_tumor; ProstateX-0000_lesion; T2W_lesion; Target 2; csPCa",
    "bone": "pelvis_left; vertebral column; FemoralHead_L; hip_implant; metatarsal; upper_left_canine_fdi23;"
    " Fatty bone marrow; marrow fat",
    "pelvic-floor": "Levator ani; pelvic-floor; urethral sphincter",
    "muscle": "levator_scapulae_left; erector_spinae_right; quadriceps_femoris_left; sterno_thyroid_left; muscle mass;"
    " hip muscles",
    "other-organ": "kidney_left; esophagus; bile duct; renal pelvis; gallbladder; brain; intervertebral_discs;"
    " Uterine muscle; oesophageal musculature",
    "lung": "pleura; lung_upper_lobe_left",
    "vessel": "liver_vessels; celiac_trunk; portal_vein_and_splenic_vein; femoral artery",
    "nerve": "spinal_cord; Peripheral nerve",
    "heart": "non_coronary_cusp; pericardium",
    "bladder": "OAR_Bladder; bladder neck; Bladder muscle; detrusor muscle",
    "rectum": "Rectal muscle wall; muscular wall of rectum",
    "liver": "Fatty liver",
    "fat": "fatty tissue; perirectal fat; bladder fat",
    "soft-tissue": "BPH nodule; Rectal spacer",
    "unknown": "Segment_1; Milz; ProstateX-0004_mask; non-PZ; thing near urethra",
}


@pytest.mark.parametrize("role", NAMES)
def test_names_suggest_roles(role):
    names = NAMES[role].split("; ")
    assert {name: suggested_role(name) for name in names} == dict.fromkeys(names, role)


@pytest.mark.parametrize(
    ("code", "role"),
    [
        ("SCT^89837001^Harnblase", "bladder"),
        ("SCT^64033007^Kidney", "other-organ"),
        ("SCT^85756007^Tissue", "unknown"),
        ("^^", "unknown"),
    ],
)
def test_a_code_is_known_by_its_value_or_its_meaning(code, role):
    assert coded_role(f"Some list~SCT^123037004^Anatomical Structure~{code}~^^~Regions~^^~^^") == role


def test_the_users_choice_outranks_the_name_and_the_name_the_code():
    tissues = Tissues(hints={"A": Role.BONE, "Rectum": Role.BONE})
    assert [tissues.role("A"), tissues.role("Rectum")] == ["bone", "rectum"]
    assert tissues.choosing("Rectum", Tissue.of("peripheral zone")).role("Rectum") == "peripheral-zone"


@pytest.mark.parametrize("name", ["Segment_1", "PZ", "kidney_left", "Levator ani"])
def test_every_choice_comes_back_from_a_priors_file(tmp_path, name):
    for choice in CHOICES:
        write_priors(tmp_path / "priors.json", tissues := Tissues({name: Tissue.of(choice)}))
        assert read_priors(tmp_path / "priors.json") == tissues
        assert tissues[name].choice == choice
    assert {role for _, role in CHOICES.values()} == {*Role}


def test_a_version_1_file_keeps_the_zones_and_clears_no_organ(tmp_path):
    segments = {"PZ": {"preset": "prostate"}, "kidney_left": {"preset": "soft tissue", "avoid": False}}
    (tmp_path / "old.json").write_text(json.dumps({"format": "needlekit.priors", "version": 1, "segments": segments}))
    tissues = read_priors(tmp_path / "old.json")
    assert tissues.role("PZ") == "peripheral-zone"
    assert tissues.structures(segments)["kidney_left"] == []


def test_a_role_that_contradicts_its_preset_is_refused():
    with pytest.raises(InputError, match="cannot have the role"):
        Tissues.from_dict({"segments": {"A": {"preset": "fat", "role": "rectum"}}})


def test_the_organs_that_are_not_assessed_suit_the_region():
    assert Tissues().structures(["liver_tumor"]) == {"Bone": [], "Lung": [], "Bowel": [], "Vessels": []}
    assert Tissues().structures(["liver", "colon", "aorta", "rib_left_9", "kidney_left"]) == {
        "Bone": ["rib_left_9"],
        "Lung": [],
        "Other vessels": [],
        "colon": ["colon"],
        "aorta": ["aorta"],
        "kidney_left": ["kidney_left"],
    }
    assert list(Tissues().structures([])) == ["Urethra", "Rectum", "Bladder", "Bone"]


def test_an_unknown_segment_is_not_assessed_until_its_tissue_is_chosen():
    assert Tissues().structures(["Milz"])["Milz"] == []
    assert Tissues({"Milz": Tissue.of("other organ")}).structures(["Milz"])["Milz"] == ["Milz"]
    assert "Milz" not in Tissues({"Milz": Tissue.of("soft tissue")}).structures(["Milz"])


def test_a_name_alone_does_not_make_a_segment_stop_a_needle():
    structures = Tissues({"Bone": Tissue.of("other organ")}).structures(["Bone", "hip_left"])
    assert (structures["Bone"], structures['Segment "Bone"']) == (["hip_left"], ["Bone"])


def test_what_moves_with_the_gland_does_not_stay_with_the_pelvis():
    roles = [suggested_role(name) for name in ("PZ", "Lesion", "Urethra", "NVB", "Pubis", "Bladder")]
    assert [role.stays_with_pelvis for role in roles] == [False, False, False, False, True, False]


@pytest.mark.parametrize(
    "name",
    ["bladder + rectum", "Rectum&Bladder", "bladder_rectum", "urethra, bladder", "rectum/bone", "vein and nerve"],
)
def test_a_segment_of_two_organs_is_avoided_under_its_own_name(name):
    structures = Tissues().structures(["Prostate", name])
    assert structures == {"Urethra": [], "Rectum": [], "Bladder": [], "Bone": [], name: [name]}


@pytest.mark.parametrize("name", ["fat and rectum", "lesion + urethra", "bladder plus prostate"])
def test_an_organ_joined_with_harmless_tissue_is_not_assessed(name):
    assert Tissues().structures([name])[name] == []
