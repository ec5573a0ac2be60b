"""What every panel must do, for the Tissues, Plan, Template, Holes and Follow tabs."""

import numpy as np
import qt
import slicer

from needlekit.arrays import transform_points
from needlekit.gui.selftest import PanelTest
from needlekit.gui.selftest_rules import PanelRules
from needlekit.intake.arrivals import Identity
from needlekit.localization.simulate import insert_needle
from needlekit.planning.sketch import ellipsoid
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.registration.pose import rigid
from needlekit.scene.geometry import set_points_ras
from needlekit.scene.plans import add_point_list
from needlekit.scene.scans import add_scan
from needlekit.scene.segmentations import set_segment
from needlekit.volume import Volume

POSE = rigid(np.zeros(3), np.array([0.0, 0, -130]))
NEEDLE_RAS = np.array([[11.0, 0, -45], [12.0, 0, -6]])
SHAPES = {"Prostate": ((0, 0, 0), (40, 30, 30)), "Lesion": ((10, 0, 0), 12), "Urethra": ((4, 0, 0), (6, 6, 36))}
"""Each overlaps the others."""
FRAME_SCAN = generate_frame_scan(load_frame(), POSE)
NEEDLE_SCAN = insert_needle(
    Volume(
        np.random.default_rng(0).normal(300, 10, (30, 48, 48)), rigid(np.zeros(3), [-12, -24, -30]) * [1, 1, 1.5, 1]
    ),
    *NEEDLE_RAS,
)


def add_segmentation(store=lambda mask: mask):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Segments")
    for name, shape in SHAPES.items():
        set_segment(node, name, name, (1, 0, 0), store(ellipsoid(*shape)))
    return node


def add_transform(name, matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def place_template(module):
    module.synchronize()
    pose = module.panels["Template"].parameters.pose = add_transform("Robot", POSE)
    return pose


def add_points():
    return add_point_list(slicer.mrmlScene, "Target", [10, 0, 0]), add_point_list(
        slicer.mrmlScene, "Entry", [9, 0, -90]
    )


class PlanRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Plan", "planButton"

    def add_inputs(self):
        return *add_points(), add_segmentation()


class TemplateRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Template", "registerButton"

    def add_inputs(self):
        return [add_scan(slicer.mrmlScene, FRAME_SCAN, "Z-frame", Identity())]

    def answer(self):
        """The template stays in its place without its scan, but nothing is then said of the fit."""
        return self.panel.parameters.residual and super().answer()


class HolesRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Holes", "rankButton"

    def add_inputs(self):
        pose = place_template(self.module)
        return pose, add_segmentation()

    def is_busy(self):
        return self.panel.is_busy

    def start(self):
        """It needs no click, unless a run has failed."""
        self.wait_until(lambda: self.panel.is_running or not self.is_busy())
        if not self.is_busy():
            super().start()


class FollowRules(PanelRules):
    module_name, panel_key, button_name = "NeedlePlanning", "Follow", "searchButton"

    def add_inputs(self):
        pose = place_template(self.module)
        scan = self.panel.parameters.scan = add_scan(slicer.mrmlScene, NEEDLE_SCAN, "needle", Identity())
        return scan, pose, add_points()[0]

    def is_busy(self):
        return self.panel.is_running or self.panel.holes.is_busy

    def answer(self):
        """Without a finding, the tab gives the next step."""
        return super().answer() if self.panel.sight.is_searched else ""


class AllTabsTest(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Tissues"

    def rest(self):
        self.wait_until(lambda: not (self.module.panels["Holes"].is_busy or self.module.panels["Template"].is_running))

    def work_through(self, segmentation, store=lambda volume: volume, parent=None):
        """What each tab says, and the numbers behind it."""
        frame_scan, needle_scan = (
            add_scan(slicer.mrmlScene, store(volume), name, Identity())
            for name, volume in (("Z-frame", FRAME_SCAN), ("needle", NEEDLE_SCAN))
        )
        points = add_points()
        if parent:
            for node in (segmentation, frame_scan, needle_scan):
                node.SetAndObserveTransformNodeID(parent.GetID())
            for node, point in zip(points, ([10, 0, 0], [9, 0, -90]), strict=True):
                node.SetAndObserveTransformNodeID(parent.GetID())
                set_points_ras(node, point)
        tissues, plan = self.module.show("Tissues"), self.module.show("Plan")
        self.click(plan.ui.planButton)
        template = self.module.show("Template")
        self.click(template.ui.gunConfirmedBox)
        self.click(template.ui.registerButton)
        self.rest()
        follow = self.module.show("Follow")
        self.rest()
        aim = follow.holes.ranking.straight
        follow.parameters.scan = needle_scan
        self.click(follow.ui.placeButton)
        set_points_ras(follow.outputs.get("Needle"), NEEDLE_RAS)
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.click(follow.ui.acceptButton)
        self.rest()
        advice, table = follow.holes.guidance.advice, plan.outputs.get("risks")
        return {
            "Tissues": np.array([tissues.anatomy().volumes_mm3[name] for name in SHAPES]) ** (1 / 3) / 20,
            "Plan": [float(table.GetCellText(0, 1).strip("%")) / 100, plan.ui.layersTable.rowCount],
            "Template": transform_points(template.placed().frame_to_ras, [[0, 0, 30], [30, 30, 30]]) / 10,
            "Holes": [template.template().index(aim.hole), aim.depth_mm / 50, aim.chance, aim.risks["Urethra"]],
            "Follow": [advice.chance, advice.risks["Urethra"]],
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
            for key, numbers in self.work_through(segmentation, oblique, inner).items():
                np.testing.assert_allclose(numbers, plain[key], atol=0.035, err_msg=f"{key}, {source}")

    def test_results_show_in_every_view_and_follow_an_edited_segment(self):
        segmentation = add_segmentation()
        self.work_through(segmentation)
        panels = self.module.panels
        shown = {"Plan": "path band50 band95", "Template": "Rods Holes", "Holes": "Chances Band95", "Follow": "Needle"}
        for key, roles in shown.items():
            for look in (panels[key].outputs.get(role).GetDisplayNode() for role in roles.split()):
                self.assertTrue(look.GetVisibility() and look.GetVisibility2D() and look.GetVisibility3D(), key)
        labels = [panels["Plan"].ui.risksLabel, panels["Holes"].ui.cautionsLabel, panels["Follow"].ui.detailLabel]
        for absent in ("Rectum, Bladder, Bone", "Urethra, Rectum, Bladder, Bone"):
            for label in labels:
                self.assertIn(f"Not assessed: {absent}.", label.text)
            segmentation.GetSegmentation().GetSegment("Urethra").SetName("Unknown")
            self.rest()
        self.assertEqual(panels["Tissues"].ui.segmentsTable.item(2, 0).text(), "Unknown")

    def test_no_button_is_disabled_without_saying_what_it_lacks(self):
        for key in ("Tissues", "Plan", "Template", "Holes", "Follow"):
            panel = self.module.show(key)
            plain = slicer.util.loadUI(panel.ui_path())
            for button in panel.widget.findChildren(qt.QPushButton):
                if button.visible and not button.enabled:
                    self.assertNotEqual(button.text, slicer.util.findChild(plain, button.objectName).text)
            self.assertFalse([each.objectName for each in plain.findChildren(qt.QWidget) if each.styleSheet])
