"""A site's past insertions on disk: a folder for each case, tables that hold several, or a BIDS data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from needlekit.bending.bids import in_template_space
from needlekit.bending.image_files import ImageFiles, write_generated_images
from needlekit.bending.sources import TrackReader, is_bids, stem
from needlekit.bending.trials import TrainingPatient
from needlekit.errors import InputError
from needlekit.tracks import Track, by_case, write_tracks

MAX_FILES = 200_000
NOT_CASES = ("code", "derivatives", "sourcedata", "stimuli", "phenotype")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
TRACK_NAMES = re.compile("track|needle|electrode|insertion", re.IGNORECASE)
PLAN_NAMES = re.compile(r"(?<![a-z])plan(s|ned)?(?![a-z])", re.IGNORECASE)


def _visible(path: Path) -> bool:
    return not path.name.startswith((".", "~$"))


def files_under(folder: Path, limit: int = MAX_FILES) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    files = []
    for count, path in enumerate(folder.rglob("*")):
        if count >= limit:
            raise InputError(f"{folder} holds too many files to be a case: the limit is {MAX_FILES:,} in all.")
        if all(map(_visible, map(Path, path.relative_to(folder).parts))) and path.is_file():
            files.append(path)
    return sorted(files)


def _holds_tracks(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(TABLE_SUFFIXES):
        return bool(TRACK_NAMES.search(name) or PLAN_NAMES.search(name))
    if name.endswith(".mrk.json"):
        # The localizer writes each needle as a line and as a curve.
        return not path.with_name(f"{stem(path)}-curve.mrk.json").exists()
    return name.startswith("needles") and name.endswith(".json")


def _renamed(track: Track, path: Path) -> Track:
    """A markups track takes its file's name without the word "plan". In a subfolder, that folder's name goes first."""
    if not path.name.lower().endswith(".mrk.json"):
        return track
    name = PLAN_NAMES.sub("", track.name).strip(" _-")
    return replace(
        track,
        name=name if track.case in (path.parent.resolve().name, path.parent.name) else f"{path.parent.name}/{name}",
    )


def _read_files(files: Sequence[Path], case: str | None, reader: TrackReader) -> tuple[list[Track], list[Track]]:
    """The measured tracks, and the plans."""
    sources = [path for path in files if _holds_tracks(path)]
    if others := [p.name for p in files if p not in sources and p.suffix.lower() in (".csv", ".xlsx", ".fcsv")]:
        reader.notes.append(f'Not read: {", ".join(others)}. A table of tracks needs "track" in its name.')
    # BIDS gives the same electrodes in several spaces. If there is only a template, reading it says why it is refused.
    native = [path for path in sources if not (is_bids(path) and in_template_space(path))]
    tracks: list[Track] = []
    plans: list[Track] = []
    for path in native or sources:
        (plans if PLAN_NAMES.search(path.name) else tracks).extend(
            _renamed(track, path) for track in reader.read(path, case)
        )
    return tracks, plans


def _once_each(tracks: Sequence[Track]) -> list[Track]:
    named: dict[str, Track] = {}
    for track in tracks:
        first = named.setdefault(track.name, track)
        if not np.array_equal(first.points_mm, track.points_mm):
            raise InputError(f"{track.title} is given twice, with different points. Remove or rename one.")
    return list(named.values())


def _read_folder(path: Path, reader: TrackReader) -> tuple[list[Track], list[Track], dict[str, ImageFiles]]:
    entries = sorted(filter(_visible, path.iterdir()))
    folders = [entry for entry in entries if entry.is_dir() and entry.name not in NOT_CASES]
    if ImageFiles.among(entries).paths:
        if folders:
            reader.notes.append(f"The images directly in {path.name} are not used: put them in their case's folder.")
        else:
            entries, folders = [], [path.resolve()]  # It is the folder of one case.
    files = [entry for entry in entries if entry.is_file()]
    # Markups files name no patient, so they form one case. Otherwise a patient could be both trained and tested on.
    markups = [file for file in files if file.name.lower().endswith(".mrk.json")]
    tracks, plans = _read_files([file for file in files if file not in markups], None, reader)
    own_tracks, own_plans = _read_files(markups, path.resolve().name, reader)
    tracks, plans = tracks + own_tracks, plans + own_plans
    images, allowed = {}, MAX_FILES
    for folder in folders:
        allowed -= len(files := files_under(folder, allowed))
        own_tracks, own_plans = _read_files(files, folder.name, reader)
        tracks, plans = tracks + own_tracks, plans + own_plans
        images[folder.name.casefold()] = ImageFiles.among(files)
    return tracks, plans, images


def _by_patient(tracks: Sequence[Track]) -> dict[str, list[Track]]:
    return {name.casefold(): _once_each(own) for name, own in by_case(tracks).items()}


def read_cases(path: Path, reader: TrackReader | None = None, as_plans: bool = False) -> list[TrainingPatient]:
    """The cases of one file of tracks, or of a folder, with the plans and images that lie in each case's own folder.

    With `as_plans`, the tracks of a case that has plans are those plans, whether or not they have been inserted.
    """
    reader = reader or TrackReader()
    tracks, plans, images = _read_folder(path, reader) if path.is_dir() else (reader.read(path), [], {})
    cases, planned = _by_patient(tracks), _by_patient(plans)
    for key, own in planned.items():
        measured, names = cases.get(key, []), {plan.name for plan in own}
        if as_plans:
            reader.notes += [
                f"{each.title} has no plan, and is not used." for each in measured if each.name not in names
            ]
            cases[key] = own
        else:
            unused = [plan for plan in own if all(plan.name != track.name for track in measured)]
            reader.notes += [
                f"{each.title} is a plan with no track of the same name, and is not used." for each in unused
            ]
            planned[key] = [plan for plan in own if plan not in unused]
    if not cases:
        lack = 'no tracks: no table with "track" in its name, markups file, or BIDS depth electrodes'
        raise InputError(
            " ".join([f"{path.name} holds {lack if path.is_dir() else 'no usable tracks'}.", *reader.notes[:3]])
        )
    return [
        TrainingPatient(
            own[0].case, own, images.get(key, ImageFiles()).load, {plan.name: plan for plan in planned.get(key, ())}
        )
        for key, own in cases.items()
    ]


def write_generated_case(folder: Path, case: TrainingPatient) -> None:
    write_tracks(folder / "tracks.csv", case.tracks)
    write_tracks(folder / "plans.csv", case.plans.values())
    write_generated_images(folder, case.load_images())
