"""Turns a table of probing forces, peaks or whole curves, into one force at each distinct point."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from needlekit.arrays import Array, grouped
from needlekit.errors import InputError
from needlekit.probing.presses import at_one_indentation, peaks, press_rows, saturated
from needlekit.tables import FORCE_N, LENGTH_MM, Column, Table, read_table, table_from_rows

COLUMNS = [
    Column("x_mm", ("position",), LENGTH_MM),
    Column("y_mm", (), LENGTH_MM, required=False),
    Column("z_mm", (), LENGTH_MM, required=False),
    Column("probe", ("point", "probe id", "point id", "site"), required=False),
    Column("indentation_mm", ("indentation depth", "displacement", "depth"), LENGTH_MM, required=False),
    Column("force_n", ("peak force", "load", "f"), FORCE_N),
    Column("probe_diameter_mm", ("tip diameter",), LENGTH_MM, required=False),
]
MIN_POINTS = 6
MAX_POINTS = 900
"""Above this many, neighbouring points are averaged, as the time grows with the cube of their number."""
SAME_PLACE_MM = 0.25
MAX_SPAN_MM = 300.0
MIN_SPAN_WITHOUT_UNIT = 12.0
"""Positions that span less must state their unit: they could be centimetres, or the numbers of a grid's columns."""


@dataclass(frozen=True, eq=False)
class Measurements:
    points_mm: Array
    """x and y. A row along x has y = 0."""
    forces_n: Array
    indentation_mm: float | None = None
    probe_diameter_mm: float | None = None
    slope: tuple[float, float] = (0.0, 0.0)
    """The slope of the probed surface, along x and y."""
    force_unit_known: bool = True
    notes: tuple[str, ...] = ()
    reached_mm: Array | None = None
    """Each point's own indentation, from which its force was scaled by Hertz's law."""
    saturated_mm: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """The x and y of presses that gave no force but the sensor's limit."""

    def __post_init__(self) -> None:
        if self.points_mm.shape != (len(self.forces_n), 2) or not np.isfinite(self.points_mm).all():
            raise InputError("Each force needs one finite x and y.")
        if not (np.isfinite(self.forces_n) & (self.forces_n > 0)).all():
            raise InputError("Each force must be a number above zero.")
        if len(self.forces_n) < MIN_POINTS:
            raise InputError(
                f"Too few points: {len(self.forces_n)} distinct places have a force, and at least {MIN_POINTS} "
                "are needed. Positions are read as millimetres unless the heading gives a unit."
            )
        if len(self.forces_n) > MAX_POINTS:
            raise InputError(f"There are {len(self.forces_n):,} points, and the limit is {MAX_POINTS}.")
        if np.ptp(self.forces_n) <= 1e-9 * self.forces_n.max():
            raise InputError("The forces are all the same, so they say nothing of the tissue. Check the force column.")
        if not 4 <= (span_mm := np.ptp(self.points_mm, axis=0).max()) <= MAX_SPAN_MM:
            raise InputError(f"The points span {span_mm:.3g} mm, outside 4 to {MAX_SPAN_MM:g} mm. Check their unit.")


def read_measurements(path: str | Path) -> Measurements:
    return _from_table(read_table(Path(path), COLUMNS))


def measurements_from_rows(rows: Iterable[Sequence[object]], source: str) -> Measurements:
    """Rows of text or numbers with the header among them, as a table node has."""
    return _from_table(table_from_rows(rows, COLUMNS, source))


def read_columns(path: Path) -> dict[str, Array]:
    """The file's columns under their usual names and in mm and N, for a table node."""
    table = read_table(path, COLUMNS)
    _from_table(table)  # A file that cannot be used is refused here, where the message can name it.
    columns = {
        name: np.array(table.text(name, blank_ok=True)) if name == "probe" else table.numbers(name, blank_ok=True)
        for name in table.cells
    }
    if table.units["force_n"] is None:
        columns["force"] = columns.pop("force_n")
    return columns


