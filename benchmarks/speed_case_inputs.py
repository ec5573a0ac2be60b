"""More of the files that speed.py times on: those of a case, from its scans to what the site learns."""

import functools
import shutil
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from speed_calls import accept_needles
from speed_inputs import REAL_GLAND_RAS, REAL_TARGET_RAS, Input, Place, finer, holes, learn, real_scan, saved

from needlekit.dicom import Series
from needlekit.intake.addresses import LOOPBACK, TITLE
from needlekit.intake.practice_scanner import send_series
from needlekit.intensity import scale_intensity
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.tracking.tracker import Tip
from needlekit.localization.tracking.transforms import scan_planes
from needlekit.planning import abdomen
from needlekit.planning.gun import Gun
from needlekit.planning.pelvis import demo_case
from needlekit.planning.segmentation_files import read_anatomy, write_segmentation
from needlekit.practice import SEQUENCE
from needlekit.procedure import actions, needles
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.owner import Procedure
from needlekit.procedure.state import Equipment, Pose
from needlekit.registration.pose import read_pose
from needlekit.tracks import Track, write_tracks
from needlekit.volume import read_volume

FRAMES = 10


def segment(place: Place) -> Input:
    scan, size = real_scan(place, "2_planning_t2")
    command = ["segment", scan, "--out", place.folder / "organs.seg.nrrd"]
    return Input(f"Real, {size}", command, {"scan": scan, "is_usual": place.times == 1})


def register(place: Place) -> Input:
    (today, size), (earlier, _size) = real_scan(place, "2_planning_t2"), real_scan(place, "3_needle_t2")
    facts = {"planning": today, "earlier": earlier, "centre": REAL_GLAND_RAS}
    return Input(f"Two real scans, {size}", ["register", earlier, today, "--point", *REAL_GLAND_RAS], facts)


def angled(place: Place) -> Input:
    given = holes(place)
    command = [{"--template": "--guide", "brigham": "example"}.get(str(word), word) for word in given.command]
    return replace(given, command=command)


def freehand(place: Place) -> Input:
    case, outlines = abdomen.demo_abdomen(), place.folder / "liver.seg.nrrd"
    segments = {label: (name, (0.7, 0.4, 0.4)) for label, name in abdomen.SEGMENTS.items()}
    write_segmentation(outlines, finer(case.labels, place.times), segments)
    scan, size = saved(place.folder / "liver.nrrd", finer(case.scan, place.times))
    command = ["plan", outlines, "--guide", "freehand", "--volume", scan, "--lesion", "Lesion"]
    return Input(f"A liver lesion and the skin, in {size}", command, {"scan": scan, "segmentation": outlines})


def send_when_heard(facts: dict[str, Any]) -> float:
    """The receiver may still be starting. Returns the time at which the sending that succeeded began."""
    for _ in range(100):
        started = time.perf_counter()
        if subprocess.run(facts["send"], capture_output=True).returncode == 0:
            return started
        time.sleep(0.2)
    raise TimeoutError("The receiver did not take the series.")


def receive(place: Place) -> Input:
    """DCMTK's `storescu` is the scanner. It is found beside `dcmdump`, since pynetdicom installs one too."""
    scan, folder = read_volume(place.data / "transperineal-case" / "2_planning_t2.nrrd"), place.folder / "sent"
    scan = replace(scan, voxels=np.tile(scan.voxels, (place.times, 1, 1)))
    send_series(folder, scan, 1, SeriesDescription="localizer")
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    storescu = Path(shutil.which("dcmdump") or "dcmdump").with_name("storescu")
    send = list(map(str, [storescu, "-aec", TITLE, "--scan-directories", LOOPBACK, port, folder]))

    command = ["receive", place.folder / "received", "--port", port, "--scans", 1, "--wait", 10]
    facts = {"send": send, "port": port, "out": place.folder / "kept"}
    return Input(
        f"{len(scan.voxels)} slices of 320 by 320", command, facts, arrive=functools.partial(send_when_heard, facts)
    )


