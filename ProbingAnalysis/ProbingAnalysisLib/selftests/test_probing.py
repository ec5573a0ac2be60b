import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_forms import is_shown_everywhere, other_forms
from needlekit.gui.selftest_rules import PanelRules
from needlekit.gui.session import session
from needlekit.planning.pelvis import LESION_RAS
from needlekit.probing import wording
from needlekit.probing.analysis import analyse
from needlekit.probing.simulate import EXAMPLE_NODULES, as_columns, example_columns, grid_points, simulate
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.scene.plans import add_demo_case, add_point_list
from needlekit.scene.probing import add_table, table_columns
from needlekit.scene.segmentations import anatomy_of
from needlekit.tables import write_csv
from ProbingAnalysisLib.parameters import TOWARDS

GRID = grid_points(9, 7, 4.0)
CORNERS = np.array([(-16, 0, -12), (16, 0, -12), (-16, 0, 12)])
X, Y, TOP, SIZE, _ = EXAMPLE_NODULES[0]


def choose(box, index):
    box.currentIndex = index
    box.activated(index)


class ProbingTest(PanelTest):
    module_name, panel_key = "ProbingAnalysis", "Probing"

    def centres(self):
        return points_ras(self.panel.outputs.get("centres"))

    def assert_no_result(self):
        self.settle()
        self.assertEqual((self.ui.resultBox.visible, self.panel.outputs.roles()), (False, []))

    def find_by_landmarks(self):
        self.click(self.ui.exampleButton)
        choose(self.ui.placementBox, 2)
        self.assertEqual((self.ui.findButton.enabled, self.ui.findButton.text), (False, "Place the landmarks"))
        self.click(self.ui.placeButton)
        self.landmarks = self.panel.parameters.landmarks
        set_points_ras(self.landmarks, CORNERS)
        self.click(self.ui.findButton)

    def find_on_the_prostate(self):
        scan, segmentation, *points = add_demo_case(slicer.mrmlScene)
        for node in points:
            slicer.mrmlScene.RemoveNode(node)
        slicer.util.setSliceViewerLayers(background=scan, fit=True)
        add_table(
            slicer.mrmlScene, "Simulated forces", as_columns(simulate(grid_points(11, 7, 3.0), [(11, -2, 2, 12, 3)]))
        )
        self.settle()
        self.assertEqual((self.ui.findButton.enabled, self.ui.findButton.text), (False, "Say which way x and y run"))
        choose(self.ui.x_towardsBox, TOWARDS.index("right"))
        choose(self.ui.y_towardsBox, TOWARDS.index("base"))
        self.click(self.ui.findButton)
        return segmentation

    def test_the_form_in_which_the_prostate_is_stored_moves_no_nodule(self):
        segmentation = self.find_on_the_prostate()
        before = self.centres()
        for form in other_forms(segmentation, "zone|Lesion"):
            self.assert_no_result()
            self.click(self.ui.findButton)
            np.testing.assert_allclose(self.centres(), before, atol=1, err_msg=f"{form}. {self.panel.error}")

    def test_nodules_join_the_targets_once_and_remove_none(self):
        self.find_by_landmarks()
        add_point_list(slicer.mrmlScene, "Target", np.array([1, 2, 3]))
        for _ in range(2):
            self.module.show("Probing")
            self.click(self.ui.sendButton)
            np.testing.assert_allclose(points_ras(session().binding.targets.node), [[1, 2, 3], *self.centres()])

    def test_a_file_gives_the_library_s_answer_and_the_methods_switch(self):
        self.assertEqual((self.ui.findButton.enabled, self.ui.findButton.text), (False, "Load or choose the forces"))
        measured = simulate(GRID)
        columns = as_columns(measured)
        write_csv(self.folder / "forces.csv", list(columns), zip(*columns.values(), strict=True))
        self.answer_file_dialog(self.folder / "forces.csv")
        self.click(self.ui.loadButton)
        self.click(self.ui.findButton)
        self.assertEqual(self.ui.answerLabel.text, wording.answer(analyse(measured)))
        self.assertEqual((self.ui.sendButton.enabled, self.ui.sendButton.text), (False, "Place the grid to send"))
        self.screenshot("probing-unplaced")
        outputs = self.panel.outputs
        self.assertTrue(all(is_shown_everywhere(outputs.get(role)) for role in ("outline", "centres", "points")))
        self.ui.rowBox.value = 2
        plotted = slicer.util.arrayFromTableColumn(outputs.get("row"), "Measured")
        np.testing.assert_allclose(plotted, columns["force_n"][9:18])

        choose(self.ui.methodBox, 1)
        self.wait_until(lambda: self.ui.resultBox.visible)
        self.assertIn("paper's method", self.ui.remarksLabel.text)
        self.assertFalse(self.ui.missedButton.visible)

    def plotted_chart(self):
        view = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode")
        return slicer.mrmlScene.GetNodeByID(view.GetPlotChartNodeID())

    def test_the_force_map_shows_every_point_in_its_band_and_a_ring_round_the_nodule(self):
        self.click(self.ui.exampleButton)
        self.click(self.ui.findButton)
        self.ui.rowBox.value = 1
        self.assertIn("Row 1", self.plotted_chart().GetTitle())
        self.save_and_reopen()
        self.click(self.ui.mapButton)
        self.screenshot("probing-force-map")
        chart, given = self.plotted_chart(), example_columns()
        forces = dict(zip(zip(given["x_mm"], given["y_mm"], strict=True), given["force_n"], strict=True))
        self.assertTrue(chart.GetLegendVisibility())
        for series in map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes())):
            columns = dict(table_columns(series.GetTableNode()))
            places = np.column_stack([columns[series.GetXColumnName()], columns[series.GetYColumnName()]])
            places = places[np.isfinite(places[:, 1])]
            if series.GetName() == "Nodule found":
                np.testing.assert_allclose(np.linalg.norm(places - (X, Y), axis=1), SIZE / 2, atol=1)
                continue
            lower, upper = map(float, series.GetName().split()[::2])
            for place in places:
                self.assertTrue(lower - 0.005 <= forces.pop(tuple(place)) <= upper + 0.005)
        self.assertEqual((forces, series.GetName()), ({}, "Nodule found"))

    def test_the_force_map_of_a_real_phantom_has_both_inclusions(self):
        slicer.util.loadTable(str(self.real_data() / "palpation" / "phantom_two_inclusions.csv"))
        self.panel.parameters.probe_diameter_mm = 6.3
        self.click(self.ui.findButton)
        self.screenshot("probing-phantom")
        self.assertEqual((self.plotted_chart().GetTitle(), self.ui.nodulesTable.rowCount), ("Measured force", 2))

    def test_on_the_prostate_the_nodule_is_scored_and_sent_to_planning(self):
        segmentation = self.find_on_the_prostate()
        self.assertEqual(self.panel.parameters.placement, "prostate")
        self.assertLess(np.linalg.norm(self.centres()[0] - LESION_RAS), 6)
        self.assertTrue(anatomy_of([self.panel.outputs.get("outline")]).contains("Nodules", self.centres()[0]))
        self.screenshot("probing")
        self.click(self.ui.missedButton)
        self.screenshot("probing-missable")

        self.ui.truthSelector.setCurrentNode(segmentation)
        self.assert_no_result()
        self.click(self.ui.findButton)
        self.assertRegex(self.ui.remarksLabel.text, r"I1 0\.\d+; I2 \d+%.*true nodules found, 100%")
        centres = self.centres()
        self.click(self.ui.sendButton)
        sent_id = session().state.selected
        np.testing.assert_allclose(session().today.target(sent_id).centre_ras, centres[0])

        self.module.show("Probing")
        choose(self.ui.x_towardsBox, TOWARDS.index("left"))
        self.assert_no_result()
        self.assertIn("out of date", session().today.target(sent_id).name)
        self.click(self.ui.findButton)
        self.assertLess(self.centres()[0][0], 0)
        segmentation.GetSegmentation().RemoveSegment("Segment_10")
        self.assert_no_result()

    def test_landmarks_count_in_world_space_and_a_saved_scene_reopens_whole(self):
        self.find_by_landmarks()
        np.testing.assert_allclose(self.centres()[0], (X, TOP + SIZE / 2, Y), atol=1)
        before, matrix = self.centres()[0], np.eye(4)
        matrix[:3] = np.column_stack([Rotation.from_rotvec((0.3, 0.5, 0.1)).as_matrix(), (20, -9, 31)])
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(transform, matrix)
        self.landmarks.SetAndObserveTransformNodeID(transform.GetID())
        self.assert_no_result()
        self.click(self.ui.findButton)
        np.testing.assert_allclose(self.centres()[0], matrix[:3] @ [*before, 1], atol=1e-3)

        answer = self.ui.answerLabel.text
        self.save_and_reopen()
        self.assertEqual((self.ui.answerLabel.text, self.ui.nodulesTable.rowCount), (answer, 1))
        self.assertTrue(self.ui.sendButton.enabled)
        self.ui.rowBox.value = 7
        self.assertIn("Row 7", self.panel.outputs.get("chart").GetTitle())
        self.answer_file_dialog(self.folder)
        self.click(self.ui.exportButton)
        self.assertIn(answer, (self.folder / "report.html").read_text("utf-8"))
        (self.folder / "taken" / "probability.nrrd").mkdir(parents=True)
        self.answer_file_dialog(self.folder / "taken")
        self.click(self.ui.exportButton)
        self.assertIn("Cannot write", self.panel.error)
        self.assertEqual((self.ui.answerLabel.text, len(list((self.folder / "taken").iterdir()))), (answer, 1))
        self.panel.parameters.table.SetCellText(3, 4, "0.4")
        self.assert_no_result()

    def test_a_table_of_text_in_millinewtons_is_read_and_a_useless_one_is_explained(self):
        forces = [f"{1000 * force:.1f}" for force in simulate(grid_points(9, 1, 4.0), []).forces_n]
        (self.folder / "row.csv").write_text("X,Force (mN)\n" + "\n".join(map("{},{}".format, range(0, 36, 4), forces)))
        table = slicer.util.loadTable(str(self.folder / "row.csv"))
        self.click(self.ui.findButton)
        self.assertIn("No nodule was found", self.ui.answerLabel.text)
        self.assertIn("could have been missed", self.ui.remarksLabel.text)
        self.assertEqual((self.ui.sendButton.enabled, self.ui.rowBox.visible), (False, False))
        for row in range(9):
            table.SetCellText(row, 1, "5")
        self.assert_no_result()
        self.click(self.ui.findButton)
        self.assertIn("all the same", self.panel.error)

    def test_the_example_uses_its_own_probe_and_not_one_typed_for_another_table(self):
        columns = as_columns(simulate(GRID, probe_diameter_mm=6.3, indentation_mm=2))
        add_table(slicer.mrmlScene, "Other rig", {name: columns[name] for name in ("x_mm", "y_mm", "force_n")})
        self.panel.parameters.probe_diameter_mm, self.panel.parameters.indentation_mm = 6.3, 2.0
        self.click(self.ui.findButton)
        self.assertIn("probe 6.3 mm, indentation 2.0 mm", self.ui.remarksLabel.text)
        self.click(self.ui.exampleButton)
        self.click(self.ui.findButton)
        self.assertIn("probe 2 mm, indentation 8.0 mm", self.ui.remarksLabel.text, self.panel.error)
        self.assertAlmostEqual(self.centres()[0, 2], TOP + SIZE / 2, delta=1.5)

    def test_cancelling_leaves_nothing(self):
        self.click(self.ui.exampleButton)
        self.click(self.ui.findButton, wait=False)
        self.ui.cancelButton.click()
        self.assertFalse(self.panel.is_running)
        self.assert_no_result()


class ProbingRules(PanelRules):
    module_name, panel_key, button_name = "ProbingAnalysis", "Probing", "findButton"

    def add_inputs(self):
        return [add_table(slicer.mrmlScene, "Forces", as_columns(simulate(GRID)))]
