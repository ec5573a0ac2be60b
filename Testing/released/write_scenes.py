"""Has 68797d0 save the scenes in `files`, and note what its panels showed. See files/README.md."""

# These are the modules of 68797d0, some of which have moved.
# ruff: noqa: I001

import csv
import json
import os
import sys
import unittest
from pathlib import Path

import numpy as np
import slicer

from needlekit.gui.selftest import PanelTest
from needlekit.localization.simulate import insert_needle
from needlekit.planning.pelvis import demo_case
from needlekit.probing.simulate import example_columns
from needlekit.procedure.arrivals import Identity
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.procedure.pose import rigid
from needlekit.procedure.record import write_report
from needlekit.scene.geometry import points_ras, set_points_ras
from needlekit.scene.plans import add_demo_case, add_point_list
from needlekit.scene.probing import add_table
from needlekit.scene.procedure_scans import add_scan
from needlekit.volume import Volume

POSE = rigid(np.radians([1.5, -1, 2]), np.array([2.0, 1.0, -135.0]))
PATIENT = Identity("PRACTICE", "2.25.2")
PELVIS = demo_case()
ROUND_THE_GLAND = np.s_[42:92:2, 32:98, 42:108]


def cropped(scan, kji):
    ijk = kji[::-1]
    to_whole = np.diag([*(each.step or 1 for each in ijk), 1.0])
    to_whole[:3, 3] = [each.start for each in ijk]
    return Volume(scan.voxels[kji], scan.ijk_to_ras @ to_whole)


def coarse(scan, step):
    """With few grey levels, which compress well."""
    return Volume((np.round(scan.voxels / step) * step).astype(np.int16), scan.ijk_to_ras)


def needle_scan(path_ras, gland_shift_mm=0):
    scan = cropped(PELVIS.scan, ROUND_THE_GLAND)
    shifted = Volume(scan.voxels, rigid(np.zeros(3), np.array([0, 0, gland_shift_mm])) @ scan.ijk_to_ras)
    with_needle = insert_needle(shifted, *path_ras)
    return coarse(Volume(800 * with_needle.voxels, with_needle.ijk_to_ras), 40)


def texts(panel):
    labels = {name: getattr(panel.ui, f"{name}Label", None) for name in ("answer", "cautions", "detail")}
    return {name: label.text for name, label in labels.items() if label}


def aim(chosen):
    return {"hole": chosen.hole, "depth_mm": chosen.depth_mm, "bevel_deg": chosen.bevel_deg, "chance": chosen.chance}


