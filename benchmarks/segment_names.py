"""How often a segment's name gives the right role, on names of the kinds that users and programs write.

    python benchmarks/segment_names.py

The names and their roles are model-labelled. A wrong role is worse than none, since an unknown segment is reported
as not assessed.
"""

from needlekit.anatomy.names import suggested_role
from needlekit.anatomy.roles import Role

NAMES = {
    Role.PROSTATE: "Prostate; prostate_gland; Whole prostate; ProstateCapsule; Prostata; prostate (no lesion); PZ+TZ;"
    " CTV_Prostate; Prostate without urethra; Gland",
    Role.PERIPHERAL_ZONE: "PZ; Peripheral Zone; periph_zone; PZ left; Right peripheral zone; normal PZ",
    Role.TRANSITION_ZONE: "TZ; Transitional zone; CentralGland; TZ_right; tumour-free TZ",
    Role.CENTRAL_ZONE: "Central zone; CZ_L",
    Role.ANTERIOR_STROMA: "AFS; AFMS; Anterior fibromuscular stroma",
    Role.LESION: "Lesion 1; Index lesion; PIRADS4; PI-RADS 5 left apex; Tumor; csPCa; GTV; DIL; Target 2; ROI lesion;"
    " HCC; Liver metastasis; Renal mass; Lung nodule; PZ lesion; Lesion abutting urethra; Suspicious area",
    Role.URETHRA: "Urethra; Prostatic urethra; membranous_urethra; Foley catheter; Urinary catheter; UrethraPRV",
    Role.SEMINAL_VESICLE: "Seminal vesicles; SV_L; SeminalVes; Vesicles",
    Role.NEUROVASCULAR_BUNDLE: "NVB; NVB_right; Left neurovascular bundle",
    Role.RECTUM: "Rectum; Rectal wall; Anorectum; Anal canal; Rectum_Wall; Rectal muscle wall",
    Role.BLADDER: "Bladder; urinary_bladder; Bladder wall; Bladder neck; Detrusor; Bladder muscle",
    Role.BONE: "Bone; Pubic arch; Pubic symphysis; hip_right; Femur_Head_L; Sacrum; Ischial tuberosity; Ribs;"
    " rib_left_7; L3 vertebra; Pubic ramus; Bone marrow; Fatty bone marrow; Pelvic bones",
    Role.PELVIC_FLOOR: "Levator ani; Pelvic floor muscles; Urogenital diaphragm; External anal sphincter; Puborectalis",
    Role.MUSCLE: "Obturator internus; gluteus_maximus_left; Psoas; Abdominal wall muscle; Intercostal muscles",
    Role.FAT: "Fat; Periprostatic fat; Subcutaneous tissue; Ischioanal fossa; Perirenal fat; Mesorectal fat",
    Role.SKIN: "Skin; Perineal skin; skin_surface",
    Role.VESSEL: "Aorta; IVC; Portal vein; Hepatic veins; iliac_artery_left; Internal pudendal artery; Liver vessels;"
    " Dorsal venous complex; Santorini plexus",
    Role.NERVE: "Sciatic nerve; Pudendal nerve; SpinalCord; Sacral plexus",
    Role.BOWEL: "Bowel; Small bowel; Colon; Sigmoid colon; Duodenum; Bowel_Bag",
    Role.LUNG: "Lung; Lung_R; lung_lower_lobe_left; Pleura",
    Role.HEART: "Heart; Left ventricle; Pericardium",
    Role.LIVER: "Liver; Liver parenchyma; liver_segment_7; Fatty liver",
    Role.OTHER_ORGAN: "Kidney_L; Spleen; Gallbladder; Common bile duct; Pancreas; Stomach; Ureter; Penile bulb; Uterus;"
    " Adrenal gland; Diaphragm; Esophagus; Rectum and bladder; Uterine muscle",
    Role.SOFT_TISSUE: "SpaceOAR; Rectal spacer; BPH nodule; Body",
    Role.UNKNOWN: "Segment_1; Label 3; mask; New segment; Needle; Artefact; Background",
}


def main() -> None:
    answers = [(name.strip(), role, suggested_role(name)) for role, own in NAMES.items() for name in own.split(";")]
    missed = [(name, role, found) for name, role, found in answers if found is not role]
    unknown = sum(found is Role.UNKNOWN for *_, found in missed)
    right, wrong = len(answers) - len(missed), len(missed) - unknown
    print(f"Of {len(answers)} names, {right} get the right role, {unknown} stay unknown, and {wrong} get a wrong one.")
    for name, role, found in missed:
        print(f"  {name}: {found}, not {role}")


if __name__ == "__main__":
    main()
