"""From measurements to nodules, by either method. The panel and the command both call `analyse`."""

import itertools
import time
from dataclasses import dataclass, replace

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError, check_range
from needlekit.probing import doubts, posterior
from needlekit.probing.detectability import detectability
from needlekit.probing.forward import DEPTH_RATIOS, ForwardModel, HalfSpace, Sheet, plain_force_n_per_kpa
from needlekit.probing.layout import PointLayout
from needlekit.probing.measurements import Measurements
from needlekit.probing.presses import HERTZ_EXPONENT
from needlekit.probing.prior import CONTRASTS
from needlekit.probing.results import Analysis
from needlekit.threads import one_blas_thread

METHODS = ("posterior", "paper")
MODELS = ("3d", "2d")
PAPER_PROBE_MM, PAPER_INDENTATION_MM = 2.0, 8.0
OTHER_PROBE_MM, OTHER_INDENTATION_MM = 8.0, 2.0
"""A probe or an indentation that was not given is taken to lie between the paper's value and this one."""


@dataclass(frozen=True)
class Settings:
    method: str = "posterior"
    model: str = "3d"
    """`2d` is the paper's plane-stress square, for a row simulated in it."""
    probe_diameter_mm: float | None = None
    """Overrides the file's value. If neither gives one, the paper's 2 mm is used."""
    indentation_mm: float | None = None
    """For a file that states no indentation. If neither gives one, the paper's 8 mm is used."""
    threshold: float = 0.5
    detectable_contrast: float = 2.5
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value, choices in (("method", self.method, METHODS), ("model", self.model, MODELS)):
            if value not in choices:
                raise InputError(f'The {name} must be {" or ".join(choices)}, not "{value}".')
        if self.probe_diameter_mm is not None:
            check_range("The probe's diameter", self.probe_diameter_mm, 0.1, 50, "mm")
        if self.indentation_mm is not None:
            check_range("The indentation", self.indentation_mm, 0.05, 25, "mm")
        check_range("The threshold", self.threshold, 0.05, 0.95)
        check_range("The contrast", self.detectable_contrast, *CONTRASTS)
        check_range("The seed", self.seed, 0)


def _probes(measurements: Measurements, settings: Settings, notes: list[str]) -> list[tuple[float, float]]:
    """The probe's diameter and indentation: first those to use, then any others that they could have been."""
    diameter_mm = settings.probe_diameter_mm or measurements.probe_diameter_mm
    indentation_mm = measurements.indentation_mm or settings.indentation_mm
    if indentation_mm and settings.indentation_mm and abs(settings.indentation_mm / indentation_mm - 1) > 0.05:
        raise InputError(f"The table's own indentation is {indentation_mm:.3g} mm, so do not give another.")
    if indentation_mm:
        check_range("The indentation", indentation_mm, 0.05, 25, "mm")
    if (own_mm := measurements.probe_diameter_mm) and diameter_mm and abs(diameter_mm / own_mm - 1) > 0.05:
        notes.append(f"The table's own probe is {own_mm:g} mm wide, but the {diameter_mm:g} mm that was given is used.")
    diameters_mm = [diameter_mm] if diameter_mm else [PAPER_PROBE_MM, OTHER_PROBE_MM]
    indentations_mm = [indentation_mm] if indentation_mm else [PAPER_INDENTATION_MM, OTHER_INDENTATION_MM]
    spanned = (
        " The intervals and the limits span 2 to 8 mm, but the outlines do not."
        if (settings.method, settings.model) == ("posterior", "3d")
        else ""
    )
    for name, values in (("probe's diameter", diameters_mm), ("indentation", indentations_mm)):
        if len(values) > 1:
            notes.append(f"The {name} was not given, and is taken as {values[0]:g} mm.{spanned}")
    return list(itertools.product(diameters_mm, indentations_mm))


def _forces_n(measurements: Measurements, diameter_mm: float, indentation_mm: float) -> Array:
    """The forces at one indentation. This replaces the reader's scaling by Hertz's law, too steep for a deep probe."""
    if (reached_mm := measurements.reached_mm) is None:
        return measurements.forces_n
    gain = plain_force_n_per_kpa(diameter_mm, indentation_mm) / plain_force_n_per_kpa(diameter_mm, reached_mm)
    return measurements.forces_n * gain / (indentation_mm / reached_mm) ** HERTZ_EXPONENT


