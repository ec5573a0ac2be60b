"""From a series' last image to its needle and the gland's shift in the panel, on the generated pelvis.

python Testing/run_selftests.py benchmarks/scanner_latency.py
"""

import os
import time

from NeedleGuidanceLib.selftests.guidance_test import needle_scan, shifted
from NeedleGuidanceLib.selftests.test_scanner import ScannerTest
from needlekit.intake.practice_scanner import send_series
from needlekit.procedure.steps import gland_link
from needlekit.volume import Volume

SCANS = 4


def time_series(panel: ScannerTest, usual: Volume, number: int) -> None:
    folder, count = panel.folder / str(number), len(panel.state.scans)
    send_series(folder, shifted(usual, [0.3 * number, 1, 0]), number, PatientName="Practice^Patient")
    sending = time.perf_counter()
    panel.call("storescu", *folder.iterdir())
    sent = time.perf_counter()
    panel.wait_until(lambda: len(panel.state.scans) > count)
    arrived, scan = time.perf_counter(), panel.state.scans[-1]
    panel.wait_until(lambda: scan.id in panel.state.marks and gland_link(panel.state, scan))
    shown = time.perf_counter()
    # A refusal takes another path, and another time.
    panel.assertEqual(panel.state.marks[scan.id].found, 1)
    link = gland_link(panel.state, scan)
    panel.assertIsNotNone(link and link.motion)
    print(
        f"{len(usual.voxels)} slices: sent in {sent - sending:.2f} s, in the case {arrived - sent:.2f} s later, "
        f"needle and shift at {shown - sent:.2f} s. Load {os.getloadavg()[0]:.1f}."
    )
    panel.rest()


def main() -> None:
    panel = ScannerTest()
    panel.setUp()
    panel.plan()
    panel.switch_on()
    whole = needle_scan()
    usual = Volume(whole.voxels[30:90:2], whole.on_grid(whole.voxels, [0, 0, 30]).ijk_to_ras * [1, 1, 2, 1])
    for number in range(1, SCANS + 1):
        time_series(panel, usual, number)
    panel.doCleanups()


main()
