"""Predictions and features as files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from needlekit.bending.features import FeatureReader
from needlekit.bending.kriging import MeasuredShape
from needlekit.bending.prediction import Prediction
from needlekit.bending.rod import STEP_MM, Rod, resample
from needlekit.bending.starts import smoothed
from needlekit.bending.trials import TrainingPatient
from needlekit.files import replacing_files
from needlekit.markups import write_markups
from needlekit.planning.surfaces import round_tube, write_model
from needlekit.tables import write_csv


def write_predictions(folder: Path, predictions: Sequence[Prediction]) -> None:
    """One table of all the paths, and a curve and a cone for each that Slicer opens."""
    with replacing_files(folder, ["[0-9]*_predicted.mrk.json", "[0-9]*_cone.vtp"]) as scratch:
        _write_predictions(scratch, predictions)


def _write_predictions(folder: Path, predictions: Sequence[Prediction]) -> None:
    rows = (
        [each.case, each.track, *row]
        for each in predictions
        for row in np.column_stack([each.path_mm, each.radius95_mm]).round(4).tolist()
    )
    write_csv(folder / "predicted.csv", ["case", "track", "x_mm", "y_mm", "z_mm", "radius95_mm"], rows)
    for number, each in enumerate(predictions, start=1):
        # Two names can be the same once punctuation is replaced, so each file gets a number too.
        name = re.sub(r"[^\w-]+", "_", f"{number}_{each.case}_{each.track}")[:60]
        every_fifth = [*range(0, len(each.path_mm) - 1, 5), -1]
        write_markups(folder / f"{name}_predicted.mrk.json", "Curve", each.path_mm[every_fifth])
        write_model(folder / f"{name}_cone.vtp", round_tube(each.path_mm, each.radius95_mm))


def write_features(path: Path, cases: Sequence[TrainingPatient], smooth: bool = True) -> int:
    """Write a row for each millimetre of each track, with vectors in the track's own frame. Returns the row count."""
    rows = []
    for case in cases:
        reader = FeatureReader(case.load_images())
        for track in case.tracks:
            rod = Rod.through(smoothed(MeasuredShape(track.points_mm)) if smooth else resample(track.points_mm))
            columns = {"depth_mm": STEP_MM * np.arange(1, len(rod.frames))}
            columns |= dict(zip(("x_mm", "y_mm", "z_mm"), rod.points_mm[1:-1].T, strict=True))
            for kind, darboux in (("local", rod.local_darboux), ("global", rod.global_darboux)):
                columns |= {f"{kind}_darboux_{axis}": column for axis, column in zip("xyz", darboux.T, strict=True)}
            for feature, values in reader.along_path(rod.points_mm).items():
                if feature.directed:
                    parts = (rod.frames[:-1, :2] @ values[1:-1, :, None])[..., 0].T
                    columns |= {f"{feature.label} ({axis})": part for axis, part in zip("xy", parts, strict=True)}
                else:
                    columns[feature.label] = values[1:-1]
            table = np.column_stack(list(columns.values())).round(6).tolist()
            rows += [{"case": case.name, "track": track.name} | dict(zip(columns, row, strict=True)) for row in table]
    header = list(dict.fromkeys(name for row in rows for name in row))
    write_csv(path, header, ([row.get(name) for name in header] for row in rows))
    return len(rows)
