"""What a scan is for, as far as its name and tags tell."""

import re
from dataclasses import dataclass
from enum import StrEnum

from needlekit.dicom import Series
from needlekit.volume import MR_MODALITIES


class ScanRole(StrEnum):
    FRAME = "frame"
    PLANNING = "planning"
    NEEDLE = "needle"
    EARLIER = "earlier"
    """From another visit, such as the one on which the lesion was marked."""
    OTHER = "other"


LOCALIZER = re.compile(r"locali[sz]er|scout|survey|\bloc\b|(3|three|tri) ?pl(ane?)?\b")
# "sub-01" names a subject, not a subtraction, and "t1_mpr" is an acquisition.
DERIVED = re.compile(
    r"\b(adc|mip|sub(?! ?\d)|tracew|cropped|resampled|reformat\w*|masked|label|registered"
    r"|(?<!in )(?<!of )(?<!opp )(?<!opposed )phase)\b"
)
# Diffusion, contrast and calibration series. They are usually marked as original, but show no plan or needle.
FUNCTIONAL = re.compile(
    r"\b(ep2d|diff\w*|[a-z]?dwi?|dti|resolve|[de]adc|calc bval|b ?\d{3,4}"
    r"|dce|dyn\w*|twist|perf\w*|disco|grasp|(t1|t2|b0|b1) ?map\w*|asset|(cal|ref) ?scan)\b"
)
NO_NEEDLE = re.compile(r"\b(pre|no|before|without) ?needle")
NAMED_ROLES = {
    ScanRole.FRAME: re.compile(r"z ?frame|cover ?template"),
    ScanRole.NEEDLE: re.compile(r"needle|guidance"),
    ScanRole.EARLIER: re.compile(r"\b(pre ?op\w*|earlier|prior|diagnostic)\b"),
    ScanRole.PLANNING: re.compile(r"cover ?prostate|\bplan(ning)?\b"),
}
FRAME_WORDS = re.compile(r"template|fiducial|\bframe\b")


@dataclass(frozen=True)
class RoleHint:
    role: ScanRole | None = None
    """None if only the scan's place in the procedure can tell."""
    reason: str = ""
    """Why the scan is not used, if its role is `OTHER`."""


def hinted_scan_role(series: Series) -> RoleHint:
    words = re.sub(r"[_\-.]", " ", series.description).lower()
    if reason := _reason_to_skip(series, words):
        return RoleHint(ScanRole.OTHER, reason)
    words = NO_NEEDLE.sub("", words)
    role = next((role for role, pattern in NAMED_ROLES.items() if pattern.search(words)), None)
    if role not in (ScanRole.NEEDLE, ScanRole.FRAME) and FUNCTIONAL.search(words):
        return RoleHint(ScanRole.OTHER, "it is a diffusion, contrast or calibration series")
    return RoleHint(role or (ScanRole.FRAME if FRAME_WORDS.search(words) else None))


def _reason_to_skip(series: Series, words: str) -> str:
    if series.modality not in MR_MODALITIES:
        return f"it is {series.modality}, not an MR scan"
    if not series.is_magnitude:
        return "it is not a magnitude image"
    if series.echo > 1 and not series.is_dixon_water:
        return f"it is echo {series.echo}, and only the first is searched"
    if "LOCALIZER" in series.image_type or LOCALIZER.search(words):
        return "it is a localizer"
    # A Dixon water image is marked as derived, but is the scan that the sequence is run for.
    if ("DERIVED" in series.image_type and not series.is_dixon_water) or DERIVED.search(words):
        return "it is derived from another scan"
    return ""
