"""Guidance as files: the printed pages, and models that Slicer opens."""

from collections.abc import Sequence
from pathlib import Path

from needlekit.files import replacing_files
from needlekit.markups import write_markups
from needlekit.planning.display import band_surface
from needlekit.planning.surfaces import dots, write_model
from needlekit.procedure.case import Case
from needlekit.procedure.guidance import Guidance
from needlekit.procedure.record import Insertion, write_report
from needlekit.procedure.worksheet import write_worksheet


def export_guidance(folder: Path, case: Case, guidance: Guidance, insertions: Sequence[Insertion]) -> None:
    with replacing_files(folder, ["procedure.html", "procedure.csv", "target-*-band-*.vtp"]) as scratch:
        _write_files(scratch, case, guidance, insertions)


def _write_files(folder: Path, case: Case, guidance: Guidance, insertions: Sequence[Insertion]) -> None:
    write_worksheet(folder / "worksheet.html", case, guidance.rankings)
    if insertions:
        write_report(folder / "procedure.html", case.gun, insertions)
    targets = [ranking.target for ranking in guidance.rankings]
    write_markups(folder / "targets.mrk.json", "Fiducial", [t.centre_ras for t in targets], [t.name for t in targets])
    write_model(folder / "holes.vtp", dots(case.placed.exits_ras, 1.0))
    for number, ranking in enumerate(guidance.rankings, start=1):
        for band in ranking.bands:
            write_model(folder / f"target-{number}-band-{band.share * 100:.0f}.vtp", band_surface(band))
