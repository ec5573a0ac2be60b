"""What every panel must do, for the Tissues and Plan tabs."""

import numpy as np
import qt
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_forms import is_shown_everywhere
from needlekit.gui.selftest_rules import PanelRules
from needlekit.gui.session import session
from needlekit.planning.sketch import ellipsoid
from needlekit.registration.pose import rigid
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_point_list
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume

SHAPES = {"Prostate": ((0, 0, 0), (40, 30, 30)), "Lesion": ((10, 0, 0), 12), "Urethra": ((4, 0, 0), (6, 6, 36))}
"""Each overlaps the others."""


def add_segmentation(store=lambda mask: mask):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Segments")
    for name, shape in SHAPES.items():
        set_segment(node, name, name, (1, 0, 0), store(ellipsoid(*shape)))
    return node


def add_transform(name, matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def add_points():
    return add_point_list(slicer.mrmlScene, "Target", [10, 0, 0]), add_point_list(
        slicer.mrmlScene, "Entry", [9, 0, -90]
    )


class PlanRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Plan", "planButton"

    def add_inputs(self):
        return *add_points(), add_segmentation()


class AllTabsTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Tissues"

    def work_through(self, segmentation, parent=None):
        """The numbers behind what each tab says."""
        points = add_points()
        if parent:
            segmentation.SetAndObserveTransformNodeID(parent.GetID())
            for node, point in zip(points, ([10, 0, 0], [9, 0, -90]), strict=True):
                node.SetAndObserveTransformNodeID(parent.GetID())
                set_points_ras(node, point)
        plan = self.module.show("Plan")
        self.click(plan.ui.planButton)
        return {
            "Tissues": np.array([session().today.anatomy.volumes_mm3[name] for name in SHAPES]) ** (1 / 3) / 20,
            "Plan": [float(plan.outputs.get("risks").GetCellText(0, 1).strip("%")) / 100, plan.ui.layersTable.rowCount],
        }

    def test_no_answer_depends_on_how_the_case_is_stored(self):
        plain = self.work_through(add_segmentation())
        turn, shift = rigid(np.radians([20, -35, 50]), [5, 6, 7]), rigid(np.radians([0, 40, 0]), [-30, 2, 90])

        def oblique(volume):
            """With its voxel axes in another order, in the coordinates under both transforms."""
            return Volume(volume.voxels.T.copy(), np.linalg.solve(shift @ turn, volume.ijk_to_ras[:, [2, 1, 0, 3]]))

        for source in ("Binary labelmap", "Closed surface"):
            slicer.mrmlScene.Clear()
            inner, segmentation = add_transform("inner", turn), add_segmentation(oblique)
            inner.SetAndObserveTransformNodeID(add_transform("outer", shift).GetID())
            segmentation.GetSegmentation().CollapseBinaryLabelmaps(False)
            segmentation.GetSegmentation().SetConversionParameter("Smoothing factor", "0")
            segmentation.GetSegmentation().CreateRepresentation(source)
            segmentation.GetSegmentation().SetSourceRepresentationName(source)
            for key, numbers in self.work_through(segmentation, inner).items():
                np.testing.assert_allclose(numbers, plain[key], atol=0.035, err_msg=f"{key}, {source}")

    def test_results_show_in_every_view_and_follow_an_edited_segment(self):
        segmentation = add_segmentation()
        self.work_through(segmentation)
        plan = self.module.show("Plan")
        self.assertTrue(all(is_shown_everywhere(plan.outputs.get(role)) for role in ("path", "band50", "band95")))
        for absent in ("Rectum, Bladder, Bone", "Urethra, Rectum, Bladder, Bone, Unknown"):
            self.assertIn(f"Not assessed: {absent}.", plan.ui.risksLabel.text)
            segmentation.GetSegmentation().GetSegment("Urethra").SetName("Unknown")
            self.settle()
        self.assertEqual(self.module.show("Tissues").ui.segmentsTable.item(2, 0).text(), "Unknown")

    def test_no_button_is_disabled_without_saying_what_it_lacks(self):
        for key in self.module.panel_classes:
            panel = self.module.show(key)
            plain = slicer.util.loadUI(panel.ui_path())
            for button in panel.widget.findChildren(qt.QPushButton):
                if button.visible and not button.enabled:
                    self.assertNotEqual(button.text, slicer.util.findChild(plain, button.objectName).text)
            self.assertFalse([each.objectName for each in plain.findChildren(qt.QWidget) if each.styleSheet])
