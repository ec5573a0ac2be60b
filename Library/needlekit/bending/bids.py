"""Depth electrodes from a BIDS `electrodes.tsv`."""

import json
import re
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.tables import LENGTH_MM, Column, read_table

COLUMNS = (
    Column("name"),
    *(Column(f"{axis}_mm", units=LENGTH_MM) for axis in "xyz"),
    Column("type", required=False),
    Column("group", required=False),
)
TEMPLATES = re.compile(
    r"(?<![a-z])(mni(?![a-z])|mni(colin|infant|pediatric)|icbm|talairach|fsaverage|fslr|ixi549|nihpd|oasis30|uncinfant)",
    re.IGNORECASE,
)
NOT_DEPTH = re.compile("grid|strip|surface|ecog|subdural|scalp", re.IGNORECASE)
CONTACT = re.compile(r"(.*?)[\s_-]*(\d+)")
USUAL_SPACING_MM = (1.5, 15.0)
MIN_ELECTRODES_TO_JUDGE = 4


def _coordinate_system(path: Path) -> dict[str, str]:
    sidecar = path.with_name(re.sub(r"electrodes\.tsv$", "coordsystem.json", path.name, flags=re.IGNORECASE))
    if sidecar == path or not sidecar.is_file():
        return {}
    try:
        return {key: str(value) for key, value in json.loads(sidecar.read_bytes()).items()}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{sidecar.name} cannot be read as JSON.") from error


def in_template_space(path: Path) -> bool:
    """Judged by the file's name and by its `coordsystem.json`."""
    stated = _coordinate_system(path)
    system = stated.get("iEEGCoordinateSystem", "")
    description = stated.get("iEEGCoordinateSystemDescription", "") if system.lower() == "other" else ""
    # The description of a native AC-PC space often names Talairach's landmarks.
    return bool(TEMPLATES.search(f"{path.name} {system} {re.sub('(?i)talairach', '', description)}"))


def _surface_channels(path: Path) -> set[str]:
    for channels in sorted(path.parent.glob(f"{path.name.split('_')[0]}*_channels.tsv"))[:1]:
        table = read_table(channels, [Column("name"), Column("type")])
        kinds = zip(table.text("name"), table.text("type", blank_ok=True), strict=True)
        return {name for name, kind in kinds if NOT_DEPTH.search(kind)}
    return set()


def _mm_per_unit(path: Path, electrodes: list[Array], has_units: bool) -> float:
    gaps = np.concatenate([np.linalg.norm(np.diff(contacts, axis=0), axis=1) for contacts in electrodes])
    spacing = float(np.median(gaps)) if gaps.size else 0.0
    stated = "mm" if has_units else _coordinate_system(path).get("iEEGCoordinateUnits", "n/a").lower()
    if stated not in (*LENGTH_MM, "n/a"):
        raise InputError(f'{path.name} is in "{stated}", and m, cm or mm is needed.')
    for unit in ("mm", "m") if stated == "n/a" else (stated,):
        if not spacing or USUAL_SPACING_MM[0] <= spacing * LENGTH_MM[unit] <= USUAL_SPACING_MM[1]:
            return LENGTH_MM[unit]
    raise InputError(
        f"The contacts of {path.name} are {spacing:.3g} apart, which is no electrode's spacing in "
        f"{'mm or m' if stated == 'n/a' else stated}. Set iEEGCoordinateUnits in its coordsystem.json."
    )


def points_outward(electrodes: list[Array]) -> bool:
    """Whether the electrodes seem reversed. Real ones converge from the skull, and these nearly all spread out."""
    centre = np.concatenate(electrodes).mean(axis=0)
    gains_mm = np.array([np.linalg.norm(each[-1] - centre) - np.linalg.norm(each[0] - centre) for each in electrodes])
    return bool(len(electrodes) >= MIN_ELECTRODES_TO_JUDGE and np.mean(gains_mm > 0) >= 0.75 and gains_mm.mean() > 10)


def read_electrodes(path: Path, first_contact: str | None, notes: list[str]) -> list[tuple[str, str, Array]]:
    """The case, name and contacts of each depth electrode. Contact 1 is the tip, unless `first_contact` is "entry"."""
    table = read_table(path, COLUMNS)
    positions = np.column_stack([table.numbers(f"{axis}_mm", blank_ok=True) for axis in "xyz"])
    surface = _surface_channels(path)
    contacts: dict[str, dict[int, int]] = {}
    spellings: dict[str, str] = {}
    unplaced, on_surface = [], 0
    kinds = zip(table.text("type", blank_ok=True), table.text("group", blank_ok=True), strict=True)
    for row, (name, kind) in enumerate(zip(table.text("name"), kinds, strict=True)):
        if name in surface or NOT_DEPTH.search(" ".join(kind)):
            on_surface += 1
            continue
        if np.isnan(positions[row]).any():
            unplaced.append(name)
            continue
        if not (match := CONTACT.fullmatch(name)):
            raise table.error(row, "name", "does not end in the contact's number, as LA1 does")
        electrode = match[1] or kind[1]
        own = contacts.setdefault(spellings.setdefault(electrode.casefold(), electrode), {})
        if own.setdefault(int(match[2]), row) != row:
            raise table.error(row, "name", "is the name of an earlier contact too")
    if on_surface:
        notes.append(f"Contacts of {path.name} that are on grids or strips, and are not used: {on_surface}.")
    if unplaced:
        notes.append(f"{path.name} has no position for {', '.join(unplaced)}. Tracks end at their last placed contact.")
    if not contacts:
        return []
    electrodes = [
        positions[[own[number] for number in sorted(own, reverse=first_contact != "entry")]]
        for own in contacts.values()
    ]
    scale = _mm_per_unit(path, electrodes, table.units["x_mm"] is not None)
    electrodes = [scale * each for each in electrodes]
    if first_contact is None and points_outward(electrodes):
        raise InputError(
            f"With contact 1 as the tip, the electrodes of {path.name} point out of the head. "
            "Say which end the first contact is (--first-contact)."
        )
    case = subject[0] if (subject := re.match(r"sub-[^\W_]+", path.name)) else path.stem
    return [(case, name, each) for name, each in zip(contacts, electrodes, strict=True)]
