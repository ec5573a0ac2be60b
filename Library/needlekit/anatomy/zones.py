"""Whether the prostate's segments, going by their names, make a whole gland."""

import re

from needlekit.errors import InputError

OUTER_ZONE = re.compile(r"peripheral|(?<![a-z])pz(?![a-z])")
INNER_ZONE = re.compile(r"transition|central.?gland|(?<![a-z])tz(?![a-z])")
OTHER_PART = re.compile(r"central.?zone|stroma|(?<![a-z])(cz|afm?s)(?![a-z])")


def check_whole_gland(names: list[str], lacking: str) -> None:
    """`lacking` is what a part of the gland cannot give, such as "volume"."""
    found = [[bool(zone.search(name.lower())) for name in names] for zone in (OUTER_ZONE, INNER_ZONE, OTHER_PART)]
    if all(map(any, zip(*found, strict=True))) and not (any(found[0]) and any(found[1])):
        raise InputError(f"Only part of the prostate is segmented ({', '.join(names)}), so its {lacking} is not known.")
