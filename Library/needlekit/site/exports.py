"""Past cases as what the other models train on. A man goes by a code, and nothing typed or dated is written."""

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
FINDER_FILES = [f"case-*/{name}" for name in ("case.json", "scan.nrrd", "mask.nrrd")]


@dataclass(frozen=True)
class Export:
    men: int
    cases: int
    count: int
    unit: str
    left_out: list[LeftOut]
    unnamed: int
    """Cases that name no patient."""

    @property
    def lines(self) -> list[str]:
        unnamed = (
            f"Cases that name no patient count as different men: {self.unnamed}. If a man repeats among them, "
            "enter his ID in their Patient step, or the validation will be too good."
        )
        summary = f"{self.unit.capitalize()}: {self.count}. Men: {self.men}. Left out: {len(self.left_out)}."
        return [summary, *[unnamed] * bool(self.unnamed), *(each.sentence for each in self.left_out)]


def _gather(
    sources: Sequence[Path], site: Site, extract: Callable[[Procedure], Content], unit: str, progress: Progress
) -> tuple[list[tuple[str, PastCase[Content], Content]], Export]:
    """Each case with its man's code."""
    selection = select_cases(sources, extract, read_history(site), progress)
    if not (cases := [case for case, _ in selection.cases]):
        raise nothing_usable(selection.left_out)
    codes = man_codes([each.patient for each in cases], [each.identity.key for each in cases])
    unnamed = sum(not each.patient.is_known for each in cases)
    coded = [(code, case, content) for code, (case, content) in zip(codes, selection.cases, strict=True)]
    # In order of their codes, since a row's place in time may tell a colleague whose it is.
    coded.sort(key=lambda each: each[0])
    return coded, Export(len(set(codes)), len(cases), len(cases), unit, selection.left_out, unnamed)


def export_cohort(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    if out.suffix.lower() != ".csv":
        raise InputError(f"The cohort is written as CSV, so {out.name} must end in .csv.")
    coded, export = _gather(sources, site, cohort.cohort_row, "biopsies", progress)
    write_csv(out, cohort.COLUMNS, ([code, *row] for code, _, row in coded))
    return export


def export_tracks(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    _check_is_own(out)
    coded, export = _gather(sources, site, bending_tracks, "tracks", progress)
    tracks = [replace(track, case=code) for code, _, own in coded for track in own.tracks]
    plans = [replace(plan, case=code) for code, _, own in coded for plan in own.plans]
    with replacing_files(out, ["plans.csv"]) as scratch:
        (scratch / EXPORT_MARK).touch()
        write_tracks(scratch / "tracks.csv", tracks)
        if plans:
            write_tracks(scratch / "plans.csv", plans)
    return replace(export, count=len(tracks))


def export_scans(sources: Sequence[Path], site: Site, out: Path, progress: Progress = no_progress) -> Export:
    _check_is_own(out)
    coded, export = _gather(sources, site, finder_labels, "scans", lambda share, text: progress(share / 4, text))
    left_out, saved = list(export.left_out), []
    with replacing_files(out, FINDER_FILES) as scratch:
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
                saved.append((code, number))
        if not saved:
            raise nothing_usable(left_out)
    for folder in (each for each in out.glob("case-*") if not any(each.iterdir())):
        folder.rmdir()
    men, cases = (len(set(each)) for each in zip(*saved, strict=True))
    return replace(export, men=men, cases=cases, count=len(saved), left_out=left_out)


def _check_is_own(folder: Path) -> None:
    """An export replaces an earlier one whole, so that a case which was taken out does not stay in it."""
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / EXPORT_MARK).exists()):
        raise InputError(f"{folder} holds other files. Choose an empty folder, or that of an earlier export.")


EXPORTS: dict[str, Callable[..., Any]] = {"cohort": export_cohort, "tracks": export_tracks, "scans": export_scans}
