"""Times the Probing Analysis module in real Slicer: on the example, and with ten times the rows and the voxels.

python Testing/run_selftests.py benchmarks/probing_panel.py
"""

import numpy as np
import slicer

from needlekit.arrays import Array
from needlekit.gui.heartbeat import watch
from needlekit.gui.selftest_forms import finer_case
from needlekit.probing.simulate import as_columns, example_columns, grid_points, simulate
from needlekit.scene.plans import add_demo_case
from needlekit.scene.probing import add_table


def curves_as_text() -> dict[str, Array]:
    """600 presses of 100 readings, as Slicer's own reader leaves a CSV file."""
    columns = {name: np.repeat(values, 100) for name, values in as_columns(simulate(grid_points(25, 24, 1.5))).items()}
    shares = np.tile(np.linspace(0.01, 1, 100), 600)
    columns |= {"indentation_mm": 8 * shares, "force_n": columns["force_n"] * shares**1.5}
    return {name: values.round(5).astype(str) for name, values in columns.items()}


def measure(columns: dict[str, Array], repeats: tuple[int, int, int]) -> None:
    slicer.mrmlScene.Clear()
    case = finer_case(repeats)
    add_table(slicer.mrmlScene, "Forces", columns)
    watch(lambda: add_demo_case(slicer.mrmlScene, case))
    panel = slicer.util.getModuleWidget("ProbingAnalysis").show("Probing")
    watch(lambda: (panel.parameters.setValue("x_towards", "right"), panel.parameters.setValue("y_towards", "base")))
    for press in ("first", "second"):
        took = watch(panel.ui.findButton.click)
        print(f"{len(columns['x_mm'])} rows, {case.labels.voxels.shape[::-1]}, {press} press: {took}")
    print(panel.parameters.answer, panel.error)


slicer.util.mainWindow().resize(1366, 768)
measure(example_columns(), (1, 1, 1))
measure(curves_as_text(), (3, 2, 2))
