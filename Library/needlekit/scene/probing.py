"""Probing forces from a table node, and a study as nodes."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from needlekit.arrays import Array
from needlekit.planning.surfaces import dots
from needlekit.probing import force_map, wording
from needlekit.probing.layout import PointLayout
from needlekit.probing.measurements import COLUMNS
from needlekit.probing.results import Analysis
from needlekit.probing.study import NODULE_COLOUR, Study
from needlekit.scene.outputs import Outputs
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume

BLUE, GREY = (0.15, 0.45, 0.85), (0.45, 0.45, 0.45)
VIRIDIS = "vtkMRMLColorTableNodeFileViridis.txt"
MAP_ASPECT, MAP_HEIGHT_PIXELS = 1.65, 240
"""The plotted area in Slicer's usual layout. A plot view cannot keep its two axes to one scale by itself."""
POSITION, MEASURED, FITTED = "Position (mm)", "Measured", "Fitted"


def table_columns(node: Any) -> list[tuple[str, Array]]:
    table, columns = node.GetTable(), []
    for column in map(table.GetColumn, range(table.GetNumberOfColumns())):
        if column.IsA("vtkDataArray") and column.GetNumberOfComponents() == 1:
            values = vtk_to_numpy(column)
        elif column.IsA("vtkStringArray"):
            values = np.array(list(map(column.GetValue, range(table.GetNumberOfRows()))), str)
        else:
            values = np.array([column.GetVariantValue(row).ToString() for row in range(table.GetNumberOfRows())], str)
        heading = column.GetName() or ""
        unit = node.GetColumnUnitLabel(heading) if heading else ""
        columns.append(
            (f"{heading} [{unit}]" if unit and not heading.endswith(f"_{unit.lower()}") else heading, values)
        )
    return columns


def known_columns(node: Any) -> set[str]:
    """The usual names of the probing columns that the table has."""
    headings = [node.GetColumnName(index) for index in range(node.GetNumberOfColumns())]
    return {column.name for column in COLUMNS if any(map(column.match, headings))}


def has_forces(node: Any) -> bool:
    return known_columns(node) >= {column.name for column in COLUMNS if column.required}


def add_table(scene: Any, name: str, columns: dict[str, Array]) -> Any:
    table = vtk.vtkTable()
    for heading, values in columns.items():
        if values.dtype.kind == "U":
            column = vtk.vtkStringArray()
            for value in values.tolist():
                column.InsertNextValue(value)
        else:
            column = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
        column.SetName(heading)
        table.AddColumn(column)
    node = scene.AddNewNodeByClass("vtkMRMLTableNode", scene.GenerateUniqueName(name))
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    return node


def show_study(outputs: Outputs, study: Study) -> None:
    analysis = study.analysis
    _show_map(
        outputs, "probability", "Nodule probability", study.probability, "vtkMRMLColorTableNodeFileInferno.txt", 0.1, 1
    )
    if study.smallest_detectable_mm is not None:
        name = "Smallest detectable nodule (mm)"
        _show_map(outputs, "felt", name, study.smallest_detectable_mm, VIRIDIS, 1, 25)
    outline = outputs.node("outline", "vtkMRMLSegmentationNode", "Nodule outlines")
    outline.CreateDefaultDisplayNodes()
    outline.GetDisplayNode().SetVisibility2DFill(False)
    set_segment(outline, "Nodules", "Nodules", NODULE_COLOUR, study.outline)
    outline.CreateClosedSurfaceRepresentation()
    outputs.model("points", "Probed points", dots(study.points_ras, 0.6), BLUE)
    centres = outputs.markups(
        "centres", "vtkMRMLMarkupsFiducialNode", "Nodule centres", study.targets_ras, NODULE_COLOUR
    )
    for index, label in enumerate(study.target_labels):
        centres.SetNthControlPointLabel(index, label)
    rows = np.array(wording.nodule_rows(analysis), str).reshape(-1, len(wording.NODULE_HEADER))
    outputs.table("nodules", "Nodules", dict(zip(wording.NODULE_HEADER, rows.T, strict=True)))
    forces = {
        "x (mm)": analysis.points_mm[:, 0],
        "y (mm)": analysis.points_mm[:, 1],
        "Row": PointLayout.of(analysis.points_mm).row_numbers() + 1,
        POSITION: analysis.along_mm,
        MEASURED: analysis.measured_n,
        FITTED: analysis.fitted_n,
    }
    outputs.table("forces", "Measured and fitted force", forces)
    _show_force_map(outputs, analysis)
    if detectable := analysis.detectability:
        sizes = {"Under half of the area": detectable.typical_mm, "Under nine tenths": detectable.everywhere_mm}
        limits = {"Depth (mm)": detectable.depths_mm} | {
            name: np.where(np.isinf(mm), np.nan, mm) for name, mm in sizes.items()
        }
        table = outputs.table("limits", "Smallest detectable nodule", limits)
        colours = dict(zip(sizes, (GREY, BLUE), strict=True))
        chart = outputs.chart("limitsChart", "Detectability chart", table, "Depth (mm)", colours, "Diameter (mm)")
        chart.SetTitle("Smallest nodule that would be found")
        _make_room(chart, np.array([0.0, 25.0]))
        for series in map(outputs.get, ("limitsChart0", "limitsChart1")):
            series.SetMarkerStyle(series.MarkerStyleCircle)


