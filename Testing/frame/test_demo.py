import os
from pathlib import Path

import pytest

from needlekit.case_folders import CASES_VARIABLE
from needlekit.procedure.catalog import SITE_FOLDER_VARIABLE
from needlekit.procedure.owner import Procedure


def test_the_demo_goes_from_a_bare_scan_to_the_report_and_keeps_to_its_folder(command, tmp_path):
    out = tmp_path / "demo"
    command.text("plan", "--entry", 0, 0, -90, "--target", 0, 0, 0, "--out", out)  # As the demo of 0.1.0 left it.
    demo = command.json("demo", "--out", out, "--no-slicer")
    assert not list(out.glob("*.vtp")) and list(out.glob("plan/*.vtp"))
    assert "transition zone" in demo["steps"][1]["sentence"]
    assert "3+4" in Path(demo["report"]).read_text(encoding="utf-8").replace(" ", "")
    case = command.json("case", demo["case"])
    assert case["closed"] and len(case["cores"]) == 1
    assert case["needles"][-1]["miss_mm"] < 5.5  # The lesion's radius.

    assert not [name for name in (CASES_VARIABLE, SITE_FOLDER_VARIABLE) if Path(os.environ[name]).exists()]
    assert "practice" in command.refusal("site-learn", demo["case"])

    again = command.json(
        "plan", out / "pelvis.seg.nrrd", "--entry", *demo["entry_ras"], "--target", *demo["target_ras"]
    )
    assert again["miss95_mm"] == pytest.approx(demo["miss95_mm"])
    assert {"Skin", "Fat", "Pelvic floor", "Lesion"} <= {layer["segment"] for layer in again["layers"]}
    assert None not in again["touch_probability"].values()
    assert (out / "plan" / "report.html").read_text(encoding="utf-8").count("data:image/png") == 2


@pytest.mark.parametrize("place", [".", "case"])
def test_the_demo_never_writes_over_a_patients_case(command, tmp_path, place):
    Procedure.new().keep_in(tmp_path / place)
    assert "another case" in command.refusal("demo", "--out", tmp_path, "--no-slicer")
