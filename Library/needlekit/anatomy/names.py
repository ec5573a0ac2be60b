"""The role that a segment's name, its terminology code or its file's name suggests."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from needlekit.anatomy.roles import REGION_OF_ROLE, BodyRegion, Role
from needlekit.anatomy.vocabulary import ORGANS, SNOMED_CODES, WORDS

_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_LEFT_OUT = "(excluded|removed|subtracted|free|sparing|spared|included)"
# As in "Prostate (lesion excluded)". A case of the PROSTATEx collection is named after it, whatever was outlined.
_ASIDE = re.compile(rf"[(\[,;][^(\[,;]*{_LEFT_OUT}\b|prostatex(?![a-z])", re.IGNORECASE)
# As in "non-tumour prostate" and "lesion-free PZ".
_DENIED = re.compile(rf"\b(non|not|no|peri) \w+( zone)?|\b(\w+ and )?\w+ {_LEFT_OUT}\b")
# What follows one of these says where a segment lies, or what it takes in or leaves out, and not what it is.
_RELATION = re.compile(
    r"\b(near|abut\w*|adjacent|beside|behind|around|at|by|to|with|without|w ?o|minus|sans|(ex|in)cl\w*|exc(ept)?)\b"
    r"|(?<=prostate) (and|plus|w)\b"
)
_AND = re.compile(r"&|(?<!\bw)/", re.IGNORECASE)
# A name with two of these means both organs. Other words can just describe, as "rectal" does in "rectal artery".
_HOLLOW_ORGANS = {Role.URETHRA, Role.SEMINAL_VESICLE, Role.RECTUM, Role.BOWEL, Role.BLADDER}
_ORGANS_TO_AVOID = {
    *_HOLLOW_ORGANS,
    *(Role.BONE, Role.VESSEL, Role.NERVE, Role.NEUROVASCULAR_BUNDLE, Role.LUNG, Role.HEART, Role.OTHER_ORGAN),
}
_PLACEHOLDER = re.compile(r"(segment|label)[ _]?\d*(_\d+)?( of file \d+)?", re.IGNORECASE)
_FILE_SUFFIXES = re.compile(r"(\.(seg|nii|gz|nrrd|nhdr|mha|mhd|hdr|img))+$", re.IGNORECASE)


def _subject(name: str) -> str:
    """The words that say what the segment is."""
    spaced = _CAMEL_CASE.sub(" ", _ASIDE.sub(" ", name)).replace("+", " and ")
    words = _DENIED.sub("", " ".join(re.findall(r"[^\W\d_]+", spaced.lower())))
    return " ".join(_RELATION.split(words)[0].split())


def _says(subject: str, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})(e?s)?\b", subject))


@lru_cache(maxsize=1024)
def _roles_named(subject: str) -> tuple[Role, ...]:
    return tuple(role for role, pattern in WORDS if _says(subject, pattern))


@lru_cache(maxsize=1024)
def suggested_role(name: str) -> Role:
    """The role that a name suggests.

    A name that lists several organs gets the role of none of them, or their risks would be reported as that one's.
    """
    parts = re.split(r"\b(?:and|plus)\b", _subject(_AND.sub(" and ", name)))
    roles = {_role_of_one(part.strip()) for part in parts} - {Role.UNKNOWN}
    if len(roles) > 1 and roles & _ORGANS_TO_AVOID:
        return Role.OTHER_ORGAN if roles <= _ORGANS_TO_AVOID else Role.UNKNOWN
    return _role_of_one(_subject(name))


def _role_of_one(subject: str) -> Role:
    roles = _roles_named(subject) or (Role.UNKNOWN,)
    if _HOLLOW_ORGANS & {*roles}:  # The "bladder muscle" is the bladder's wall.
        roles = tuple(role for role in roles if role is not Role.MUSCLE)
    # A "rectal wall lesion" is no rectum, but a "bone lesion" stops a needle, and a "BPH nodule" is no target.
    if Role.LESION in roles and not {Role.BONE, Role.SOFT_TISSUE} & {*roles}:
        return Role.LESION
    if roles[0] is Role.PERIPHERAL_ZONE and Role.TRANSITION_ZONE in roles:
        return Role.PROSTATE
    return Role.OTHER_ORGAN if roles[0] in _HOLLOW_ORGANS and len(_HOLLOW_ORGANS & {*roles}) > 1 else roles[0]


def hinted_role(name: str, hints: Mapping[str, Role]) -> Role:
    """The name comes first, since it is what the user sees. `hints` are from codes and files, by segment name."""
    role = suggested_role(name)
    return hints.get(name, role) if role is Role.UNKNOWN else role


@lru_cache(maxsize=1024)
def suggested_region(name: str) -> BodyRegion | None:
    """The body region of the organ that the name mentions, as in "kidney" or "liver tumour"."""
    subject = _subject(name)
    regions = [REGION_OF_ROLE[role] for role in _roles_named(subject) if role in REGION_OF_ROLE]
    regions += [region for region, pattern in ORGANS.items() if _says(subject, pattern)]
    return next(iter(regions), None)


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
    """Tell apart equal names from two files, unless they have a role.

    Two "Segment_1" differ, but two "Urethra" are one.
    """
    return f"{name} of file {number}" if name in earlier_names and suggested_role(name) is Role.UNKNOWN else name
