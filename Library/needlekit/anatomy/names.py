"""The role that a segment's name, its terminology code or its file's name suggests."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from needlekit.anatomy.roles import BodyRegion, Role
from needlekit.anatomy.vocabulary import ORGANS, SNOMED_CODES, WORDS

_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
# As in "non-tumour prostate" and "Prostate (lesion excluded)".
_DENIED = re.compile(r"\b(non|not|no|peri) \w+( zone)?|\w+ (excluded|removed|subtracted|free|sparing|spared|included)\b")
# What follows one of these says where a segment lies, or what it takes in or leaves out, and not what it is.
_RELATION = re.compile(
    r"\b(near|abut\w*|adjacent|beside|behind|around|at|by|to|with|without|w|wo|minus|sans|(ex|in)cl\w*|except)\b"
    r"|(?<=prostate) (and|plus)\b"
)
_PLACEHOLDER = re.compile(r"(segment|label)[ _]?\d*(_\d+)?( of file \d+)?", re.IGNORECASE)
_FILE_SUFFIXES = re.compile(r"(\.(seg|nii|gz|nrrd|nhdr|mha|mhd|hdr|img))+$", re.IGNORECASE)


def _subject(name: str) -> str:
    """The words that say what the segment is."""
    # A case of the PROSTATEx collection is named after it, whatever was outlined.
    spaced = _CAMEL_CASE.sub(" ", re.sub("(?i)prostatex(?![a-z])", "", name)).replace("+", " and ")
    words = _DENIED.sub("", " ".join(re.findall(r"[^\W\d_]+", spaced.lower())))
    return " ".join(_RELATION.split(words)[0].split())


def _says(subject: str, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})(e?s)?\b", subject))


@lru_cache(maxsize=1024)
def suggested_role(name: str) -> Role:
    subject = _subject(name)
    roles = [role for role, pattern in WORDS if _says(subject, pattern)] or [Role.UNKNOWN]
    # A "lesion by the vein" is no vein, but a "bone lesion" stops a needle, and "muscle mass" is muscle.
    if Role.LESION in roles and not {Role.BONE, Role.SOFT_TISSUE} & {*roles} and not _says(subject, "(muscle|fat) mass"):
        return Role.LESION
    if roles[0] is Role.PERIPHERAL_ZONE and Role.TRANSITION_ZONE in roles:
        return Role.PROSTATE
    return roles[0]


def hinted_role(name: str, hints: Mapping[str, Role]) -> Role:
    """The name comes first, since it is what the user sees. `hints` are from codes and files, by segment name."""
    role = suggested_role(name)
    return hints.get(name, role) if role is Role.UNKNOWN else role


@lru_cache(maxsize=1024)
def suggested_region(name: str) -> BodyRegion | None:
    """Where an organ with no role of its own lies."""
    subject = _subject(name)
    return next((region for region, pattern in ORGANS.items() if _says(subject, pattern)), None)


def coded_role(terminology: str) -> Role:
    """From Slicer's terminology entry: `context~category~type~...`, each code being `scheme^value^meaning`."""
    parts = terminology.split("~")
    if len(parts) < 3 or parts[2].count("^") != 2:
        return Role.UNKNOWN
    scheme, value, meaning = parts[2].split("^")
    return SNOMED_CODES[value] if scheme == "SCT" and value in SNOMED_CODES else suggested_role(meaning)


def is_placeholder(name: str) -> bool:
    """A name that a program gave, such as `Segment_1`."""
    return bool(_PLACEHOLDER.fullmatch(name))


def file_stem(file_name: str) -> str:
    return _FILE_SUFFIXES.sub("", file_name)


def name_in_file(name: str, number: int, earlier_names: Collection[str]) -> str:
    """Two files' "Segment_1" are different things, where two files' "Urethra" are one."""
    return f"{name} of file {number}" if name in earlier_names and suggested_role(name) is Role.UNKNOWN else name
