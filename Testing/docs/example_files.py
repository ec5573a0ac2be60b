"""The files that an example in the docs may name. Each is generated when an example first names it.

The liver's lesion is at 72, 20, 4. The other scans show the generated pelvis, in one of three places,
so that the examples' coordinates make sense:

| Place | The lesion's centre | Files |
|---|---|---|
| `AT_ORIGIN` | 13, -8, -2 | The demo's, and those of scoring, probing and registration |
| `ON_TABLE` | 10, 17, 50 | Those of a procedure. A needle runs from 15, 4, -87 to 14, 2.5, 35. |
| `LOW` | -28, -33, -38 | `t2.nrrd`, `zones.nii.gz` and `lesion.nii.gz` |
"""

import shutil
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import openpyxl

from needlekit.bending.folders import write_generated_case
from needlekit.bending.generated import generate_cases
from needlekit.biopsy.simulate import write_invented_cohort
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.simulate import insert_needle
from needlekit.localization.tracking.tracker import Tip
from needlekit.planning.abdomen import SEGMENTS as ABDOMEN_SEGMENTS
from needlekit.planning.abdomen import demo_abdomen
from needlekit.planning.pelvis import SEGMENTS, demo_case
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.practice import PracticeNeedle, needle_images
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.registration.pose import rigid, write_pose
from needlekit.tracks import Track, write_tracks
from needlekit.volume import Volume, write_volume
from procedure.patients import as_sent, shifted
from sites.past import Past

ROOT = Path(__file__).parents[2]
AT_ORIGIN, ON_TABLE, LOW = (0, 0, 0), (-3, 25, 52), (-41, -25, -36)
POSE = rigid(np.zeros(3), np.array([-5.4, 23.8, -117.4]))
PERIPHERAL, TRANSITION, LESION = 7, 8, 10

pelvis, abdomen = cache(demo_case), cache(demo_abdomen)


def scan(place):
    """In 30 slices of 3 mm round the gland, as is usual."""
    whole = pelvis().scan
    slab = Volume(whole.voxels[40:100:2], whole.on_grid(whole.voxels, [0, 0, 40]).ijk_to_ras * [1, 1, 2, 1])
    return shifted(slab, place)


def mask(place, new_labels):
    labels = pelvis().labels
    voxels = sum(new * (labels.voxels == old) for old, new in new_labels.items()).astype(np.uint8)
    return shifted(replace(labels, voxels=voxels), place)


@cache
def needle_scan():
    return as_sent(insert_needle(scan(ON_TABLE), (15, 4, -87), (14, 2.5, 35)))


@cache
def frame_scan():
    return generate_frame_scan(load_frame(), POSE)


def image(make, *arguments):
    return lambda path: write_volume(path, make(*arguments))


def segmentation(path, place=AT_ORIGIN, labels=tuple(SEGMENTS)):
    write_segmentation(path, mask(place, {each: each for each in labels}), {each: SEGMENTS[each] for each in labels})


def send(folder, volume, number, description, **tags):
    tags = {"PatientID": "1", "PatientName": "Generated", "SeriesTime": f"09{number:02}00"} | tags
    send_series(folder, volume, number, SeriesDescription=description, SeriesDate="20260101", **tags)


def dicom(folder):
    """Series 5 is the planning scan, and series 12 has a needle in two echoes."""
    send(folder, scan(ON_TABLE), 5, "t2_tse_tra")
    for echo in (1, 2):
        send(folder / str(echo), needle_scan(), 12, "needle", EchoNumbers=echo, EchoTime=4 * echo)


def archive(folder):
    send(folder, frame_scan(), 1, "COVER TEMPLATE")
    send(folder, scan(ON_TABLE), 2, "COVER PROSTATE")
    send(folder, needle_scan(), 3, "GUIDANCE")


def liver_archive(folder):
    send(folder, abdomen().scan, 1, "planning")
    send(folder, as_sent(insert_needle(abdomen().scan, (40, 96, 4), (66, 34, 4))), 2, "needle")


