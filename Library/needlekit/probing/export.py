"""A study as files that Slicer opens, and as a printable report."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from needlekit.arrays import Progress, no_progress
from needlekit.files import replacing_files
from needlekit.markups import write_markups
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.probing import wording
from needlekit.probing.layout import PointLayout
from needlekit.probing.results import Analysis
from needlekit.probing.study import NODULE_COLOUR, Study, StudyRequest, study_request
from needlekit.report import Report
from needlekit.tables import write_csv
from needlekit.volume import write_volume


def export_request(folder: Path, request: StudyRequest, progress: Progress = no_progress) -> Path:
    """Write the study's files, and return the report's path."""
    write_study(folder, study_request(request, progress))
    return folder / "report.html"


def write_study(folder: Path, study: Study) -> None:
    with replacing_files(folder, ["smallest-detectable.nrrd"]) as scratch:
        _write_files(scratch, study)


def _write_files(folder: Path, study: Study) -> None:
    analysis, report = study.analysis, _report(study)
    write_volume(folder / "probability.nrrd", study.probability)
    write_segmentation(folder / "outline.seg.nrrd", study.outline, {1: ("Nodules", NODULE_COLOUR)})
    if study.smallest_detectable_mm is not None:
        write_volume(folder / "smallest-detectable.nrrd", study.smallest_detectable_mm)
    write_markups(folder / "nodules.mrk.json", "Fiducial", study.targets_ras, study.target_labels)
    write_markups(folder / "probed-points.mrk.json", "Fiducial", study.points_ras)
    rows = np.column_stack([analysis.points_mm, analysis.measured_n, analysis.fitted_n])
    write_csv(folder / "fit.csv", ["x_mm", "y_mm", "measured_n", "fitted_n"], rows)
    report.write(folder / "report.html")


def _report(study: Study) -> Report:
    analysis, report = study.analysis, Report("Probing analysis")
    report.answer(wording.answer(analysis))
    if analysis.nodules:
        report.table(wording.NODULE_HEADER, wording.nodule_rows(analysis))
    for remark in study.remarks:
        report.paragraph(remark)
    report.figure(_forces(analysis), "Measured and fitted force.")
    report.figure(_section(analysis), "The probability of being inside a nodule, and what could have been missed.")
    return report


def _forces(analysis: Analysis) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    if analysis.is_row:
        along_mm = analysis.along_mm
        order = np.argsort(along_mm)
        axes = figure.subplots()
        axes.plot(along_mm, analysis.measured_n, "o", label="Measured")
        axes.plot(along_mm[order], analysis.fitted_n[order], label="Fitted")
        axes.set(xlabel="Position along the row (mm)", ylabel="Force (N)")
        axes.legend()
        return figure
    both = figure.subplots(1, 2, sharex=True, sharey=True)
    limits = {"vmin": analysis.measured_n.min(), "vmax": analysis.measured_n.max(), "norm": "log"}
    for axes, title, forces in zip(both, ("Measured", "Fitted"), (analysis.measured_n, analysis.fitted_n), strict=True):
        dots = axes.scatter(*analysis.points_mm.T, c=forces, s=min(400, 18_000 / len(forces)), **limits)
        axes.set(title=title, xlabel="x (mm)", ylabel="y (mm)", aspect="equal")
    bar = figure.colorbar(
        dots, ax=both, label="Force (N)", format="%.3g", ticks=np.geomspace(limits["vmin"], limits["vmax"], 5)
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _section(analysis: Analysis) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    section, limits = figure.subplots(1, 2, sharey=True)
    volume, layout = analysis.probability, PointLayout.of(analysis.points_mm)
    highest = volume.voxels.max(1)
    along_mm = volume.to_ras(np.arange(highest.shape[1])[:, None] * [1, 0, 0])[:, :2] @ layout.axes[0]
    depths_mm = volume.to_ras(np.arange(len(highest))[:, None] * [0, 0, 1])[:, 2]
    figure.colorbar(section.pcolormesh(along_mm, depths_mm, highest, vmin=0, vmax=1), label="Probability")
    if highest.max() > analysis.threshold:
        section.contour(along_mm, depths_mm, highest, [analysis.threshold], colors="white")
    section.set(xlabel="x (mm), highest over y", ylabel="Depth (mm)", ylim=(depths_mm[-1], 0), aspect="equal")
    if detectable := analysis.detectability:
        missed_mm = np.minimum([detectable.everywhere_mm[0], *detectable.everywhere_mm, 25], 25)
        limits.fill_betweenx([0, *detectable.depths_mm, 50], missed_mm, step="pre", color="0.8")
        limits.plot(detectable.typical_mm, detectable.depths_mm, "o-", label="Smallest found, typically")
        limits.set(xlabel="Diameter (mm)", xlim=(0, 25), title="Grey: could have been missed")
        limits.legend()
    else:
        limits.set_axis_off()
    return figure
