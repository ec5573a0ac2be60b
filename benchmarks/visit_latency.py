"""From today's scan to a plan for a lesion of an earlier scan, on the real case, with no pause for the two approvals.

python Testing/run_selftests.py benchmarks/visit_latency.py
"""

import os
import time

from NeedleGuidanceLib.selftests.test_visits import TO_EARLIER, VisitsTest
from needlekit.gui.worker import worker_for
from needlekit.volume import Volume, read_volume

RUNS = 3


def main() -> None:
    panel = VisitsTest()
    panel.setUp()
    today = read_volume(panel.real_data() / "transperineal-case" / "2_planning_t2.nrrd")
    panel.prepare_with_lesion(Volume(today.voxels, TO_EARLIER @ today.ijk_to_ras))
    panel.wait_until(lambda: not worker_for(is_long=True).is_busy)
    started = time.perf_counter()
    panel.arrive(today, "Today")
    shown = time.perf_counter()
    panel.press("approve")
    panel.press("approveLink")
    assert panel.session.rankings.all()
    print(
        f"Outlined and registered at {shown - started:.2f} s, planned at {time.perf_counter() - started:.2f} s. "
        f"Load {os.getloadavg()[0]:.1f}."
    )
    panel.doCleanups()


for _ in range(RUNS):
    main()
