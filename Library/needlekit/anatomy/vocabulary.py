"""The words and codes that segmenters use for each role."""

from needlekit.anatomy.roles import BodyRegion, Role

ORGANS = {
    BodyRegion.ABDOMEN: (
        "kidney|renal|adrenal|spleen|pancrea(s|tic)|stomach|gall ?bladder|bile|biliary|(hepatic|cystic) duct|omentum"
    ),
    BodyRegion.CHEST: "mediastinum|thoracic cavity|thymus|airway|bronch(us|i|ia|ial)",
    BodyRegion.HEAD_AND_NECK: (
        r"brain(stem)?|(intra)?cerebr\w+|cerebell\w+|midbrain|\w+encephalon|(frontal|parietal|occipital|temporal|limbic)"
        r" lobe|cortex|sulcus|nucleus|thalamus|putamen|pallidus|amygdala|hippocampus|insula|internal capsule|pellucidum"
        r"|corpus (callosum|striatum)|(gr[ae]y|white|dura|pia) matt?er|meninges|(sub)?arachnoid|pituitary|\w+hypophysis"
        r"|pineal|fasciculus|cingulum|lemniscus|substantia nigra|corticospinal|(third|fourth|lateral) ventricle"
        r"|ventricle (\w+ horn|body|trigone)|eye(ball)?|ear|auditory|parotid|submandibular|salivary|thyroid|cricoid"
        r"|\w*pharynx|larynx|nasal cavity|soft palate|tongue|(maxillary|frontal) sinus|sinus (maxillary|frontal)"
    ),
    BodyRegion.PELVIS: (
        "uter(us|ine)|myometrium|cervix|vaginal?|ovary|ovaries|penis|penile|corpus (spongiosum|cavernosum)"
        "|test[ie]s|genitalia|(vas|ductus) deferens|ejaculatory"
    ),
}
"""Organs that have no role of their own, by where they lie."""