@one_blas_thread
def analyse(measurements: Measurements, settings: Settings | None = None, progress: Progress = no_progress) -> Analysis:
    started, settings = time.perf_counter(), settings or Settings()
    layout, notes = PointLayout.of(measurements.points_mm), list(measurements.notes)
    (diameter_mm, indentation_mm), *other_probes = _probes(measurements, settings, notes)
    is_paper_probe = np.allclose((diameter_mm, indentation_mm), (PAPER_PROBE_MM, PAPER_INDENTATION_MM), rtol=0.05)
    if settings.model == "2d" and not (layout.is_row and is_paper_probe):
        raise InputError("The 2D model is for a single row, with a 2 mm probe pressed 8 mm. Use the 3D model.")
    axes = layout.map_axes(is_flat=layout.is_row and (settings.model == "2d" or settings.method == "paper"))
    forces = _forces_n(measurements, diameter_mm, indentation_mm)
    empty = Analysis(
        method=settings.method,
        model=settings.model,
        nodules=[],
        points_mm=measurements.points_mm,
        is_row=layout.is_row,
        measured_n=forces,
        fitted_n=forces,
        probability=layout.volume(np.zeros((1, 1, 1)), axes),
        threshold=settings.threshold,
        probe_diameter_mm=diameter_mm,
        indentation_mm=indentation_mm,
        saturated_mm=measurements.saturated_mm,
    )
    if settings.method == "paper":
        from needlekit.probing import sharpness  # scipy.signal takes half a second to import.

        sides = np.exp(Sheet(layout.local_mm).backgrounds[0]) if settings.model == "2d" else 1.0
        nodules, voxels, fitted = sharpness.apply(layout, forces / sides, axes)
        notes.append(
            "The paper's method takes any sharp peak for a nodule, noise included, and sizes it as in a sheet "
            "under a 2 mm probe pressed 8 mm. It cannot say what would have been missed."
        )
        result = replace(empty, model="2d", nodules=nodules, fitted_n=fitted * sides)
    else:
        slope = layout.axes @ measurements.slope
        forward: ForwardModel = (
            Sheet(layout.local_mm)
            if settings.model == "2d"
            else HalfSpace(layout.local_mm, diameter_mm, indentation_mm, slope)
        )
        log_forces = np.log(forces / np.median(forces))
        inferred = posterior.infer(forward, layout, log_forces, settings.seed, progress)
        progress(0.9, "Drawing the maps")
        voxels = posterior.probability_map(inferred.draws, axes)
        baseline_n = np.median(forces) * np.exp(inferred.fit.smooth)
        is_calibrated = measurements.force_unit_known and not other_probes
        per_kpa = forward.force_n_per_kpa if isinstance(forward, HalfSpace) and is_calibrated else None
        others: list[ForwardModel] = [
            HalfSpace(layout.local_mm, *probe, slope)
            for probe in other_probes
            if settings.model == "3d" and DEPTH_RATIOS[0] <= probe[1] / probe[0] <= DEPTH_RATIOS[1]
        ]
        notes += inferred.notes
        if wrong_shape := posterior.wrong_shape(inferred, log_forces):
            nodules = doubts.without_intervals(inferred.nodules)
        else:
            nodules = doubts.across_probes(inferred, layout, others)
        if layout.is_row and settings.model == "3d" and nodules:
            notes.append(
                "One row cannot tell how far to its side a nodule lies. Probe a second row before aiming at it."
            )
        result = replace(
            empty,
            nodules=nodules,
            fitted_n=baseline_n * np.exp(inferred.rise),
            noise=inferred.fit.noise,
            tissue_modulus_kpa=float(np.median(baseline_n)) / per_kpa if per_kpa else None,
            detectability=detectability(inferred, layout, settings.detectable_contrast, others),
            unexplained=wrong_shape or posterior.uneven_tissue(inferred),
        )
    progress(1.0, "Done")
    probability = layout.volume(voxels, axes)
    return replace(result, probability=probability, notes=tuple(notes), seconds=time.perf_counter() - started)
