"""Exports past cases as training data for the biopsy score, Bending and the needle finder.

Each man appears only as a code. No typed text and no date is written.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError
from needlekit.files import replacing_files
from needlekit.localization.cases import checked_labels, save_case
from needlekit.procedure.owner import Procedure
from needlekit.site import cohort
from needlekit.site.folder import Site
from needlekit.site.history import read_history
from needlekit.site.men import man_codes
from needlekit.site.past_cases import Content, LeftOut, PastCase, nothing_usable, select_cases
from needlekit.site.tracks import bending_tracks, finder_labels
from needlekit.tables import write_csv
from needlekit.tracks import write_tracks

EXPORT_MARK = ".needlekit-export"
TRAINING_CASE_FILES = [f"case-*/{name}" for name in ("case.json", "scan.nrrd", "mask.nrrd")]


@dataclass(frozen=True)
class Export:
    men: int
    cases: int
    count: int
    unit: str
    left_out: list[LeftOut]
    unnamed: int
    """How many of the cases name no patient."""

    @property
    def lines(self) -> list[str]:
        unnamed = (
            f"Cases that name no patient count as different men: {self.unnamed}. If a man repeats among them, "
            "enter his ID in their Patient step, or the validation will be too good."
        )
        summary = f"{self.unit.capitalize()}: {self.count}. Men: {self.men}. Left out: {len(self.left_out)}."
        return [summary, *[unnamed] * bool(self.unnamed), *(each.sentence for each in self.left_out)]


def _gather(
    sources: Sequence[Path], site: Site, extract: Callable[[Procedure], Content], progress: Progress
) -> tuple[list[tuple[str, PastCase[Content], Content]], list[LeftOut]]:
    """Each usable case, with its man's code and what was extracted from it. Then the cases that were left out."""
    selection = select_cases(sources, extract, read_history(site), progress)
    if not (cases := [case for case, _ in selection.cases]):
        raise nothing_usable(selection.left_out)
    codes = man_codes([each.patient for each in cases], [each.identity.key for each in cases])
    coded = [(code, case, content) for code, (case, content) in zip(codes, selection.cases, strict=True)]
    # Sorted by code, since a row's place in time could tell a colleague whose it is.
    coded.sort(key=lambda each: each[0])
    return coded, selection.left_out


def _export(coded: Sequence[tuple[str, PastCase[Any], Any]], count: int, unit: str, left_out: list[LeftOut]) -> Export:
    unnamed = sum(not case.patient.is_known for _, case, _ in coded)
    return Export(len({code for code, *_ in coded}), len(coded), count, unit, left_out, unnamed)


def export_cohort(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    if out.suffix.lower() != ".csv":
        raise InputError(f"The cohort is written as CSV, so {out.name} must end in .csv.")
    coded, left_out = _gather(sources, site, cohort.cohort_row, progress)
    write_csv(out, cohort.COLUMNS, ([code, *row] for code, _, row in coded))
    return _export(coded, len(coded), "biopsies", left_out)


def export_tracks(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    _check_out_folder(out)
    coded, left_out = _gather(sources, site, bending_tracks, progress)
    # A model holds for one instrument, so the commonest is taken.
    usual = Counter(own.setup for *_, own in coded).most_common(1)[0][0]
    other = "its guide or needle is not the site's commonest"
    left_out += [LeftOut(str(case.path), other) for _, case, own in coded if own.setup != usual]
    coded = [(code, case, own) for code, case, own in coded if own.setup == usual]
    tracks = [replace(track, case=code) for code, _, own in coded for track in own.tracks]
    plans = [replace(plan, case=code) for code, _, own in coded for plan in own.plans]
    with replacing_files(out, ["plans.csv"]) as scratch:
        (scratch / EXPORT_MARK).touch()
        write_tracks(scratch / "tracks.csv", tracks)
        if plans:
            write_tracks(scratch / "plans.csv", plans)
    return _export(coded, len(tracks), "tracks", left_out)


def export_scans(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    _check_out_folder(out)
    coded, left_out = _gather(sources, site, finder_labels, lambda share, text: progress(share / 4, text))
    saved = []
    with replacing_files(out, TRAINING_CASE_FILES) as scratch:
        (scratch / EXPORT_MARK).touch()
        for number, (code, case, labels) in enumerate(coded):
            progress((1 + 3 * number / len(coded)) / 4, f"Writing case {number + 1} of {len(coded)}")
            procedure = Procedure.open(case.path)
            for scan_id, label in labels.items():
                volume = procedure.volume(scan_id)
                try:
                    checked_labels(volume, [label])
                except InputError as error:
                    left_out.append(LeftOut(f"{case.path}, {procedure.state.scan(scan_id).name}", str(error)))
                    continue
                save_case(scratch, volume, [label], code)
                saved.append(number)
        if not saved:
            raise nothing_usable(left_out)
    for folder in (each for each in out.glob("case-*") if not any(each.iterdir())):
        folder.rmdir()
    return _export([coded[number] for number in set(saved)], len(saved), "scans", left_out)


def _check_out_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier export, since an export replaces the folder's contents."""
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / EXPORT_MARK).exists()):
        raise InputError(f"{folder} holds other files. Choose an empty folder, or that of an earlier export.")


EXPORTS: dict[str, Callable[..., Any]] = {"cohort": export_cohort, "tracks": export_tracks, "scans": export_scans}
