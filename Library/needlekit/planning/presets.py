"""The preset priors of tissues' stiffness, and which preset goes with each role."""

from dataclasses import dataclass

from needlekit.anatomy.roles import ZONES, Role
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

_ROLES = {
    "soft tissue": (Role.SOFT_TISSUE, Role.UNKNOWN),
    "skin": (Role.SKIN,),
    "fat": (Role.FAT,),
    "muscle": (Role.MUSCLE, Role.PELVIC_FLOOR),
    "prostate": (Role.PROSTATE, *ZONES),
    "lesion": (Role.LESION,),
    "liver": (Role.LIVER,),
    "urethra": (Role.URETHRA,),
    "rectum": (Role.RECTUM,),
    "bladder": (Role.BLADDER,),
    "vessel or nerve": (Role.VESSEL, Role.NERVE, Role.NEUROVASCULAR_BUNDLE),
    "other organ": (Role.OTHER_ORGAN, Role.SEMINAL_VESICLE, Role.BOWEL, Role.LUNG, Role.HEART),
    "bone": (Role.BONE,),
    "phantom": (Role.PHANTOM,),
}
PRESET_OF_ROLE = {role: preset for preset, roles in _ROLES.items() for role in roles}
ROLES_OF_PRESET = _ROLES | {
    "prostate by indentation": _ROLES["prostate"],
    "lesion by indentation": _ROLES["lesion"],
    "paper's prostate": _ROLES["prostate"],
    "paper's muscle": _ROLES["muscle"],
}
"""The roles that a segment with each preset can have. Choosing the preset gives it the first."""
