"""The files that speed.py times each feature on. All three interfaces read the same ones."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.bending.generated import generate_cases
from needlekit.bending.image_files import write_generated_images
from needlekit.bending.images import Fibres
from needlekit.bending.model import save_model
from needlekit.bending.training import train
from needlekit.biopsy.simulate import write_invented_cohort
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.simulate import insert_needle
from needlekit.planning.pelvis import SEGMENTS, demo_case
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.probing.simulate import as_columns, grid_points, simulate
from needlekit.procedure.frame import load_frame
from needlekit.procedure.template import PlacedTemplate, load_template
from needlekit.procedure.zframe import register_frame
from needlekit.registration.pose import read_pose, rigid, write_pose
from needlekit.tables import write_csv
from needlekit.tracks import Track, read_tracks, write_tracks
from needlekit.volume import Volume, read_volume

FAT = 2
WATCH_BEGINS_S = 1.5
REAL_TARGET_RAS, REAL_GLAND_RAS = [11.0, 12.6, 50.4], [-3.0, 25.0, 52.0]


@dataclass(frozen=True)
class Place:
    data: Path
    folder: Path
    times: int
    """1 for the usual size, or 10."""


@dataclass(frozen=True)
class Input:
    title: str
    command: Sequence[object]
    facts: dict[str, Any]
    """The paths and numbers, for the panel, Python and the baseline."""
    has_panel: bool = True
    arrive: Callable[[], float] | None = None
    """Sends a scan to a command that is waiting for one, and returns the time from which to count."""


def finer(volume: Volume, times: int, order: int = 0) -> Volume:
    """The same field, with about `times` the voxels."""
    voxels = ndimage.zoom(volume.voxels, times ** (1 / 3), order=order, mode="nearest", grid_mode=True)
    steps = np.divide(volume.voxels.shape, voxels.shape)[::-1]
    to_coarse = np.diag([*steps, 1])
    to_coarse[:3, 3] = (steps - 1) / 2
    return Volume(voxels, volume.ijk_to_ras @ to_coarse)


def saved(path: Path, volume: Volume) -> tuple[Path, str]:
    sitk.WriteImage(volume.to_sitk(), path)
    return path, " by ".join(map(str, volume.voxels.shape[::-1]))


def real_scan(place: Place, name: str) -> tuple[Path, str]:
    scan = read_volume(place.data / "transperineal-case" / f"{name}.nrrd")
    return saved(place.folder / f"{name}.nrrd", finer(scan, place.times, order=1))


@functools.cache
def _pelvis(folder: Path, times: int) -> dict[str, Any]:
    case, segments = demo_case(), dict(SEGMENTS)
    folder.mkdir(exist_ok=True)
    if times > 1:
        k, j, i = np.ogrid[tuple(map(slice, case.labels.voxels.shape))]
        blocks = len(segments) + 1 + (k // 12 * 9 + j // 15)
        is_cut = (case.labels.voxels == FAT) & (i > 20)
        case.labels.voxels[:] = np.where(is_cut, blocks, case.labels.voxels)
        present = np.unique(case.labels.voxels).tolist()
        segments |= {label: (f"Muscle {label}", (0.7, 0.4, 0.4)) for label in present if label > len(SEGMENTS)}
    write_segmentation(folder / "pelvis.seg.nrrd", finer(case.labels, times), segments)
    write_pose(folder / "pose.tfm", rigid(np.radians([1.5, -1, 2]), np.array([2.0, 1.0, -135.0])))
    scan, size = saved(folder / "pelvis.nrrd", finer(case.scan, times))
    files = {"scan": scan, "segmentation": folder / "pelvis.seg.nrrd", "pose": folder / "pose.tfm"}
    points = {"entry": case.entry_ras.tolist(), "target": case.target_ras.tolist()}
    return files | points | {"title": f"{size}, {len(segments)} segments"}


def deflect(place: Place) -> Input:
    layers, samples = [(12, 20 + 5 * index, 15) for index in range(10)], 10_000 * place.times
    command = ["deflect", "--layers", ",".join(":".join(map(str, layer)) for layer in layers), "--samples", samples]
    facts = {"layers": layers, "insertions": samples, "depth_mm": 120}
    return Input(f"{samples:,} insertions of 120 mm, 10 layers", command, facts, has_panel=False)


def plan(place: Place) -> Input:
    facts: dict[str, Any] = {**_pelvis(place.folder.parent, place.times), "insertions": 10_000, "depth_mm": 90}
    command = ["plan", facts["segmentation"], "--entry", *facts["entry"], "--target", *facts["target"]]
    return Input(facts["title"], command, facts)


def zframe(place: Place) -> Input:
    scan, size = real_scan(place, "1_zframe")
    return Input(f"Real, {size}", ["zframe", scan], {"scan": scan})


def _ranking(facts: dict[str, Any]) -> list[object]:
    return ["plan", facts["segmentation"], "--template", "brigham", "--pose", facts["pose"], "--lesion", "Lesion"]


def holes(place: Place) -> Input:
    points = np.random.default_rng(1).uniform(-13, 13, (place.times - 1, 3)).round(1).tolist()
    facts = _pelvis(place.folder.parent, place.times) | {"points": points}
    command = _ranking(facts) + [part for point in points for part in ("--also", *point)]
    title = f"A lesion and {len(points)} points, in the large pelvis" if points else "A lesion, in the usual pelvis"
    return Input(title, command, facts)


def many_cores(place: Place) -> Input:
    """The command has no systematic cores, and ranks them as points."""
    cores = [[r, a, s] for r in (-16, -7, 7, 16) for a in (-11, 4) for s in (-8, 8)]
    facts = _pelvis(place.folder.parent, place.times) | {"points": [[-12, -10, -2], [-5, 12, 4]], "cores": cores}
    command = _ranking(facts) + [part for point in facts["points"] + cores for part in ("--also", *point)]
    return Input(f"3 targets and 16 cores, in the {'usual' if place.times == 1 else 'large'} pelvis", command, facts)


def learn(place: Place) -> Input:
    facts, rng, needles = _pelvis(place.folder.parent.with_name("1"), 1), np.random.default_rng(2), []
    placed = PlacedTemplate(load_template(), read_pose(facts["pose"]))
    for hole in placed.lines.index(placed.line_through(np.array(facts["target"]))) + rng.integers(
        -1, 2, 3 * place.times
    ):
        local = np.outer([50, 90], [*rng.normal([0.04, 0], 0.02), 1])
        path_ras = (placed.exits_ras[hole] + local @ placed.lines[hole].axes_ras).round(2)
        needles.append((placed.template.labels[hole], path_ras.tolist()))
    seen = [part for hole, (shaft, tip) in needles for part in ("--seen", hole, 0, *shaft, *tip)]
    return Input(f"{len(needles)} needles so far", _ranking(facts) + seen, facts | {"needles": needles, "points": []})


def calibrate(place: Place) -> Input:
    real, rng = read_tracks(place.data / "insertions" / "tracks.csv")[:3], np.random.default_rng(3)
    copies = [each.points_mm + rng.normal(0, 0.1, each.points_mm.shape) for each in real * (place.times - 1)]
    tracks, path = (
        real + [Track(real[0].case, f"Copy {n}", each) for n, each in enumerate(copies)],
        place.folder / "t.csv",
    )
    write_tracks(path, tracks)
    title = f"Those and {len(copies)} noisy copies" if copies else "3 real tracks"
    return Input(title, ["calibrate", path, "--depth", 98], {"tracks": path}, has_panel=False)


def gland(place: Place) -> Input:
    (planning, _), (scan, size) = real_scan(place, "2_planning_t2"), real_scan(place, "3_needle_t2")
    facts = {"planning": planning, "scan": scan, "centre": REAL_GLAND_RAS}
    return Input(f"Real, {size}", ["gland", planning, scan, "--centre", *REAL_GLAND_RAS], facts, has_panel=False)


def follow(place: Place) -> Input:
    scans, pose, watched = gland(place), place.folder / "pose.tfm", place.folder / "arrivals"
    frame_scan = read_volume(place.data / "transperineal-case" / "1_zframe.nrrd")
    write_pose(pose, register_frame(frame_scan, load_frame()).frame_to_ras)
    send_series(place.folder / "planning", read_volume(scans.facts["planning"]), 1)
    numbers = itertools.count(2)
    watched.mkdir()

    def arrive() -> float:
        time.sleep(WATCH_BEGINS_S)
        send_series(place.folder / "sent", read_volume(scans.facts["scan"]), number := next(numbers))
        (place.folder / "sent").rename(watched / str(number))
        return time.perf_counter()

    command = ["follow", watched, "--planning", place.folder / "planning", "--target", *REAL_TARGET_RAS, "--pose", pose]
    facts = scans.facts | {"pose": pose, "target": REAL_TARGET_RAS}
    return Input(scans.title, [*command, "--scans", 1, "--wait", 30], facts, arrive=arrive)


def localize(place: Place) -> Input:
    if place.times == 1:
        volume, kind = read_volume(place.data / "transperineal-case" / "3_needle_t2.nrrd"), "Real T2"
    else:
        liver = read_volume(place.data / "backgrounds" / "TCGA-LIHC_liver_t1_vibe.nrrd").voxels.astype(np.float32)
        volume = Volume(
            ndimage.zoom(liver, np.divide((160, 320, 320), liver.shape), order=1), np.diag([-1.1, -1.1, 1.2, 1])
        )
        volume = insert_needle(volume, volume.to_ras([50, 50, 62]), volume.to_ras([106, 138, 88]))
        kind = "A simulated needle in a real liver"
    scan, size = saved(place.folder / "scan.nrrd", volume)
    return Input(f"{kind}, {size}", ["localize", scan], {"scan": scan, "shape": volume.voxels.shape})


def cores(place: Place) -> Input:
    facts = _pelvis(place.folder.parent, place.times)
    command = ["score", "--age", 66, "--psa", 6.5, "--pirads", 4, "--segmentation", facts["segmentation"]]
    title = f"One man, in the {'usual' if place.times == 1 else 'large'} pelvis"
    return Input(title, [*command, "--out", place.folder / "cores.mrk.json"], facts)


def score(place: Place) -> Input:
    table, men = place.folder / "men.csv", 2000 * place.times
    write_invented_cohort(table, men, signal=1, seed=4)
    facts = {"table": table, "men": men, "out": place.folder / "scores.csv"}
    return Input(f"{men:,} men", ["score", table, "--out", facts["out"]], facts)


def probe(place: Place) -> Input:
    nodules = [[-8, 4, 3, 11, 3], [11, -7, 2, 9, 6], [9, 12, 4, 12, 4]][: 1 if place.times == 1 else 3]
    points_mm, path = grid_points(9, 7, 4.0) if place.times == 1 else grid_points(30, 21, 2.0), place.folder / "f.csv"
    columns = as_columns(simulate(points_mm, nodules, seed=5))
    write_csv(path, list(columns), np.column_stack(list(columns.values())).tolist())
    title = f"{len(points_mm)} points, {len(nodules)} nodule{'s' * (len(nodules) > 1)}"
    return Input(title, ["probe", path], {"forces": path})


def bend(place: Place) -> Input:
    count, length_mm = (13, 42) if place.times == 1 else (130, 420)
    along_mm, path = np.linspace(0, length_mm, count), place.folder / "track.csv"
    points_mm = np.column_stack([5e-5 * along_mm**2, 0 * along_mm, along_mm])
    write_tracks(path, [Track("Case", "Track", points_mm + np.random.default_rng(6).normal(0, 0.2, (count, 3)))])
    return Input(f"20 mm beyond {count} points, {length_mm} mm", ["bend", path, "--extend", 20], {"track": path})


@functools.cache
def _forest(folder: Path) -> Path:
    save_model(folder / "forest.npz", train(generate_cases(6, seed=3), ["forest"], folds=2))
    return folder / "forest.npz"


def bend_images(place: Place) -> Input:
    (case,), folder, refined = (
        generate_cases(1, seed=7),
        place.folder / "images",
        functools.partial(finer, times=place.times),
    )
    images, model, path = case.load_images(), _forest(place.folder.parents[1]), place.folder / "plan.csv"
    assert images.segmentation and images.fibres
    (layer,), probabilities = (
        images.segmentation.layers,
        {name: refined(each) for name, each in images.probabilities.items()},
    )
    grid = next(iter(probabilities.values()))
    zooms = [*np.divide(grid.voxels.shape, images.fibres.peaks.shape[:3]), 1, 1]
    fibres = Fibres(ndimage.zoom(images.fibres.peaks, zooms, order=0, mode="nearest", grid_mode=True), grid.ijk_to_ras)
    segmentation = Anatomy([LabelLayer.of(refined(layer.labels), layer.names)])
    write_generated_images(
        folder, replace(images, probabilities=probabilities, segmentation=segmentation, fibres=fibres)
    )
    write_tracks(path, [case.plans["E1"]])
    title = f"A forest along 100 mm, in images of {' by '.join(map(str, grid.voxels.shape[::-1]))}"
    command = ["bend", path, "--plan", "--model", model, "--method", "forest", "--images", folder]
    return Input(title, command, {"track": path, "model": model, "images": folder})


INPUTS = {
    make.__name__.replace("_", "-"): make
    for make in (
        deflect,
        plan,
        zframe,
        holes,
        many_cores,
        learn,
        calibrate,
        gland,
        follow,
        localize,
        cores,
        score,
        probe,
        bend,
        bend_images,
    )
}