class Scenes(PanelTest):
    module_name, panel_key = "NeedlePlanning", "Tissues"

    def open(self, key, module_name="NeedlePlanning"):
        self.panel = slicer.util.getModuleWidget(module_name).show(key)
        self.ui = self.panel.ui
        self.settle()
        return self.panel

    def add_pelvis(self):
        whole, segmentation, *points = add_demo_case(slicer.mrmlScene, PELVIS)
        slicer.mrmlScene.RemoveNode(whole)
        self.settle()
        return segmentation, *points

    def save(self, name, shown):
        self.settle()
        self.assertTrue(slicer.util.saveScene(str(Path(name).resolve())))
        path = Path("expected.json")
        expected = json.loads(path.read_text()) if path.exists() else {}
        text = json.dumps(expected | {name: shown()}, indent=1, default=lambda array: array.tolist())
        path.write_text(text + "\n")

    def begin_procedure(self):
        self.template, self.holes, self.follow = (self.module.panels[key] for key in ("Template", "Holes", "Follow"))
        segmentation, *points = self.add_pelvis()
        for node in points:
            slicer.mrmlScene.RemoveNode(node)
        add_scan(slicer.mrmlScene, coarse(cropped(PELVIS.scan, ROUND_THE_GLAND), 40), "3: t2 planning", PATIENT)
        return segmentation

    def rest(self):
        self.wait_until(lambda: not (self.holes.is_busy or self.follow.is_running))

    def press(self, button):
        self.assertTrue(button.isVisibleTo(self.panel.widget), f"{button.objectName} {texts(self.panel)}")
        self.click(button)
        self.rest()
        self.assertEqual(self.panel.error, "")

    def path(self, hole, depth_mm, deviation_mm=(0, 0)):
        """The last 60 mm of a needle that is `deviation_mm` aside at 100 mm."""
        placed = self.template.placed()
        depths_mm, index = np.array([depth_mm - 60, depth_mm]), placed.template.index(hole)
        local = np.column_stack([np.outer(depths_mm / 100, deviation_mm), depths_mm])
        return placed.exits_ras[index] + local @ placed.axes_ras[index]

    def scan_arrives(self, name, row, gland_shift_mm):
        """With a needle that follows the plan of the target in that row, a little aside."""
        self.holes.select(row)
        self.rest()
        planned = self.holes.ranking.chosen
        path_ras = self.path(planned.hole, planned.depth_mm, (1.5, -1))
        node = add_scan(slicer.mrmlScene, needle_scan(path_ras, gland_shift_mm), name, PATIENT)
        self.wait_until(lambda: self.follow.parameters.scan == node)
        self.rest()
        print(name, "true", path_ras[-1], "found", points_ras(self.follow.outputs.get("Needle")), texts(self.follow))
        return path_ras

    def mark(self, path_ras):
        self.click(self.follow.ui.placeButton)
        for point in path_ras:
            self.follow.outputs.get("Needle").AddControlPointWorld(*point)
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.rest()

    def procedure_shown(self):
        self.rest()
        template, follow, gun = self.template, self.follow, self.template.gun()
        write_report(self.folder / "report.html", gun, follow.record.insertions)
        tissues = self.module.panels["Tissues"]
        return {
            "template": template.template().name,
            "frame_to_ras": template.placed().frame_to_ras,
            "gun": {name: getattr(gun, name) for name in ("throw_mm", "notch_mm", "dead_tip_mm", "confirmed")},
            "skin_mm": template.skin_mm(),
            "skin_landmark_ras": points_ras(template.outputs.get("Skin")),
            "tissues": {name: tissues.tissues()[name].preset for name in tissues.anatomy().names},
            "gland_motion": follow.gland.motion,
            "selected": self.holes.ranking.target.name,
            "targets": [
                {
                    "name": each.target.name,
                    "ras": each.target.centre_ras,
                    "own_hole": each.target.hole,
                    "straight": aim(each.straight),
                    "chosen": aim(each.chosen),
                }
                for each in self.holes.guidance.rankings
            ],
            "record": list(csv.DictReader((self.folder / "report.csv").read_text("utf-8-sig").splitlines())),
            "marked_needle": {
                "scan": follow.parameters.scan.GetName(),
                "stage": follow.parameters.stage,
                "hole": follow.parameters.hole,
                "ends_ras": points_ras(follow.outputs.get("Needle")),
            },
            "texts": {panel.key: texts(panel) for panel in (template, self.holes, follow)},
        }

    def test_1_procedure(self):
        segmentation = self.begin_procedure()
        segmentation.GetSegmentation().GetSegment("Segment_6").SetName("Segment_6")
        self.settle()
        self.ui.segmentsTable.cellWidget(5, 1).currentText = "rectum"

        self.open("Template")
        frame_scan = cropped(generate_frame_scan(load_frame(), POSE), np.s_[0:14, 10:102, 34:126])
        add_scan(slicer.mrmlScene, coarse(frame_scan, 20), "2: Z-frame", PATIENT)
        self.press(self.ui.registerButton)
        self.ui.skinKnownBox.click()
        self.ui.skinBox.value, self.ui.throwBox.value = 14, 19
        self.press(self.ui.gunConfirmedBox)

        self.open("Holes")
        points = add_point_list(slicer.mrmlScene, "Target", [[-12, -10, -5], [10, 6, 10]])
        for index, name in enumerate(["Left apex", "Right base"]):
            points.SetNthControlPointLabel(index, name)
        self.rest()
        self.ui.targetsTable.cellClicked(2, 0)
        self.rest()
        self.ui.aimsTable.cellClicked(2, 0)
        self.rest()

        self.open("Follow").parameters.is_following = True
        self.settle()
        self.scan_arrives("5: needle 1", 0, 4)
        self.press(self.ui.moveButton)
        self.press(self.ui.acceptButton)
        self.press(self.ui.coreButton)
        self.mark(self.scan_arrives("6: needle 2", 1, 4))
        self.press(self.ui.acceptButton)
        self.scan_arrives("7: needle 3", 2, 4)
        self.assertEqual((self.follow.parameters.stage, self.follow.sight.motion), ("pending", None))
        self.save("procedure.mrb", self.procedure_shown)

    def test_2_procedure_site(self):
        self.begin_procedure()
        self.open("Template")
        pose = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Robot")
        slicer.util.updateTransformMatrixFromArray(pose, POSE)
        self.ui.poseSelector.setCurrentNode(pose)
        # The file dialog would give a whole path, which the scene would keep.
        self.template._use_template(Path("site-template.json"))
        self.press(self.ui.skinButton)
        self.template.outputs.get("Skin").AddControlPointWorld(*self.path("C,4", 22)[1])
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.press(self.ui.gunConfirmedBox)
        self.open("Follow").parameters.is_following = True
        self.rest()
        self.scan_arrives("5: needle 1", 0, 0)
        self.press(self.ui.acceptButton)
        self.save("procedure-site.mrb", self.procedure_shown)

    def test_3_results(self):
        _segmentation, entry, target = self.add_pelvis()
        settings = {
            "Plan": {"diameter_mm": 1.6, "bevel_is_known": True, "bevel_direction_deg": 90.0, "samples": 300},
            "Biopsy": {"age": "66", "psa": "6,5", "pirads": "5", "budget_percent": 3.0},
            "Bending": {"is_measured": True, "extend_mm": 30.0},
            "FindNeedle": {"radius_mm": 25.0, "min_confidence": 0.4, "subject": "S1"},
            "Probing": {"threshold": 0.6, "placement": "landmarks"},
        }
        panels = []

        def set_up(key, module_name="NeedlePlanning", **inputs):
            panels.append(self.open(key, module_name))
            for name, value in (settings[key] | inputs).items():
                self.panel.parameters.setValue(name, value)

        def run(button):
            self.click(button)
            self.assertEqual(self.panel.error, "")

        def add_markups(kind, name, points):
            node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", name)
            set_points_ras(node, points)
            return node

        set_up("Plan", entry=entry, targets=target)
        run(self.ui.planButton)
        set_up("Biopsy", targets=target)
        run(self.ui.placeButton)
        depths_mm = np.arange(0, 43, 3.5)
        track = add_markups("Curve", "Track", np.column_stack([depths_mm**2 / 400, 0 * depths_mm, depths_mm]))
        set_up("Bending", path=track)
        run(self.ui.predictButton)
        scan = needle_scan(np.array([[12.0, -5, -60], [13, -8, -2]]))
        node = slicer.util.addVolumeFromArray(scan.voxels, scan.ijk_to_ras, "Confirmation scan")
        set_up("FindNeedle", "NeedleLocalization", scan=node)
        run(self.ui.findButton)
        landmarks = add_markups("Fiducial", "Landmarks", [(-16, 0, -12), (16, 0, -12), (-16, 0, 12)])
        forces = add_table(slicer.mrmlScene, "Generated forces", example_columns())
        set_up("Probing", "ProbingAnalysis", table=forces, landmarks=landmarks)
        run(self.ui.findButton)

        def shown(panel):
            values = {name: panel.parameters.getValue(name) for name in panel.parameters.allParameters}
            inputs = {name: node for name, node in values.items() if isinstance(node, slicer.vtkMRMLNode)}
            results = {role: panel.outputs.get(role) for role in panel.outputs.roles()}
            return {
                "settings": {name: values[name] for name in settings[panel.key]},
                "inputs": {name: node.GetName() for name, node in inputs.items()},
                "results": {role: node.GetName() for role, node in results.items()},
                "points_ras": {
                    node.GetName(): points_ras(node).round(3)
                    for node in (*inputs.values(), *results.values())
                    if node.IsA("vtkMRMLMarkupsNode") and node.GetNumberOfControlPoints() < 20
                },
                "texts": texts(panel),
            }

        self.save("results.mrb", lambda: {panel.key: shown(panel) for panel in panels})


os.chdir(os.environ["FILES"])
outcome = unittest.TextTestRunner(sys.stdout, verbosity=2).run(unittest.defaultTestLoader.loadTestsFromTestCase(Scenes))
slicer.util.exit(0 if outcome.wasSuccessful() else 1)
