from dataclasses import replace

import numpy as np
import slicer

from NeedleGuidanceLib.selftests.guidance_test import TAGS, GuidanceTest
from needlekit.arrays import transform_points
from needlekit.intake.roles import ScanRole
from needlekit.planning.gun import Gun
from needlekit.planning.segmentation_files import write_segmentation
from needlekit.procedure.actions import CheckFrame, SetEquipment
from needlekit.registration.pose import rigid
from needlekit.volume import Volume, read_volume

TO_EARLIER = rigid(np.radians([0, 0, 8]), np.array([30.0, -40.0, 55.0]))
LESION_RAS = np.array([11.0, 13.0, 50.0])
LAST_MONTH = replace(TAGS, frame_of_reference_uid="2.25.7", study_date="20251201", description="t2 diagnostic")


def layers(view_name):
    content = slicer.app.layoutManager().sliceWidget(view_name).mrmlSliceCompositeNode()
    ids = content.GetBackgroundVolumeID(), content.GetForegroundVolumeID()
    return [slicer.mrmlScene.GetNodeByID(each).GetName() for each in ids if each]


class VisitsTest(GuidanceTest):
    panel_key = "Anatomy"

    def prepare_with_lesion(self, earlier):
        """The lesion is drawn on the earlier scan before the day."""
        node = self.arrive(earlier, "Last month", LAST_MONTH)
        self.open("Anatomy")
        slicer.util.setSliceViewerLayers(background=node)
        self.step.ui.lesionButton.click()
        self.click_in_slice("Red", *transform_points(TO_EARLIER, np.add(LESION_RAS, [[-5, 0, 0], [5, 0, 0]])))
        self.rest()
        case = self.real_data() / "transperineal-case"
        self.arrive(read_volume(case / "1_zframe.nrrd"), "Z-frame")
        self.session.do(CheckFrame(), SetEquipment({"gun": Gun(confirmed=True)}))

    def arrive_with_lesion(self, earlier):
        self.prepare_with_lesion(earlier)
        self.arrive(read_volume(self.real_data() / "transperineal-case" / "2_planning_t2.nrrd"), "Today")
        self.assertEqual(
            [scan.role for scan in self.state.scans], [ScanRole.EARLIER, ScanRole.FRAME, ScanRole.PLANNING]
        )

    def test_last_months_lesion_is_aimed_at_after_two_approvals(self):
        today = read_volume(self.real_data() / "transperineal-case" / "2_planning_t2.nrrd")
        self.arrive_with_lesion(Volume(today.voxels, TO_EARLIER @ today.ijk_to_ras))
        self.assertIn("Check the automatic outlines", self.answer)
        self.screenshot("visits-outlines")
        self.press("approve")
        self.assertIn("Check that Last month fits", self.answer)
        self.assertEqual(self.centres(), {})

        self.step.ui.fadeSlider.value = 50
        self.rest()
        self.assertEqual(layers("Red"), ["Today", "Last month, registered"])
        self.screenshot("visits-fade")
        self.press("compare")
        self.assertEqual((layers("Red"), layers("Yellow")), (["Today"], ["Last month, registered"]))
        self.screenshot("visits-side-by-side")

        self.press("approveLink")
        self.assertEqual((self.step.key, layers("Yellow")), ("Targets", ["Today"]))
        (ranking,) = self.session.rankings.all()
        np.testing.assert_allclose(ranking.target.centre_ras, LESION_RAS, atol=1)
        self.assertGreater(ranking.target.error_mm, 1)
        self.assertNotIn(None, ranking.chosen.risks.values())
        self.screenshot("visits-targets")
        # Slicer's own export takes what is in the subject hierarchy.
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        outlines = hierarchy.GetItemByDataNode(slicer.util.getNode("Automatic outlines"))
        self.assertEqual(hierarchy.GetNumberOfItemChildren(outlines), len(self.state.segmentations[-1].segments))
        self.assertTrue(hierarchy.GetItemByDataNode(slicer.util.getNode("Last month, registered")))

        # A landmark registers again, and that must be approved again.
        self.open("Anatomy")
        self.press("landmark")
        self.click_in_slice("Red", transform_points(TO_EARLIER, LESION_RAS))
        self.click_in_slice("Red", LESION_RAS)
        self.rest()
        self.assertEqual((len(self.state.landmarks_ras), self.centres()), (1, {}))
        self.press("approveLink")
        np.testing.assert_allclose(*self.centres().values(), LESION_RAS, atol=1.5)

        self.open("Anatomy")
        self.press("compare")
        self.press("lesion")
        self.assertIn("This draws on Last month", self.answer)
        self.assertEqual(layers("Yellow"), ["Last month"])

    def test_another_mans_lesion_is_not_aimed_at(self):
        self.arrive_with_lesion(read_volume(min((self.real_data() / "prostates").glob("*_t2.nrrd"))))
        self.press("approve")
        self.assertIn("Last month could not be registered", self.answer)
        self.assertFalse(self.step.ui.approveLinkButton.enabled)
        self.assertEqual(self.centres(), {})

    def test_a_few_clicks_draw_an_organ_and_the_editor_spares_the_lesion(self):
        scan, _segmentation = self.plan()
        self.open("Anatomy")
        for name, y_mm in (("urethra", 8), ("rectum", -25)):
            self.press(name)
            self.click_in_slice("Red", (5, y_mm, -15), (5, y_mm, 0), (5, y_mm, 15))
            self.rest()
        drawn = self.state.segmentations[-1]
        self.assertEqual(drawn.scan_id, self.state.scans[0].id)
        self.assertEqual([each.name.split()[0] for each in drawn.segments], ["Urethra", "Rectum"])

        table = self.step.ui.segmentsTable
        table.selectRow(table.rowCount - 1)
        self.step.ui.editButton.click()
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        self.assertEqual((editor.currentSegmentID(), editor.sourceVolumeNode()), (drawn.segments[-1].id, scan))
        settings = editor.mrmlSegmentEditorNode()
        self.assertEqual(settings.GetOverwriteMode(), settings.OverwriteNone)
        slicer.util.selectModule(self.module_name)

    def test_a_file_of_automatic_outlines_keeps_its_errors(self):
        labels = Volume(np.pad(np.ones((4, 4, 4), np.uint8), 1), np.eye(4))
        write_segmentation(path := self.folder / "o.seg.nrrd", labels, {1: ("Rectum", (1, 0, 0))}, {1: 2.5})
        slicer.util.loadSegmentation(str(path))
        self.rest()
        self.assertEqual([each.error_mm for each in self.state.segmentations[0].segments], [2.5])