def track(place: Place) -> Input:
    case, rng, scale = demo_case(), np.random.default_rng(9), place.times**0.5
    sequence = replace(SEQUENCE, pixels=round(SEQUENCE.pixels * scale), pixel_mm=SEQUENCE.pixel_mm / scale)
    tip, body, frames = Tip(case.target_ras, np.array([1.0, 0, 0])), scale_intensity(case.scan), []
    for number in range(FRAMES):
        needle = SimulatedRod(tip.ras + 2 * (number - FRAMES) * tip.direction, tip.direction, 150)
        image = sequence.scan(body, scan_planes(tip)["PLANE_0"], needle, np.zeros(3), rng)[0]
        frames.append(saved(place.folder / f"{number}.nrrd", image)[0])
    return Input(f"{FRAMES} frames of {sequence.pixels} by {sequence.pixels}", ["track", *frames], {"frames": frames})


def replay(place: Place) -> Input:
    frame, planning, needle = map(read_volume, sorted((place.data / "transperineal-case").glob("*.nrrd")))
    series = [(frame, "COVER TEMPLATE"), (planning, "COVER PROSTATE"), *[(needle, "GUIDANCE")] * place.times]
    for number, (scan, name) in enumerate(series, start=1):
        send_series(place.folder / "dicom", scan, number, SeriesDescription=name)
    facts: dict[str, Any] = {"folder": place.folder / "dicom", "target": REAL_TARGET_RAS}
    title = "Real, with one needle scan" if place.times == 1 else f"That needle scan {place.times} times"
    return Input(title, ["replay", facts["folder"], "--target", *REAL_TARGET_RAS], facts, has_panel=False)


@functools.cache
def _closed_case(place: Place) -> tuple[Path, str]:
    facts, procedure = learn(place).facts, Procedure.new(Equipment(gun=Gun(confirmed=True)))
    procedure.do(actions.GivePose(Pose(read_pose(facts["pose"]))))
    planning = procedure.receive(Series(description="COVER PROSTATE"), read_volume(facts["scan"]))
    assert planning
    outlines = segmentation_of(read_anatomy([facts["segmentation"]]), "Pelvis", planning.id)
    procedure.do(actions.ConfirmScan(planning.id), actions.SetSegmentation(outlines))
    accept_needles(procedure, facts["needles"])
    for row in procedure.state.insertions:
        procedure.do(needles.core_from_needle(procedure, row.scan_id))
    procedure.do(actions.CloseCase())
    procedure.keep_in(place.folder)
    return place.folder, f"{len(facts['needles'])} needles, each with its scan and core"


def case(place: Place) -> Input:
    folder, title = _closed_case(replace(place, folder=place.folder.with_name("closed")))
    return Input(title, ["case", folder], {"case": folder})


def case_report(place: Place) -> Input:
    given, out = case(place), place.folder / "report"
    return Input(given.title, [*given.command, "--out", out], given.facts | {"out": out})


def site_learn(place: Place) -> Input:
    rng, depths_mm, tracks = np.random.default_rng(10), np.arange(0, 101, 5.0), []
    for patient in range(10 * place.times):
        shared_mm = rng.normal([2, -1], 2)
        for name in "1234":
            aside_mm = np.outer((depths_mm / 100) ** 1.5, rng.normal(shared_mm, 1.5))
            tracks.append(Track(f"P{patient}", name, np.column_stack([aside_mm, depths_mm])))
    write_tracks(path := place.folder / "tracks.csv", tracks)
    command = ["site-learn", path, "--out", place.folder / "site"]
    return Input(f"{len(tracks)} needles of {10 * place.times} patients", command, {"tracks": path})


CASE_INPUTS = {
    make.__name__.replace("_", "-"): make
    for make in (segment, register, angled, freehand, receive, track, replay, case, case_report, site_learn)
}