def _show_force_map(outputs: Outputs, analysis: Analysis) -> None:
    columns, bands = force_map.force_map_columns(analysis), list(force_map.force_bands(analysis))
    palette = outputs.scene.GetNodeByID(VIRIDIS).GetLookupTable()
    # The colours do not stretch to the number of bands, so mere noise, which has few bands, stays dark.
    shades = np.linspace(0, palette.GetNumberOfTableValues() - 1, force_map.MAX_BANDS, dtype=int)
    colours = {bands[band]: palette.GetTableValue(shades[band])[:3] for band in reversed(range(len(bands)))}
    colours |= dict.fromkeys(list(columns)[1 + len(bands) :], NODULE_COLOUR)
    table = outputs.table("forceMapTable", "Force map's points", columns)
    chart = outputs.chart("forceMap", "Force map", table, force_map.X_HEADING, colours, "y (mm)")
    chart.SetTitle("Measured force")
    chart.SetGridVisibility(False)
    _use_small_type(chart)

    spacing_mm = PointLayout.of(analysis.points_mm).spacing_mm
    x_mm, *ys_mm = columns.values()
    left_mm, middle_mm = x_mm.min() - spacing_mm, (np.nanmin(ys_mm) + np.nanmax(ys_mm)) / 2
    # The last third of the width is left to the legend.
    width_mm = 1.5 * (x_mm.max() + spacing_mm - left_mm)
    height_mm = max(2 * (np.nanmax(ys_mm) + spacing_mm - middle_mm), width_mm / MAP_ASPECT)
    chart.SetXAxisRangeAuto(False)
    chart.SetYAxisRangeAuto(False)
    chart.SetXAxisRange(left_mm, left_mm + MAP_ASPECT * height_mm)
    chart.SetYAxisRange(middle_mm - height_mm / 2, middle_mm + height_mm / 2)
    for index, name in enumerate(colours):
        if name != force_map.NODULE_HEADING:
            series = outputs.get(f"forceMap{index}")
            series.SetLineStyle(series.LineStyleNone)
            series.SetMarkerStyle(series.MarkerStyleSquare if name in bands else series.MarkerStyleCross)
            series.SetMarkerSize(np.clip(0.8 * MAP_HEIGHT_PIXELS * spacing_mm / height_mm, 5, 14))


def _show_map(
    outputs: Outputs, role: str, name: str, volume: Volume, colours: str, lowest: float, highest: float
) -> None:
    node = outputs.node(role, "vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.ijk_to_ras))
    slicer.util.updateVolumeFromArray(node, volume.voxels)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(colours)
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, highest)
    display.SetThreshold(lowest, highest)
    display.SetApplyThreshold(True)
    # In the map of sizes, interpolating towards the value for "none" would show sizes that were never computed.
    display.SetInterpolate(role == "probability")


def _make_room(chart: Any, values: Array) -> None:
    """Fix the y axis, so that every row has the same scale and the legend lies above the data."""
    chart.SetYAxisRangeAuto(False)
    chart.SetYAxisRange(values.min() - 0.05 * np.ptp(values), values.max() + 0.25 * np.ptp(values))
    _use_small_type(chart)


def _use_small_type(chart: Any) -> None:
    for set_size in (chart.SetTitleFontSize, chart.SetLegendFontSize, chart.SetAxisTitleFontSize):
        set_size(12)


def row_count(outputs: Outputs) -> int:
    forces = outputs.get("forces")
    return int(slicer.util.arrayFromTableColumn(forces, "Row").max()) if forces else 0


def show_row(outputs: Outputs, row: int) -> None:
    """Plot the measured and the fitted force along one row."""
    columns = dict(table_columns(outputs.get("forces")))
    chosen = np.flatnonzero(columns["Row"] == row)
    chosen = chosen[np.argsort(columns[POSITION][chosen])]
    table = outputs.table("row", "Plotted row", {name: columns[name][chosen] for name in (POSITION, MEASURED, FITTED)})
    chart = outputs.chart("chart", "Force chart", table, POSITION, {MEASURED: BLUE, FITTED: NODULE_COLOUR}, "Force (N)")
    chart.SetTitle(
        f"Row {row}, y = {columns['y (mm)'][chosen].mean():z.1f} mm" if len(chosen) < len(columns["Row"]) else ""
    )
    _make_room(chart, np.concatenate([columns[MEASURED], columns[FITTED]]))
    measured = outputs.get("chart0")
    measured.SetMarkerStyle(measured.MarkerStyleCircle)
    measured.SetLineStyle(measured.LineStyleNone)


def look_at(scene: Any, point_ras: Array) -> None:
    """Centre the slice views on a point, close enough to see a nodule."""
    for view in scene.GetNodesByClass("vtkMRMLSliceNode"):
        width, height, thickness = view.GetFieldOfView()
        scale = min(1.0, 90 / min(width, height))
        view.SetFieldOfView(width * scale, height * scale, thickness)
        view.JumpSliceByCentering(*point_ras)
