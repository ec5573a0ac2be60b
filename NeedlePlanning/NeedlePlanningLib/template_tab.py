"""The Template tab: where the template is, how far the skin is, and which gun is in hand."""

from pathlib import Path
from typing import Annotated, Any

import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from needlekit.errors import InputError
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_file, set_text, start_placing
from needlekit.planning.gun import Gun
from needlekit.procedure.case import skin_distance_mm
from needlekit.procedure.catalog import device_files
from needlekit.procedure.frame import load_frame
from needlekit.procedure.template import PlacedTemplate, Template, dump_template, load_template, undump_template
from needlekit.procedure.zframe import FrameFit, register_frame
from needlekit.scene.changes import stamp
from needlekit.scene.geometry import matrix_to_world, points_ras, volume_in_world
from needlekit.scene.procedure_models import show_holes, show_rods
from needlekit.scene.procedure_scans import is_frame_scan, scans, show_scan
from NeedlePlanningLib.offers import offer_once


@parameterNodeWrapper
class TemplateParameters:
    frame_scan: slicer.vtkMRMLScalarVolumeNode
    frame: str = "brigham"
    """A known frame's name, or a file."""
    template: str = "brigham"
    holes: str
    """Every hole of a template that was chosen, so that the scene opens anywhere."""
    pose: slicer.vtkMRMLTransformNode
    residual: str
    skin_is_known: bool = False
    skin_mm: Annotated[float, WithinRange(0, 150)] = 10.0
    throw_mm: Annotated[float, WithinRange(0, 50)] = Gun.throw_mm
    notch_mm: Annotated[float, WithinRange(2, 40)] = Gun.notch_mm
    dead_tip_mm: Annotated[float, WithinRange(0, 20)] = Gun.dead_tip_mm
    confirmed_lengths: str
    """The gun's lengths when the user confirmed them."""


