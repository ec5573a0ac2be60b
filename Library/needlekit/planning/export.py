"""A plan as a report, and as files that Slicer opens."""

import xml.etree.ElementTree as xml
from collections.abc import Sequence
from pathlib import Path

from needlekit.anatomy.segments import Anatomy
from needlekit.arrays import Array, Progress, no_progress
from needlekit.field_of_view import FieldOfView
from needlekit.files import write_text
from needlekit.markups import write_markups
from needlekit.planning import display, figures, summary
from needlekit.planning.gun import Gun
from needlekit.planning.lines import GuideKind
from needlekit.planning.plan_folder import replacing_plan
from needlekit.planning.planner import Plan, plan_path
from needlekit.planning.settings import PlanSettings
from needlekit.planning.surfaces import write_model
from needlekit.report import Report
from needlekit.tables import write_csv
from needlekit.volume import Volume

SCENE_FILE, REPORT_FILE = "plan.mrml", "report.html"


def export_plan(folder: Path, plan: Plan, anatomy: Anatomy, settings: PlanSettings, scan: Volume | None = None) -> None:
    with replacing_plan(folder) as scratch:
        _write_files(scratch, plan, anatomy, settings, scan)


def _write_files(folder: Path, plan: Plan, anatomy: Anatomy, settings: PlanSettings, scan: Volume | None) -> None:
    models = display.plan_models(plan)
    for model in models:
        write_model(folder / f"{model.key}.vtp", model.surface)
    _write_scene(folder / SCENE_FILE, models)
    write_markups(folder / "Entry.mrk.json", "Fiducial", plan.entry_ras, ["Entry"])
    write_markups(folder / "Target.mrk.json", "Fiducial", plan.target_ras, ["Target"])
    columns = display.offset_columns(plan)
    write_csv(folder / "offsets.csv", list(columns), zip(*columns.values(), strict=True))
    write_report(folder / REPORT_FILE, plan, anatomy, settings, scan)


def _write_scene(path: Path, models: list[display.ShownSurface]) -> None:
    """A scene file that shows the models. Loaded one by one, they would be opaque and missing from the slice views."""
    scene = xml.Element("MRML", version="Slicer 5.12.0")
    for number, model in enumerate(models, 1):
        storage, look = f"vtkMRMLModelStorageNode{number}", f"vtkMRMLModelDisplayNode{number}"
        colour = " ".join(map(str, model.colour))
        xml.SubElement(scene, "ModelStorage", id=storage, fileName=f"{model.key}.vtp", coordinateSystem="LPS")
        xml.SubElement(scene, "ModelDisplay", id=look, color=colour, opacity=f"{model.opacity:g}", visibility2D="true")
        references = f"display:{look};storage:{storage};"
        xml.SubElement(scene, "Model", id=f"vtkMRMLModelNode{number + 3}", name=model.name, references=references)
    xml.indent(scene)
    write_text(path, xml.tostring(scene, "unicode"))


def write_report(path: Path, plan: Plan, anatomy: Anatomy, settings: PlanSettings, scan: Volume | None = None) -> None:
    report = Report("Needle plan")
    report.answer(summary.headline(plan))
    for caution in plan.warnings:
        report.warning(caution)
    report.figure(figures.path_figure(plan, anatomy, scan), "The path and its bands, and simulated tips at the target.")
    report.heading("Structures to avoid")
    report.table(summary.RISK_HEADER, summary.risk_rows(plan))
    report.paragraph(summary.coverage_note(plan))
    report.heading("Along the path")
    report.table(summary.LAYER_HEADER, summary.layer_rows(plan, settings.tissues))
    report.figure(figures.offset_figure(plan), "How far the needle strays at each depth.")
    report.heading("Assumptions")
    report.table(("Setting", "Value"), _assumptions(plan, settings))
    report.paragraph(plan.method)
    report.write(path)


def plan_and_report(
    path: Path,
    anatomy: Anatomy,
    entry_ras: Array,
    target_ras: Array,
    settings: PlanSettings,
    scan: Volume | None = None,
    progress: Progress = no_progress,
    gun: Gun | None = None,
    scans: Sequence[FieldOfView] = (),
    guide_kind: GuideKind | None = None,
) -> Path:
    """Sampling is seeded, so this reports the very plan that the panel shows."""
    plan = plan_path(anatomy, entry_ras, target_ras, settings, progress, gun, scans, guide_kind)
    write_report(path, plan, anatomy, settings, scan)
    return path


def _assumptions(plan: Plan, settings: PlanSettings) -> list[tuple[str, str]]:
    mechanics, needle, entry = settings.mechanics, settings.mechanics.needle, settings.entry
    direction = "unknown" if settings.bevel_direction_deg is None else f"{settings.bevel_direction_deg:g}°"
    turn = f", turned by {mechanics.turn_deg:g}° at {mechanics.turn_depth_mm:g} mm" if mechanics.turn_deg else ""
    return [
        ("Entry (RAS, mm)", ", ".join(f"{value:.1f}" for value in plan.entry_ras)),
        ("Target (RAS, mm)", ", ".join(f"{value:.1f}" for value in plan.target_ras)),
        ("Needle", f"{needle.diameter_mm:g} mm, bore {needle.bore_mm:g} mm, {needle.modulus_mpa / 1000:g} GPa"),
        ("Bevel", f"{needle.bevel_deg:g}°, {mechanics.force_law} force law, direction {direction}{turn}"),
        ("Gap from guide to skin", f"{mechanics.gap_mm:g} mm"),
        ("Entry error", f"{entry.offset_sd_mm:g} mm and {entry.angle_scale_deg:g}°, unless the site's is used"),
        ("Basis", plan.basis),
        ("Correlation between tissues", f"{settings.tissues.correlation:g}"),
    ]