# The first match wins, so "rectus femoris" is muscle, "prostatic urethra" is urethra and "rectal spacer" is no rectum.
WORDS = (
    (Role.SOFT_TISSUE, "spacer|space ?oar|hydrogel|bph nodule"),
    (Role.NEUROVASCULAR_BUNDLE, "neuro ?vascular|nvb"),
    (Role.NERVE, "nerve|nervous|spinal ?(cord|canal)|cauda equina|optic|(alveolar|incisive|lingual) canal"),
    (Role.NERVE, "(brachial|lumbar|sacral|lumbosacral|co?eliac) plexus"),
    (
        Role.VESSEL,
        "arter(y|ies)|vein|vena|venous|vessel|capillary|aorta|ivc|svc|plexus|aneurysm|(brachiocephalic|co?eliac) trunk"
        "|carotid|jugular|sinotubular|pul",
    ),
    (
        Role.HEART,
        r"heart|cardiac|myocardium|pericard\w*|atri(um|al)|auricular appendage|\w*ventricular|(left|right) ventricle",
    ),
    (Role.HEART, "interatrial|valve|cusp|^annulus( proper)?$"),
    (Role.FAT, "(?<!marrow )fat(?! marrow)|adipose|subcutaneous|ischio(rectal|anal)|mesorectum"),
    (
        Role.PELVIC_FLOOR,
        "pelvic ?(floor|diaphragm)|urogenital diaphragm|levator ?ani|^levator$|sphincter|puborectalis"
        "|(pubo|ilio)?coccygeus",
    ),
    (Role.OTHER_ORGAN, r"(uter\w+|vaginal?|stomach|gastric|o?esophag\w+|diaphragm) (wall )?musc\w+"),
    (
        Role.MUSCLE,
        "muscle|muscular|musculature|levator|glute(us|al)|(ilio)?psoas|iliacus|autochthon|obturator (in|ex)ternus"
        "|piriformis|rectus|(in|ex)ternal oblique|quadratus|quadriceps|sartorius|adductor|thigh \\w+ compartment"
        "|erector spinae|transversospinalis|latissimus|trapezius|serratus|pectoralis|deltoid|(supra|infra)spinatus"
        "|subscapularis|coracobrachial(is)?|teres (major|minor)|[bt]r?iceps|masseter|temporalis|pterygoid|digastric"
        "|sternocleidomastoid|constrictor|platysma|scalene|sterno ?thyroid|thyrohyoid|prevertebral",
    ),
    (Role.OTHER_ORGAN, "cartilage|dis[ck]|meniscus|renal pelvis|kidney pelvis"),
    (
        Role.BONE,
        "(jaw|hip)?bone|bony|skeleton|^((left|right|[lr]) )?(hemi ?)?pelvis( (left|right|[lr]))?$|pubi[sc]|symphysis"
        "|hip|femur|femora|femoral ?(head|neck)|acetabul(um|a)|sacrum|coccyx|ischi(um|al)|ilium|iliac (crest|wing)"
        "|vertebra[el]?|spine|spinal column|rib|sternum|scapula|clavic(le|ula)|humerus|ulna|radius|(meta)?(carp|tars)al"
        "|carpus|phalan(x|ges)|marrow"
        "|patella|tibia|fibula|skull|mandible|maxilla|zygoma(tic)?|styloid|hyoid|hard palate|tooth|teeth"
        "|incisor|canine|(pre)?molar|^(bridge|crown|implant)$",
    ),
    (
        Role.LESION,
        r"lesion|tumou?r|neoplas\w+|cancer|\w*carcinoma|malignan\w+|metastas[ie]s|nodule|pi ?rads|gtv[pn]?|(cs ?)?p ?ca"
        "|(?<!tissue )(?<!muscle )(?<!fat )mass|^(prostate |index )?target$",
    ),
    (Role.URETHRA, "urethra|urethral|foley"),
    (Role.SEMINAL_VESICLE, r"seminal ?ves\w*|sv"),
    (Role.RECTUM, "(ano)?rectum|(endo)?rectal|anus|anal"),
    (Role.BOWEL, "colon|sigmoid|(small|large)?bowel|intestine|duodenum|jejunum|ileum|ca?ecum|appendix"),
    (Role.OTHER_ORGAN, "|".join(ORGANS.values())),
    (Role.OTHER_ORGAN, "o?esophagus|trachea|ureter|ventricle|lymph ?node|periti?one(um|al)|diaphragm"),
    (Role.LUNG, "lung|pleura|pleural"),
    (Role.BLADDER, "(urinary)?bladder|detrusor"),
    (Role.PERIPHERAL_ZONE, "peripheral(zone)?|[lr]?pz(a|pl|pm)?"),
    (Role.TRANSITION_ZONE, "transition(al)?(zone)?|(central|inner) ?gland|inner zone|[lr]?tz[ap]?|cg|c[gz]tz|tzc[gz]"),
    (Role.CENTRAL_ZONE, "central ?zone|cz"),
    (Role.ANTERIOR_STROMA, "stroma|fibromuscular|afm?s"),
    (Role.PROSTATE, "prostate|whole ?gland|^gland$|wg"),
    (Role.LIVER, "liver"),
    (Role.SKIN, "skin|dermis"),
    (Role.OTHER_ORGAN, "organ|oar"),
    (Role.FAT, "fatty"),
    (Role.PHANTOM, "phantom|gel|pvc"),
    (Role.SOFT_TISSUE, "(soft|connective) tissue|breast|abdominal cavity|^(body( trunc| extremities)?|face|head)$"),
)

SNOMED_CODES = {
    "41216001": Role.PROSTATE,
    "279706003": Role.PERIPHERAL_ZONE,
    "399384005": Role.TRANSITION_ZONE,
    "13648007": Role.URETHRA,
    "34402009": Role.RECTUM,
    "89837001": Role.BLADDER,
    "64739004": Role.SEMINAL_VESICLE,
    "272673000": Role.BONE,
    **dict.fromkeys(("4147007", "27925004", "52988006", "86049000", "108369006"), Role.LESION),
}
"""The SNOMED codes round the prostate, which hold in any language. Other codes are read by their stated meanings."""
