"""What a segment is. A name or a code only suggests a role: `Tissues.role` has the last word."""

from collections.abc import Callable
from enum import StrEnum


class Role(StrEnum):
    PROSTATE = "prostate"
    """The whole gland, or a part whose zone is not stated."""
    PERIPHERAL_ZONE = "peripheral-zone"
    TRANSITION_ZONE = "transition-zone"
    """Also the central gland, which is all that is not peripheral zone."""
    CENTRAL_ZONE = "central-zone"
    ANTERIOR_STROMA = "anterior-stroma"
    LESION = "lesion"
    URETHRA = "urethra"
    SEMINAL_VESICLE = "seminal-vesicle"
    NEUROVASCULAR_BUNDLE = "neurovascular-bundle"
    RECTUM = "rectum"
    BLADDER = "bladder"
    BONE = "bone"
    PELVIC_FLOOR = "pelvic-floor"
    MUSCLE = "muscle"
    FAT = "fat"
    SKIN = "skin"
    VESSEL = "vessel"
    NERVE = "nerve"
    BOWEL = "bowel"
    LUNG = "lung"
    HEART = "heart"
    LIVER = "liver"
    OTHER_ORGAN = "other-organ"
    SOFT_TISSUE = "soft-tissue"
    PHANTOM = "phantom"
    UNKNOWN = "unknown"
    """Nothing says what it is, so it may be an organ."""

    @property
    def words(self) -> str:
        return self.replace("-", " ")

    @property
    def is_prostate(self) -> bool:
        return self is Role.PROSTATE or self in ZONES

    @property
    def stays_with_pelvis(self) -> bool:
        """Whether a segment with this role stays where it is when the gland moves."""
        return self in (Role.BONE, Role.PELVIC_FLOOR, Role.MUSCLE, Role.FAT, Role.SKIN)


ZONES = (Role.PERIPHERAL_ZONE, Role.TRANSITION_ZONE, Role.CENTRAL_ZONE, Role.ANTERIOR_STROMA)

RoleOf = Callable[[str], Role]
"""From a segment's name to its role: `Tissues.role`, or `Anatomy.suggested_role` where the user has made no choices."""


class BodyRegion(StrEnum):
    PELVIS = "pelvis"
    ABDOMEN = "abdomen"
    CHEST = "chest"
    HEAD_AND_NECK = "head and neck"


ORGANS_AT_RISK = {
    BodyRegion.PELVIS: (Role.URETHRA, Role.RECTUM, Role.BLADDER, Role.BONE),
    BodyRegion.ABDOMEN: (Role.LUNG, Role.BOWEL, Role.VESSEL, Role.BONE),
    BodyRegion.CHEST: (Role.LUNG, Role.HEART, Role.VESSEL, Role.BONE),
    BodyRegion.HEAD_AND_NECK: (Role.VESSEL, Role.NERVE, Role.BONE),
}
"""What a plan in each region must report, if only as not assessed."""

REGION_OF_ROLE = {
    **dict.fromkeys((Role.PROSTATE, *ZONES, Role.SEMINAL_VESICLE, Role.NEUROVASCULAR_BUNDLE), BodyRegion.PELVIS),
    **dict.fromkeys((Role.URETHRA, Role.RECTUM, Role.BLADDER, Role.PELVIC_FLOOR), BodyRegion.PELVIS),
    Role.LIVER: BodyRegion.ABDOMEN,
    Role.LUNG: BodyRegion.CHEST,
    Role.HEART: BodyRegion.CHEST,
}
"""The roles that lie in one region only."""