def _from_table(table: Table) -> Measurements:
    def column(name: str, absent: float) -> Array:
        values = table.numbers(name, -1e6, 1e6, blank_ok=True)
        return np.full(len(table), absent) if np.isnan(values).all() else values

    places = np.column_stack([column("x_mm", np.nan), column("y_mm", 0), column("z_mm", 0)])
    forces, depths = (_positive(column(*which)) for which in (("force_n", np.nan), ("indentation_mm", 0)))
    complete = np.isfinite(places).all(1) & np.isfinite(forces) & np.isfinite(depths)
    if not complete.any():
        raise InputError(f"{table.source} has no row with both a position and a force.")
    if not forces[complete].any():
        raise InputError("The forces are all the same, zero. Check the force column.")
    notes = [] if complete.all() else [f"Rows left out for a missing value: {(~complete).sum()}."]
    kept = complete.copy()
    kept[complete] = ~saturated(places[complete], forces[complete])
    if (clipped := complete & ~kept).any():
        notes.append(
            f"Rows left out for reading exactly {forces[clipped][0]:g}, as a saturated sensor does: {clipped.sum()}."
        )
    saturated_mm = places[clipped, :2]
    saturated_mm = saturated_mm[KDTree(places[kept, :2]).query(saturated_mm)[0] > 2 * SAME_PLACE_MM]
    labels = np.array(table.text("probe", blank_ok=True))[kept]
    places, forces, depths = places[kept], forces[kept], depths[kept]
    slope, presses = _slope(places), press_rows(places, depths, labels)
    places = np.array([places[rows[depths[rows].argmin()]] for rows in presses])
    if depths.any():
        indentation_mm, forces, reached_mm = at_one_indentation([(depths[rows], forces[rows]) for rows in presses])
    else:
        indentation_mm, forces, reached_mm = None, peaks([forces[rows] for rows in presses]), np.zeros(len(presses))
    touched = _touched(places[:, :2], forces)
    if not touched.all():
        notes.append(f"Points left out because the probe seems not to have pressed the tissue: {(~touched).sum()}.")
    merged = _merged(np.column_stack([places[:, :2], forces, reached_mm])[touched], notes)
    measurements = Measurements(
        points_mm=merged[:, :2],
        forces_n=merged[:, 2],
        indentation_mm=indentation_mm,
        probe_diameter_mm=_probe_diameter(table),
        slope=slope,
        force_unit_known=table.units["force_n"] is not None,
        notes=tuple(notes),
        reached_mm=merged[:, 3] if indentation_mm else None,
        saturated_mm=saturated_mm,
    )
    if table.units["x_mm"] is None and (span := np.ptp(merged[:, :2], axis=0).max()) < MIN_SPAN_WITHOUT_UNIT:
        raise InputError(
            f"The positions span only {span:.3g}, and may not be millimetres. Put the unit in the headings, as in x_cm."
        )
    return measurements


def _positive(values: Array) -> Array:
    """Some rigs count pressing as negative."""
    return -values if np.nansum(values) < 0 else values


def _touched(points_mm: Array, forces: Array) -> Array:
    """Marks the presses that touched the tissue: not those whose force is zero, or far below their neighbours'.

    A nodule never lowers the force. One missed press would be taken for large noise, and that would hide every nodule.
    """
    pressed = forces > 0
    if pressed.sum() < MIN_POINTS:
        return pressed
    points_mm, logs = points_mm[pressed], np.log(forces[pressed])
    around = logs[KDTree(points_mm).query(points_mm, min(9, len(logs)))[1][:, 1:]]
    scatter = 1.5 * np.median(np.abs(logs - np.median(around, axis=1)))
    lowest = np.maximum(np.percentile(around, 25, axis=1) - np.log(3), around.min(1) - max(5 * scatter, 0.1))
    pressed[pressed] = logs > lowest
    return pressed


def _slope(places: Array) -> tuple[float, float]:
    centred = places - places.mean(0)
    x, y, z = centred.T
    slope = np.linalg.lstsq(centred[:, :2], z, rcond=0.05)[0]
    curved = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])
    off_surface_mm = np.std(z - curved @ np.linalg.lstsq(curved, z)[0])
    if np.hypot(*slope) > 1.2 or off_surface_mm > 0.3 * np.hypot(x.std(), y.std()) + 1:
        raise InputError("The points spread along z. Name the columns so that x and y run along the probed surface.")
    return float(slope[0]), float(slope[1])


def _merged(presses: Array, notes: list[str]) -> Array:
    """Average repeats, and then ever wider neighbourhoods until few enough are left. Rows begin with x and y."""
    presses = presses[np.lexsort(presses[:, :2].T)]
    tree, radius_mm = KDTree(presses[:, :2]), SAME_PLACE_MM
    while True:
        leaders = np.full(len(presses), -1)
        for index in range(len(presses)):
            if leaders[index] < 0:
                near = np.array(tree.query_ball_point(presses[index, :2], radius_mm))
                leaders[near[leaders[near] < 0]] = index
        groups = grouped(leaders) if len(leaders) else []
        if len(groups) <= MAX_POINTS:
            break
        radius_mm *= 1.25
    if len(groups) < len(presses):
        notes.append(
            f"Presses within {radius_mm:.2g} mm of each other were averaged: {len(presses)} gave {len(groups)} points."
        )
    return np.array([presses[rows].mean(0) for rows in groups]).reshape(-1, presses.shape[1])


def _probe_diameter(table: Table) -> float | None:
    diameters = table.numbers("probe_diameter_mm", 0.1, 50, blank_ok=True)
    distinct = np.unique(diameters[np.isfinite(diameters)])
    if len(distinct) > 1:
        raise InputError(
            f"{table.source} has probes of {distinct[0]:g} and {distinct[1]:g} mm. Analyse each by itself."
        )
    return float(distinct[0]) if len(distinct) else None
