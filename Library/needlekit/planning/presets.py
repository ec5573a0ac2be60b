"""The library of tissue priors, and which of them a segment's name calls for."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from needlekit.deflection.priors import Prior


@dataclass(frozen=True)
class Preset:
    prior: Prior
    source: str
    avoid: bool = False


def _log_normal(mean_kpa: float, sd_kpa: float) -> Prior:
    return Prior("log-normal", mean_kpa, sd_kpa)


_SOFT = _log_normal(22, 15)
_NO_FIGURE = "No published figure was found, so this is the prior of soft tissue."

PRESETS = {
    "soft tissue": Preset(_SOFT, "Assumed: wide enough for fat, pelvic floor and prostate together."),
    "skin": Preset(_log_normal(142, 49), "Forearm skin, 69 to 260 kPa (Hendriks; Barel), taken as the 95% range."),
    "fat": Preset(_log_normal(18, 7), "Breast fat, 18 ± 7 kPa (Krouskop 1998)."),
    "muscle": Preset(
        _log_normal(24.7, 9),
        "Levator ani at rest in women, 24.7 ± 4.5 kPa (doi 10.3390/diagnostics13183002), with the spread doubled.",
    ),
    "prostate": Preset(
        _log_normal(25, 15),
        "Spans 15.3 kPa by indentation (Ahn 2011) and 42.3 kPa by shear wave (doi 10.1177/03915603231167650).",
    ),
    "lesion": Preset(
        _log_normal(50, 28),
        "Spans 28.8 kPa by indentation (Ahn 2011) and 71.1 kPa by shear wave (doi 10.1177/03915603231167650).",
    ),
    "liver": Preset(_log_normal(3.6, 0.65), "2.5 to 5 kPa (Masuzaki 2007), taken as the 95% range."),
    "urethra": Preset(_SOFT, _NO_FIGURE, avoid=True),
    "rectum": Preset(_SOFT, _NO_FIGURE, avoid=True),
    "bladder": Preset(_SOFT, _NO_FIGURE, avoid=True),
    "vessel or nerve": Preset(_SOFT, _NO_FIGURE, avoid=True),
    "other organ": Preset(_SOFT, _NO_FIGURE, avoid=True),
    "bone": Preset(_SOFT, "A needle stops at bone, which is never simulated as tissue.", avoid=True),
    "prostate by indentation": Preset(Prior("truncated-normal", 15.3, 5.9), "Normal prostate (Ahn 2011)."),
    "lesion by indentation": Preset(Prior("truncated-normal", 28.8, 11.2), "Prostate cancer (Ahn 2011)."),
    "paper's prostate": Preset(
        Prior("truncated-normal", 43, 80), "The deflection paper's clinical example, from the review by Kelly et al."
    ),
    "paper's muscle": Preset(
        Prior("truncated-normal", 10.3, 80), "The deflection paper's clinical example, from Mo et al.'s gastrocnemius."
    ),
    "phantom": Preset(
        _log_normal(29, 26), "The deflection paper's PVC phantoms, 4.5 to 100 kPa, taken as the 95% range."
    ),
}

ALWAYS_REPORTED = ("urethra", "rectum", "bladder", "bone")
"""Presets whose risk is listed even when no segment has them, as not assessed."""

# The first match wins, so "rectus femoris" is muscle, "prostatic urethra" is urethra and "rectal spacer" is no rectum.
_WORDS = {
    "soft tissue": "spacer",
    "vessel or nerve": "arter(y|ies)|veins?|vena|venous|vessels?|aorta|nerves?|neurovascular|nvb|plexus|spinal cord",
    "fat": "fat|fatty|adipose|subcutaneous|ischio(rectal|anal)|mesorectum",
    "muscle": (
        "muscles?|muscular|musculature|levator|pelvic (floor|diaphragm)|sphincter|glute(us|al)|iliopsoas|psoas"
        "|autochthon|obturator (in|ex)ternus|puborectalis|(pubo|ilio)coccygeus|piriformis|rectus"
    ),
    "bone": (
        "bones?|bony|^pelvis$|pubi[sc]|symphysis|hips?|femurs?|femoral heads?|acetabul(um|a)|sacrum|coccyx"
        "|ischi(um|al)|ilium|iliac (crest|wing)|vertebrae?|spine|ribs?|sternum|scapula|clavic(le|ula)|humerus|skull"
    ),
    "urethra": "urethra|urethral|foley",
    "lesion": r"lesions?|tumou?rs?|cancer|carcinoma|nodules?|pi ?rads|gtv",
    "other organ": "gall ?bladder|colon|sigmoid|bowel|intestine|duodenum|stomach|lung|heart|pancreas|spleen|ureter",
    "rectum": "rectum|rectal|anorectum|anus|anal",
    "bladder": "bladder",
    "prostate": "prostate|whole gland|^gland$|peripheral|transition(al)?|central (zone|gland)|stroma|[ptc]z|afm?s",
    "liver": "liver",
    "skin": "skin|dermis",
    "phantom": "phantom|gel|pvc",
}


# What follows one of these says where a segment lies or what it leaves out, not what it is.
_RELATION = re.compile(r"\b(near|abut\w*|adjacent|beside|behind|around|at|by|to|without|w ?o|minus|exclu?\w*|except)\b")


@lru_cache(maxsize=1024)
def match_preset(segment_name: str) -> str:
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", segment_name).lower()))
    subject = _RELATION.split(words)[0].strip() or words
    matches = [preset for preset, pattern in _WORDS.items() if re.search(rf"\b({pattern})\b", subject)]
    # A "peri-urethral lesion" is no urethra, but a "bone lesion" stops a needle.
    return "lesion" if "lesion" in matches and "bone" not in matches else next(iter(matches), "soft tissue")


def name_in_file(name: str, number: int, earlier_names: Collection[str]) -> str:
    """Two files' "Segment_1" are different things, where two files' "Urethra" are one."""
    return f"{name} of file {number}" if name in earlier_names and match_preset(name) == "soft tissue" else name
