"""What is known of a man before his biopsy, and how clinics write it."""

import math
import re
from collections.abc import Callable

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError, check_range
from needlekit.table_text import key

INPUTS = ("age", "psa", "volume", "pirads", "t_stage", "dre", "zone")
"""The columns of an array of inputs, in which NaN is unknown. `dre` is 1 if abnormal, and `zone` 1 if peripheral."""
FEATURES = (*INPUTS, "psad")
LOGGED = ("psa", "volume", "psad")
PIRADS = INPUTS.index("pirads")
LOWEST_TARGETED_PIRADS = 3
LABELS = {
    "age": "Age",
    "psa": "PSA",
    "volume": "Prostate volume",
    "pirads": "PI-RADS",
    "t_stage": "T stage",
    "dre": "Rectal exam",
    "zone": "Zone",
    "psad": "PSA density",
}
UNITS = {"age": "years", "psa": "ng/mL", "volume": "cc", "psad": "ng/mL/cc"}
POSSIBLE = {"age": (18.0, 110.0), "psa": (0.001, 10_000.0), "volume": (3.0, 1000.0)}
LEVELS = {
    "pirads": {score: str(score) for score in range(6)},
    "t_stage": {stage: f"T{stage}" for stage in range(1, 5)},
    "dre": {0: "normal", 1: "abnormal"},
    "zone": {0: "not peripheral", 1: "peripheral"},
}
NO_CANCER = r"benign|neg(ative)?|no(cancer|malignancy|tumou?r|pca)|normal|asap|(hg)?pin|bph|prostatitis"


def _whole(text: str) -> str:
    """Turn `4.0` and `4,0` into `4`. Any other decimal, sign, range or limit gets an `x`, so that it is refused."""
    return re.sub(r"(?<=\d)\W+(?=\d)|^[-−.,]|[<>≤≥+?]", "x", re.sub(r"(?<=\d)[.,]0+$", "", text))


def pirads_scores(text: str) -> list[int]:
    """A score for each lesion, from text such as `4` or `5, 3`. An undecided score, as `3-4` or `3/4`, is refused."""
    scores = []
    for each in re.split(r"[,;&\n]|\band\b", re.sub(r"v2(\.1)?|(?<=\d)[.,]0+\b", "", text).strip(" ,;")):
        if not (match := re.fullmatch(r"(?:pirads|pr|p)?(?:score|category)?([1-5])", key(_whole(each.strip())))):
            raise ValueError("is not a PI-RADS score from 1 to 5, or a list of them such as 5;3")
        scores.append(int(match[1]))
    return scores


def parse_pirads(text: str) -> float:
    """A man's score is that of his highest lesion."""
    return float(max(pirads_scores(text)))


def count_scored_lesions(text: str) -> int:
    """How many of the scores call for targeted cores. Bad text counts as 0 here, since `parse_pirads` refuses it."""
    try:
        return sum(score >= LOWEST_TARGETED_PIRADS for score in pirads_scores(text))
    except ValueError:
        return 0


def parse_t_stage(text: str) -> float:
    if match := re.fullmatch(r"(?:c?t)?([1-4])[abc]?", key(_whole(text))):
        return float(match[1])
    if key(text) in ("tx", "ctx"):
        return math.nan
    raise ValueError("is not a clinical T stage from T1 to T4")


def parse_dre(text: str) -> float:
    word = key(_whole(text))
    if re.fullmatch(r"1|abnormal|pos(itive)?|suspicious|nodul(e|ar)|palpable|yes|true", word):
        return 1.0
    if re.fullmatch(r"0|normal|neg(ative)?|benign|(not|non|un)suspicious|no|false", word):
        return 0.0
    if word in ("notdone", "nd"):
        return math.nan
    raise ValueError("is not a rectal exam's finding: write normal or abnormal")


def parse_zone(text: str) -> float:
    word = key(text)
    if re.fullmatch(r"(tz|cz|afms|afs|as)[ap]?|(transition(al)?|central|anterior)(zone)?|other|notperipheral", word):
        return 0.0
    if re.fullmatch(r"(tz)?pz(a|pl|pm|tz)?|peripheral(zone)?", word):
        return 1.0
    raise ValueError("is not a zone: write PZ, TZ, CZ or other")


PARSERS: dict[str, Callable[[str], float]] = {
    "pirads": parse_pirads,
    "t_stage": parse_t_stage,
    "dre": parse_dre,
    "zone": parse_zone,
}


def grade_group(primary: float, secondary: float) -> int:
    total = int(primary + secondary)
    return 1 if total <= 6 else {7: 2 if primary <= 3 else 3, 8: 4}.get(total, 5)


def parse_grade(text: str, gleason_column: bool = False) -> float:
    """A grade group, 0 being no cancer, from `2`, `ISUP 2`, `3+4`, `Gleason 7 (3+4)`, `7a` or `benign`."""
    if len(pairs := re.findall(r"(?<!\d)([2-5])\s*\+\s*([2-5])(?!\d)", text)) == 1:
        return grade_group(*map(int, pairs[0]))
    word = key(_whole(text))
    if word == "0" or re.fullmatch(NO_CANCER, word):
        return 0
    if group := re.fullmatch(r"(isup|isupgg|isupgrade|gg|gradegroup|grade)?([0-5])", word):
        if gleason_column and not group[1]:
            raise ValueError(f"could be a Gleason pattern or a grade group: write GG{word}, or a score such as 3+4")
        return int(group[2])
    if total := re.fullmatch(r"(?:gleason|gs)?(6|7|7a|7b|8|9|10)", word):
        if total[1] == "7":
            raise ValueError("could be 3+4 or 4+3: write which")
        return {"6": 1, "7a": 2, "7b": 3, "8": 4}.get(total[1], 5)
    raise ValueError("is not a grade group from 0 to 5, a Gleason score such as 3+4, or benign")


def one_man(**known: float | str | None) -> Array:
    """Inputs of one row, checked. Words and numbers are read as in a table."""
    row = np.full((1, len(INPUTS)), np.nan)
    for name, value in known.items():
        if value is None:
            continue
        if name in PARSERS:
            try:
                value = PARSERS[name](str(value))
            except ValueError as error:
                raise InputError(f'{LABELS[name]}: "{value}" {error}.') from error
        else:
            check_range(LABELS[name], float(value), *POSSIBLE[name], UNITS[name])
        row[0, INPUTS.index(name)] = value
    return row


def natural_values(inputs: Array, names: tuple[str, ...]) -> Array:
    """The named features in their own units, along the last axis."""
    density = inputs[..., [INPUTS.index("psa")]] / inputs[..., [INPUTS.index("volume")]]
    return np.concatenate([inputs, density], axis=-1)[..., [FEATURES.index(name) for name in names]]


def on_model_scale(values: Array, names: tuple[str, ...]) -> Array:
    logged = np.isin(names, LOGGED)
    return np.where(logged, np.log(np.where(logged, values, 1.0)), values)


def features_of(inputs: Array, names: tuple[str, ...]) -> Array:
    return on_model_scale(natural_values(inputs, names), names)


def value_text(name: str, value: float) -> str:
    if math.isnan(value):
        return "not given"
    return LEVELS[name][int(value)] if name in LEVELS else f"{float(f'{value:.3g}'):g} {UNITS[name]}"