def frames(folder):
    """Of a needle that comes to the lesion at the origin."""
    folder.mkdir()
    needle = PracticeNeedle(Tip(pelvis().target_ras, np.array([0.0, 0, 1])), np.zeros(3))
    for number, planes in enumerate(needle_images(needle, 0)[0], start=1):
        write_volume(folder / f"{number}.nrrd", planes[0])


def tracks(path):
    rng, depths_mm, made = np.random.default_rng(0), np.arange(0, 101, 5.0), []
    for case in ("phantomA", "P07", "P08"):
        shared_mm = rng.normal(0, 2, 2)
        for name in "123":
            aside_mm = np.outer((depths_mm / 100) ** 1.5, shared_mm + rng.normal(0, 1, 2))
            made.append(Track(case, name, np.column_stack([aside_mm, depths_mm])))
    write_tracks(path, made)


def bending_cases(folder):
    for case in generate_cases(2, 3, seed=1):
        write_generated_case(folder / case.name, case)


def workbook(write_table):
    def write(path):
        write_table(table := path.with_suffix(".txt"))
        book = openpyxl.Workbook()
        for line in table.read_text(encoding="utf-8-sig").splitlines():
            book.active.append(line.split(","))
        book.save(path)

    return write


def closed_case(number):
    return lambda path: Past(path, number).needle().fire().close()


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


cohort = partial(write_invented_cohort, count=400, signal=1)
forces = partial(shutil.copyfile, ROOT / "Resources" / "Examples" / "probing-forces.csv")

FILES = {
    "Resources/Examples": partial(shutil.copytree, ROOT / "Resources" / "Examples"),
    "needlekit-demo/pelvis.seg.nrrd": segmentation,
    "needlekit-demo/pelvis.nrrd": image(lambda: pelvis().scan),
    "labels.nii.gz": image(mask, AT_ORIGIN, {PERIPHERAL: 1, LESION: 1, TRANSITION: 2}),
    "gland.seg.nrrd": partial(segmentation, labels=(PERIPHERAL, TRANSITION)),
    "earlier.nrrd": image(scan, AT_ORIGIN),
    "adc.nrrd": image(scan, AT_ORIGIN),
    "lesion.nrrd": image(mask, AT_ORIGIN, {LESION: 1}),
    "lesion.seg.nrrd": partial(segmentation, labels=(LESION,)),
    "today.nrrd": image(scan, ON_TABLE),
    "frames": frames,
    "t2.nrrd": image(scan, LOW),
    "zones.nii.gz": image(mask, LOW, {PERIPHERAL: 1, TRANSITION: 2}),
    "lesion.nii.gz": image(mask, LOW, {LESION: 3}),
    "zframe.nrrd": image(frame_scan),
    "pose.tfm": lambda path: write_pose(path, POSE),
    "motion.tfm": lambda path: write_pose(path, rigid(np.zeros(3), np.array([1.0, 0, 2]))),
    "case.seg.nrrd": partial(segmentation, place=ON_TABLE),
    "planning.nrrd": image(scan, ON_TABLE),
    "clean.nrrd": image(scan, ON_TABLE),
    "needle.nrrd": image(needle_scan),
    "scan.nrrd": image(needle_scan),
    "new.nrrd": image(needle_scan),
    "dicom": dicom,
    "planning-dicom": lambda folder: send(folder, scan(ON_TABLE), 2, "COVER PROSTATE"),
    "inbox": Path.mkdir,
    "archive/case-12": archive,
    "results.csv": text("jar,length_mm,cancer_mm,gleason\n1,15,6,3+4\n"),
    "archive/liver-3": liver_archive,
    "liver.nrrd": image(lambda: abdomen().scan),
    "liver.seg.nrrd": lambda path: write_segmentation(
        path, abdomen().labels, {label: (name, (0.5, 0.5, 0.5)) for label, name in ABDOMEN_SEGMENTS.items()}
    ),
    "CASE": closed_case(1),
    "NeedleKit cases": lambda folder: closed_case(2)(folder / "case"),
    "replays": lambda folder: Past(folder / "case", 3).needle(replayed=True),
    "tracks.csv": tracks,
    "new-cases": bending_cases,
    "cohort.xlsx": workbook(cohort),
    "cohort.csv": cohort,
    "forces.xlsx": workbook(forces),
    "forces.csv": forces,
}
