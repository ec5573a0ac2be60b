import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import needlekit
from needlekit.cli.output import Output
from needlekit.cli.plan import describe
from needlekit.files import replacing_files
from needlekit.planning import pelvis
from needlekit.planning.export import REPORT_FILE, SCENE_FILE, export_plan
from needlekit.planning.planner import plan_path
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.planning.settings import PlanSettings
from needlekit.volume import write_volume

SCAN_FILE, SEGMENTATION_FILE = "pelvis.nrrd", "pelvis.seg.nrrd"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("needlekit-demo"), metavar="DIR", help="(default: %(default)s)"
    )
    parser.add_argument("--no-slicer", action="store_true", help="do not open the case in Slicer")


def run(args: argparse.Namespace) -> Output:
    case, settings = pelvis.demo_case(), PlanSettings()
    anatomy = case.anatomy()
    started = time.perf_counter()
    plan = plan_path(anatomy, case.entry_ras, case.target_ras, settings)
    output = describe(plan, settings.tissues, time.perf_counter() - started)

    with replacing_files(args.out) as folder:
        write_volume(folder / SCAN_FILE, case.scan)
        write_segmentation(folder / SEGMENTATION_FILE, case.labels, pelvis.SEGMENTS)
        export_plan(folder, plan, anatomy, settings, case.scan)
    report = args.out / REPORT_FILE
    opened = not args.no_slicer and open_in_slicer(args.out.resolve())
    ending = (
        "Slicer is opening the case." if opened else f"To see it in Slicer, drop in {SCENE_FILE} and the .nrrd files."
    )
    return Output(
        output.data | {"report": report, "entry_ras": case.entry_ras, "target_ras": case.target_ras},
        f"A generated pelvis, not a patient.\n\n{output.text}\n\nThe report is {report}. {ending}",
    )


def open_in_slicer(folder: Path) -> bool:
    slicer = shutil.which(os.environ.get("SLICER") or "Slicer")
    if not slicer or (sys.platform == "linux" and not os.environ.get("DISPLAY")):
        return False
    library = Path(needlekit.__file__).parents[1]
    # A clone has the modules beside the package. A wheel has none, so Slicer shows the files.
    if modules := [
        file.parent for file in library.parent.glob("*/CMakeLists.txt") if (library / "CMakeLists.txt").exists()
    ]:
        code = "import NeedleKitSamples; NeedleKitSamples.open_sample()"
        arguments = ["--python-code", code, "--additional-module-paths", *map(str, modules)]
    else:
        arguments = [str(folder / name) for name in (SCENE_FILE, SCAN_FILE, SEGMENTATION_FILE)]
    subprocess.Popen([slicer, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    return True
