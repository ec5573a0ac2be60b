import numpy as np
import qt
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.session import session
from needlekit.planning.sketch import ellipsoid
from needlekit.planning.tissues import Tissues, read_priors, write_priors
from needlekit.procedure.actions import Configure
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_demo_case
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume, write_volume
from NeedlePlanningLib.tissues_tab import AVOID, DRAWN, NAME, PRESET


class TissuesTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Tissues"

    def row(self, name):
        self.settle()
        table = self.ui.segmentsTable
        return [table.item(row, NAME).text() for row in range(table.rowCount)].index(name)

    def plan(self):
        tab = self.module.show("Plan")
        self.click(tab.ui.planButton)
        self.module.show("Tissues")
        return tab

    def test_segments_get_priors_from_their_names(self):
        add_demo_case(slicer.mrmlScene)
        table = self.ui.segmentsTable
        self.assertEqual(table.cellWidget(self.row("Pelvic floor"), PRESET).currentText, "pelvic floor")
        self.assertEqual(table.item(self.row("Urethra"), AVOID).checkState(), qt.Qt.Checked)
        self.screenshot("tissues")
        self.assert_every_control_has_a_tooltip()

    def test_an_edited_prior_shows_what_is_drawn_changes_the_plan_and_survives(self):
        _, segmentation, *_ = add_demo_case(slicer.mrmlScene)
        plan_tab, table = self.plan(), self.ui.segmentsTable
        before = plan_tab.parameters.answer
        self.ui.priorsSection.collapsed = False
        table.selectRow(self.row("Fat"))
        self.ui.distributionBox.activated(1)
        self.ui.meanBox.value = 43
        self.ui.sdBox.value = 80
        self.assertTrue(table.item(self.row("Fat"), DRAWN).text().startswith("82 kPa"))
        self.assertNotEqual(plan_tab.parameters.answer, before)
        self.screenshot("tissues-editing")
        segmentation.GetSegmentation().GetSegment("Segment_2").SetName('Zoë\'s "fat"; <50%> | x')
        self.save_and_reopen()
        self.assertTrue(table.item(self.row('Zoë\'s "fat"; <50%> | x'), DRAWN).text().startswith("82 kPa"))

    def test_an_unticked_segmentation_stays_unticked_in_a_saved_scene(self):
        _, segmentation, *_ = add_demo_case(slicer.mrmlScene)
        self.settle()
        self.ui.segmentationsSelector.uncheck(segmentation)
        self.save_and_reopen()
        self.assertEqual(session().binding.segmentations.used_nodes(), [])

    def test_a_choice_outlives_a_tick_and_a_new_mask_inherits_none(self):
        def add_mask():
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
            set_segment(node, "Segment_1", "Segment_1", (1, 0, 0), ellipsoid((0, 0, 0), 10))
            return node

        mask, table, selector = add_mask(), self.ui.segmentsTable, self.ui.segmentationsSelector
        table.cellWidget(self.row("Segment_1"), PRESET).currentText = "rectum"
        for change, rows in ((selector.uncheck, 1), (selector.check, 2)):
            self.settle()
            change(mask)
            self.settle()
            self.assertEqual(table.rowCount, rows)
        self.assertEqual(table.cellWidget(self.row("Segment_1"), PRESET).currentText, "rectum")
        slicer.mrmlScene.RemoveNode(mask)
        add_mask()
        self.assertEqual(table.cellWidget(self.row("Segment_1"), PRESET).currentText, "unknown")

    def test_the_shown_scan_is_outlined_and_approved_and_one_of_noise_is_refused(self):
        def outline(scan):
            slicer.util.setSliceViewerLayers(background=scan, fit=True)
            self.click(self.ui.outlineButton)
            self.wait_until(lambda: None not in session().state.outlining.values())
            self.settle()

        self.assertFalse(self.ui.outlineButton.enabled)
        outline(slicer.util.addVolumeFromArray(np.random.default_rng(0).random((20, 90, 90), np.float32)))
        self.assertTrue(self.ui.outlineLabel.text)
        self.assertEqual((session().state.segmentations, self.ui.approveButton.visible), ((), False))
        outline(slicer.util.loadVolume(str(self.real_data() / "backgrounds" / "ProstateX-0004_t2_tra.nrrd")))
        self.screenshot("tissues-outlines")
        self.assertIn("estimate", self.ui.outlineLabel.text)
        self.assertIsNotNone(session().today.gland)
        self.click(self.ui.approveButton)
        self.assertEqual([each.is_estimate for each in session().state.segmentations], [False])

    def test_a_prior_that_cannot_be_is_refused(self):
        add_demo_case(slicer.mrmlScene)
        self.ui.segmentsTable.selectRow(self.row("Fat"))
        self.ui.meanBox.value = -5
        self.settle()
        self.assertIn("above 0", self.panel.error)
        self.assertEqual((self.ui.meanBox.value, session().today.tissues.chosen), (18, {}))

    def test_choices_are_saved_to_a_file_and_loaded_again(self):
        add_demo_case(slicer.mrmlScene)
        plan_tab, table, path = self.plan(), self.ui.segmentsTable, self.folder / "priors.json"
        table.item(self.row("Pelvic floor"), AVOID).setCheckState(qt.Qt.Checked)
        table.cellWidget(self.row("Fat"), PRESET).currentText = "liver"
        self.settle()
        self.assertIn("Pelvic floor over 99%", plan_tab.parameters.answer)
        self.answer_file_dialog(path)
        self.click(self.ui.saveButton)
        self.assertEqual(read_priors(path)["Fat"].preset, "liver")
        self.click(self.ui.resetButton)
        self.assertEqual(table.cellWidget(self.row("Fat"), PRESET).currentText, "fat")
        self.answer_file_dialog(path)
        self.click(self.ui.loadButton)
        self.assertEqual(table.cellWidget(self.row("Fat"), PRESET).currentText, "liver")

    def test_a_priors_file_brings_the_entry_error_of_its_setting(self):
        plan_tab = self.module.panels["Plan"]
        session().do(Configure(session().state.settings.in_scenario("paper")))
        write_priors(self.folder / "priors.json", Tissues())
        self.answer_file_dialog(self.folder / "priors.json")
        self.click(self.ui.loadButton)
        self.module.show("Plan")
        self.assertEqual((plan_tab.ui.scenarioBox.currentText, plan_tab.ui.angleBox.value), ("Patient", 2.2))

    def test_two_files_unnamed_segments_stay_apart_and_a_click_shows_one(self):
        nodes = [slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode") for _ in range(2)]
        for node, width_mm in zip(nodes, (30, 8), strict=True):
            set_segment(node, "Segment_1", "Segment_1", (1, 0, 0), ellipsoid((0, 0, width_mm), width_mm))
        table, row = self.ui.segmentsTable, self.row("Segment_1 of file 2")
        table.cellWidget(row, PRESET).currentText = "lesion"
        table.cellClicked(row, NAME)
        self.assertAlmostEqual(slicer.util.getNode("vtkMRMLSliceNodeRed").GetSliceOffset(), 8, delta=1)
        self.assertEqual(session().today.tissues["Segment_1"].preset, "soft tissue")
        slicer.mrmlScene.RemoveNode(nodes[0])
        self.assertEqual(table.cellWidget(self.row("Segment_1"), PRESET).currentText, "lesion")
        self.assertEqual(table.rowCount, 2)

    def test_a_file_its_header_or_a_code_says_what_a_numbered_segment_is(self):
        ball = ellipsoid((0, 0, 0), 20)
        write_volume(path := self.folder / "hip_left.nii", Volume(ball.voxels.astype(np.uint8) * 7, ball.ijk_to_ras))
        node, table = slicer.util.loadSegmentation(str(path)), self.ui.segmentsTable
        segment = node.GetSegmentation().GetNthSegment(0)

        def tissue(name=""):
            return table.cellWidget(self.row(name or segment.GetName()), PRESET).currentText

        self.assertEqual(tissue("hip_left"), "bone")
        node.SetName("mask")
        self.assertEqual(tissue(), "unknown")
        self.assertIn("not assessed", self.ui.hintLabel.text)
        segment.SetTerminology("Some list~SCT^123037004^Anatomical Structure~SCT^89837001^Bladder~^^~Regions~^^~^^")
        self.assertEqual((tissue(), session().today.tissues.hints), ("bladder", {segment.GetName(): "bladder"}))
        table.cellWidget(0, PRESET).currentText = "peripheral zone"
        self.save_and_reopen()
        self.assertEqual(table.cellWidget(0, PRESET).currentText, "peripheral zone")

        slicer.mrmlScene.Clear()
        plain, names = path.read_bytes(), b'<LabelTable><Label Key="7">rectum</Label></LabelTable>'
        header = plain[:108] + np.float32(352 + 96).tobytes() + plain[112:348] + np.int32([1, 96, 0]).tobytes()
        (self.folder / "total.nii").write_bytes(header + names.ljust(88) + plain[352:])
        segment = slicer.util.loadSegmentation(str(self.folder / "total.nii")).GetSegmentation().GetNthSegment(0)
        self.assertEqual(tissue(), "rectum")

    def test_a_few_clicks_on_a_bare_scan_make_a_case_to_plan_on(self):
        scan, *others = add_demo_case(slicer.mrmlScene)
        for node in others:
            slicer.mrmlScene.RemoveNode(node)
        slicer.util.setSliceViewerLayers(background=scan, fit=True)
        self.click(self.ui.glandButton)
        self.assertIn("opposite corners", self.ui.hintLabel.text)
        self.click_in_slice("Red", (-24, -19, 0), (24, 19, 0))
        self.click(self.ui.lesionButton)
        self.click_in_slice("Red", (7, -8, 0), (19, -8, 0))
        volumes_mm3 = session().today.anatomy.volumes_mm3
        self.assertAlmostEqual(volumes_mm3["Lesion (sketch)"], np.pi / 6 * 12**3, delta=200)
        width, height, length = self.panel.parameters.gland_box.GetSize()
        np.testing.assert_allclose([width, height], [48, 38], atol=2)
        self.assertAlmostEqual(volumes_mm3["Prostate (sketch)"], np.pi / 6 * width * height * length, delta=300)
        self.screenshot("tissues-sketch")

        tab = self.module.show("Plan")
        self.click(tab.ui.placeTargetButton)
        self.click_in_slice("Red", (13, -8, 0))
        self.click(tab.ui.placeEntryButton)
        self.click_in_slice("Green", (10, 0, -88))
        self.click(tab.ui.planButton)
        self.assertEqual(tab.ui.layersTable.item(2, 0).text(), "Lesion (sketch)")
        self.panel.parameters.lesion_line.SetNthControlPointPositionWorld(1, [-3, -8, 0])
        self.settle()
        self.assertEqual(tab.ui.layersTable.rowCount, 2)

        # As after the gland has moved: the lesion is still drawn where its line is.
        moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(moved, np.eye(4) + 6 * np.eye(4, k=3))
        self.panel.parameters.sketch.SetAndObserveTransformNodeID(moved.GetID())
        set_points_ras(self.panel.parameters.lesion_line, [[0, 0, 0], [10, 0, 0]])
        self.settle()
        centre_ras = session().today.anatomy.voxel_centres_ras("Lesion (sketch)").mean(axis=0)
        np.testing.assert_allclose(centre_ras, [5, 0, 0], atol=0.2)
