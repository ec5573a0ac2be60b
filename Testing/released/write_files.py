"""Has 68797d0 write the files in `files` that are not scenes, and note what it read in them. See files/README.md."""

# These are the modules of 68797d0, some of which have moved.
# ruff: noqa: I001

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from needlekit.bending.generated import generate_case, generate_cases
from needlekit.biopsy.simulate import write_invented_cohort
from needlekit.deflection.priors import Prior
from needlekit.files import write_versioned
from needlekit.localization.cases import Label, read_case, save_case
from needlekit.localization.model import SHIPPED
from needlekit.localization.simulate import insert_needle
from needlekit.planning.tissues import Tissue, Tissues, write_priors
from needlekit.procedure.catalog import device_file
from needlekit.procedure.frame import load_frame
from needlekit.procedure.pose import rigid, write_pose
from needlekit.tracks import write_tracks
from needlekit.volume import Volume

NEEDLE_RAS = np.array([[0.0, 18, 10], [42, 36, 20]])


def needlekit(*arguments):
    command = [sys.executable, "-m", "needlekit.cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def write_equipment():
    shutil.copy(device_file("templates", "brigham"), "brigham-template.json")
    shutil.copy(device_file("frames", "brigham"), "brigham-frame.json")
    frame = {"name": "Site's small frame", "rod_diameter_mm": 4, "rods_mm": load_frame().rods_mm * 0.75}
    write_versioned(Path("site-frame.json"), "frame", 1, frame)
    holes = ["A,-1,5,0,30,5,0,50,150", "A,0,0,0,30,0,0,50,150", "B,-1,5,-5,30,5,-5,50,140", "B,0,0,-5,30,0,-2,34,140"]
    Path("slicetracker.csv").write_text("\n".join(["Site's plate", *holes, ""]))
    pose = rigid(np.radians([1.5, -1, 2]), np.array([2.0, 1.0, -135.0]))
    write_pose(Path("pose.tfm"), pose)
    return {"pose.tfm": pose.tolist()}


def write_site_priors():
    chosen = {
        "Segment_6": Tissue.of("rectum"),
        "Läsion": Tissue("lesion", Prior("truncated-normal", 55.0, 12.0), False),
        "Spacer": Tissue("soft tissue", Prior("fixed", 4.0, 0.0), True),
    }
    write_priors(Path("priors.json"), Tissues(chosen, correlation=0.3))
    return {"priors.json": {name: asdict(tissue) for name, tissue in chosen.items()}}


def write_biopsy_model(scratch):
    write_invented_cohort(scratch / "cohort.csv", 1200, 1.0)
    needlekit("score-train", scratch / "cohort.csv", "--out", scratch, "--repeats", 1, "--name", "Invented men")
    shutil.copy(scratch / "model.json", "biopsy-model.json")
    men = ["age,psa,volume,pirads,t_stage,dre,zone", "75,5,35,5,1,0,PZ", "62,9,70,3,2,1,TZ", "66,6.5,45,4,1,0,PZ"]
    Path("men.csv").write_text("\n".join([*men, ""]))
    keys = ("p_sb_dominant", "p_missed", "p_missed_interval", "recommendation")
    scores = needlekit("score", "men.csv", "--model", "biopsy-model.json")
    return {"biopsy-model.json": [{key: score[key] for key in keys} for score in scores]}


def write_bending_model(scratch):
    write_tracks(scratch / "tracks.csv", [track for case in generate_cases(5, 5) for track in case.tracks])
    kinds = ["ols", "forest", "ffnn"]
    needlekit("bend-train", scratch / "tracks.csv", "--out", "bending-model.npz", "--folds", 2, "--models", *kinds)
    write_tracks(Path("track.csv"), generate_case("Unseen", tracks=1, seed=99).tracks)
    tips = {}
    for method in ("straight", "kriging", *kinds):
        (tip,) = needlekit("bend", "track.csv", "--extend", 20, "--model", "bending-model.npz", "--method", method)
        tips[method] = {key: tip[key] for key in ("tip_mm", "tip95_mm")}
    return {"bending-model.npz": tips}


def write_localization(scratch):
    for seed, subject in enumerate(["S2", "S1"]):
        gel = Volume(np.random.default_rng(seed).normal(300, 8, (20, 56, 56)), np.diag([1.1, 1.1, 1.5, 1]))
        scan = insert_needle(gel, *NEEDLE_RAS)
        scan = Volume((100 * scan.voxels / np.median(scan.voxels)).astype(np.int16), scan.ijk_to_ras)
        place = save_case(scratch / "cases", scan, [Label(NEEDLE_RAS)], subject)
    shutil.copytree(place, "training-case", dirs_exist_ok=True)
    needlekit("train", scratch / "cases", "--out", scratch / "tuned", "--steps", 1)
    Path("localization-model").mkdir(exist_ok=True)
    shutil.copy(scratch / "tuned" / "model.json", "localization-model")
    for name in ("finder.onnx", "refiner.onnx"):
        assert (scratch / "tuned" / name).stat().st_size == (SHIPPED / name).stat().st_size
        shutil.copy(SHIPPED / name, scratch / "tuned")
    (found,) = needlekit("localize", "training-case/scan.nrrd", "--model", scratch / "tuned")
    return {
        "training-case": {"mask_voxels": int(read_case(Path("training-case/case.json")).mask.sum())},
        "localization-model": [{key: each[key] for key in ("tip_ras", "confidence")} for each in found["needles"]],
    }


if __name__ == "__main__":
    os.chdir(os.environ["FILES"])
    expected = write_equipment() | write_site_priors()
    for write in (write_biopsy_model, write_bending_model, write_localization):
        with tempfile.TemporaryDirectory() as folder:
            expected |= write(Path(folder))
    Path("expected-files.json").write_text(json.dumps(expected, indent=1) + "\n")