class TemplateTab(Panel):
    key = "Template"
    Parameters = TemplateParameters
    worker_module = "needlekit.procedure.zframe"

    def setup(self) -> None:
        ui = self.ui
        self._default_template = dump_template(load_template())
        self.on_click(ui.registerButton, self._register)
        self.on_click(ui.skinButton, self._place_skin)
        self.on_click(ui.gunConfirmedBox, self._toggle_confirmed)
        self.on_click(ui.nextButton, lambda: self.module.panels["Holes"].show_planning_scan())
        self.on_click(ui.templateFileButton, lambda: self._use_template(choose_file(_("Template"), "*.json *.csv")))
        self.on_click(ui.frameFileButton, lambda: self._use_frame(choose_file(_("Frame"), "*.json")))
        ui.templateBox.connect("activated(int)", lambda row: self._use_template(ui.templateBox.itemData(row)))
        ui.frameBox.connect("activated(int)", lambda row: self._use_frame(ui.frameBox.itemData(row)))

    def template(self) -> Template:
        return undump_template(self.parameters.holes or self._default_template)

    def placed(self) -> PlacedTemplate:
        if self.parameters.pose is None:
            raise InputError(_("Register the Z-frame in the Template tab."))
        if (matrix := matrix_to_world(self.parameters.pose)) is None:
            raise InputError(_("The template's transform warps. Choose a rigid one."))
        return PlacedTemplate(self.template(), matrix)

    def skin_mm(self) -> float | None:
        if len(landmark := points_ras(self.outputs.get("Skin"))):
            return skin_distance_mm(self.placed(), landmark[-1])
        return self.parameters.skin_mm if self.parameters.skin_is_known else None

    def _lengths(self) -> tuple[float, float, float]:
        return self.parameters.throw_mm, self.parameters.dead_tip_mm, self.parameters.notch_mm

    def _is_confirmed(self) -> bool:
        return self.parameters.confirmed_lengths == str(self._lengths())

    def gun(self) -> Gun:
        return Gun(*self._lengths(), confirmed=self._is_confirmed())

    def _placing_inputs(self) -> list[Any]:
        own = self.parameters
        return [own.pose, own.holes, self.outputs.get("Skin"), own.skin_is_known]

    def planning_inputs(self) -> list[Any]:
        """For the `inputs` of a tab that uses `placed`, `skin_mm` and `gun`."""
        return [*self._placing_inputs(), self.parameters.skin_mm, self._lengths(), self._is_confirmed()]

    def inputs(self) -> list[Any]:
        return [self.parameters.frame_scan, self.parameters.frame, *self._placing_inputs()]

    def _fit_stamps(self) -> tuple[Any, Any]:
        return (stamp(self.parameters.frame_scan), self.parameters.frame), stamp(self.outputs.get("Pose"))

    def scene_changed(self) -> None:
        self._fitted, self._had_landmark = self._fit_stamps(), self.parameters.skin_is_known

    def select_likely_inputs(self) -> None:
        if not self.parameters.pose:
            likely = [node for node in scans(slicer.mrmlScene) if is_frame_scan(node)]
            self.parameters.frame_scan = offer_once(self.parameters, likely, self.parameters.frame_scan)

    def inputs_changed(self) -> None:
        parameters = self.parameters
        before, self._fitted = self._fitted, self._fit_stamps()
        # Deleting the frame's scan does not move the template, but choosing or changing one puts its pose in doubt.
        if before[0] != self._fitted[0] and parameters.frame_scan:
            self.outputs.clear(["Pose"])
        if before != self._fitted or parameters.pose != self.outputs.get("Pose"):
            parameters.residual = ""
            self.outputs.clear(["Rods"])
        if not parameters.skin_is_known and len(points_ras(self.outputs.get("Skin"))) and self._had_landmark:
            self.outputs.clear(["Skin"])
        self._had_landmark = False
        try:
            show_holes(self.outputs, self.placed())
        except InputError:
            self.outputs.clear(["Holes"])
            if parameters.pose:
                raise
        else:
            if len(points_ras(self.outputs.get("Skin"))):
                parameters.skin_is_known, parameters.skin_mm = True, min(self.skin_mm() or 0.0, 150.0)
                self._had_landmark = True

    def _register(self) -> None:
        parameters = self.parameters
        frame = load_frame(parameters.frame)

        def show(fit: FrameFit) -> None:
            pose = self.outputs.node("Pose", "vtkMRMLLinearTransformNode", _("Z-frame pose"))
            slicer.util.updateTransformMatrixFromArray(pose, fit.frame_to_ras)
            show_rods(self.outputs, frame, fit.frame_to_ras)
            parameters.pose = pose
            text = _("Registered, with a residual of {rms:.2f} mm. Check that the yellow rods lie on the bright ones.")
            parameters.residual = text.format(rms=fit.rms_mm)
            self._fitted = self._fit_stamps()
            show_scan(parameters.frame_scan, fit.spots_ras.mean(axis=0), 130)

        self.run(register_frame, {"scan": volume_in_world(parameters.frame_scan), "frame": frame}, show)

    def _use_template(self, name_or_path: str | Path | None) -> None:
        self.needs_refresh = True
        with self.reporting():
            # A file is read anew, as it may have been corrected. The list's own entry may name one that is gone.
            if name_or_path and (isinstance(name_or_path, Path) or name_or_path != self.parameters.template):
                self.parameters.holes = dump_template(load_template(name_or_path))
                self.parameters.template = str(name_or_path)
        self.module.schedule()

    def _use_frame(self, name_or_path: str | Path | None) -> None:
        self.needs_refresh = True
        with self.reporting():
            if name_or_path:
                load_frame(name_or_path)
                self.parameters.frame = str(name_or_path)
        self.module.schedule()

    def _place_skin(self) -> None:
        landmark = self.outputs.markups("Skin", "vtkMRMLMarkupsFiducialNode", _("Skin"), [], (0.8, 0.6, 0.5))
        landmark.SetLocked(False)
        start_placing(landmark)

    def _toggle_confirmed(self) -> None:
        Gun(*self._lengths())  # Lengths that no gun has cannot be confirmed.
        self.parameters.confirmed_lengths = "" if self._is_confirmed() else str(self._lengths())

    def refresh(self) -> None:
        ui, parameters = self.ui, self.parameters
        self.offer(
            ui.registerButton,
            _("Register the Z-frame"),
            "" if parameters.frame_scan else _("Choose the Z-frame's scan"),
        )
        ui.nextButton.visible = parameters.pose is not None
        placed_by = (
            _("The template is placed by {name}.").format(name=parameters.pose.GetName()) if parameters.pose else ""
        )
        set_text(ui.answerLabel, parameters.residual or placed_by)
        ui.skinBox.enabled = parameters.skin_is_known and not len(points_ras(self.outputs.get("Skin")))
        ui.gunConfirmedBox.checked = self._is_confirmed()
        _fill_devices(ui.templateBox, list(device_files("templates")), parameters.template)
        _fill_devices(ui.frameBox, list(device_files("frames")), parameters.frame)


def _fill_devices(box: Any, names: list[str], chosen: str) -> None:
    box.clear()
    for name in dict.fromkeys([*names, chosen]):
        box.addItem(Path(name).name, name)
    box.currentIndex = box.findData(chosen)
