import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import needlekit
from needlekit.cli.case import check_saved, write_documents
from needlekit.cli.output import Output, show_progress
from needlekit.cli.plan import describe
from needlekit.demonstration import Demonstration
from needlekit.files import replacing_files
from needlekit.planning.export import export_plan
from needlekit.planning.pelvis import SEGMENTS
from needlekit.planning.plan_folder import plan_files
from needlekit.planning.planner import plan_path
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.planning.settings import PlanSettings
from needlekit.procedure.printing.report_folder import check_report_folder
from needlekit.samples import pelvis_and_frame_scan
from needlekit.volume import write_volume

SCAN_FILE, SEGMENTATION_FILE, FRAME_FILE = "pelvis.nrrd", "pelvis.seg.nrrd", "zframe.nrrd"
CASE_FOLDER, PLAN_FOLDER = "case", "plan"
OPEN_CASE = (
    "import pathlib, slicer; module = slicer.util.getModuleWidget('NeedleGuidance');"
    " module.show('Report').session.resume(pathlib.Path({!r}))"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("needlekit-demo"), metavar="DIR", help="(default: %(default)s)"
    )
    parser.add_argument("--no-slicer", action="store_true", help="do not open the case in Slicer")


def run(args: argparse.Namespace) -> Output:
    demonstration, earlier_plan = Demonstration(), plan_files(args.out)
    procedure = demonstration.procedure
    for folder in [args.out / CASE_FOLDER] if earlier_plan else [args.out / CASE_FOLDER, args.out]:
        check_report_folder(procedure, folder)
    pelvis, frame_scan = pelvis_and_frame_scan()
    steps = demonstration.run(pelvis, frame_scan, show_progress)

    anatomy, settings, started = pelvis.anatomy(), PlanSettings(), time.perf_counter()
    plan = plan_path(anatomy, pelvis.entry_ras, pelvis.target_ras, settings)
    plan_data = describe(plan, settings.tissues, time.perf_counter() - started).data

    with replacing_files(args.out, outdated=[*earlier_plan, f"{CASE_FOLDER}/*.npy"]) as folder:
        write_documents(folder, procedure, demonstration.rankings)
        procedure.keep_in(folder / CASE_FOLDER)
        check_saved(procedure)
        write_volume(folder / SCAN_FILE, pelvis.scan)
        write_volume(folder / FRAME_FILE, frame_scan)
        write_segmentation(folder / SEGMENTATION_FILE, pelvis.labels, SEGMENTS)
        export_plan(folder / PLAN_FOLDER, plan, anatomy, settings, pelvis.scan)
    report, case = args.out / "report.html", args.out / CASE_FOLDER
    is_opening = not args.no_slicer and open_in_slicer(args.out.resolve())
    lines = [
        "A transperineal biopsy of a generated pelvis, not a patient.\n",
        *(f"{number}. {title}: {sentence}" for number, (title, sentence) in enumerate(steps, start=1)),
        f"\nThe report is {report}. A single path to the same lesion is planned in {args.out / PLAN_FOLDER}.",
        "Slicer is opening it."
        if is_opening
        else f"To see it in Slicer, click Resume in Needle Guidance, and choose {case}.",
    ]
    data = {"report": report, "case": case, "entry_ras": pelvis.entry_ras, "target_ras": pelvis.target_ras}
    return Output(plan_data | data | {"steps": [each._asdict() for each in steps]}, "\n".join(lines))


def open_in_slicer(folder: Path) -> bool:
    slicer = shutil.which(os.environ.get("SLICER") or "Slicer")
    if not slicer or (sys.platform == "linux" and not os.environ.get("DISPLAY")):
        return False
    library = Path(needlekit.__file__).parents[1]
    # A clone has the modules beside the package. A wheel has none, so Slicer shows the files.
    if modules := [
        file.parent for file in library.parent.glob("*/CMakeLists.txt") if (library / "CMakeLists.txt").exists()
    ]:
        code = OPEN_CASE.format(str(folder / CASE_FOLDER))
        arguments = ["--python-code", code, "--additional-module-paths", *map(str, modules)]
    else:
        arguments = [str(folder / name) for name in (SCAN_FILE, SEGMENTATION_FILE)]
    subprocess.Popen([slicer, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    return True
