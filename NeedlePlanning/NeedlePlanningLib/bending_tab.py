"""The Learned bending tab: where an instrument will go, by a model of a site's past insertions."""

from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from needlekit.bending import jobs, summary
from needlekit.bending.model import BendingModel
from needlekit.bending.prediction import AimingError, Prediction, extend, follow_plan
from needlekit.bending.rollout import Method
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import TRACK
from needlekit.gui.module import import_in_steps
from needlekit.gui.panel import Panel
from needlekit.gui.session import session
from needlekit.gui.widgets import choose_file, drawn_afterwards, set_none_text, set_text
from needlekit.procedure.placed_guide import guide_of
from needlekit.scene.bending import PREDICTION_ROLES, add_track, show_prediction
from needlekit.scene.geometry import points_ras
from needlekit.scene.outputs import users_nodes
from needlekit.scene.views import align_slices, frame_in_3d
from needlekit.tables import extras_to_read
from needlekit.tracks import Track
from NeedlePlanningLib.bending_images import ImagesSection
from NeedlePlanningLib.bending_model import ModelSection
from NeedlePlanningLib.bending_parameters import BendingParameters
from NeedlePlanningLib.offers import offer_once
from NeedlePlanningLib.path_ends import entry_list, entry_ras, select_likely_entry, target_ras

TRACK_IMPORTS = ("scipy.optimize", "scipy.interpolate")
"""Extending a track needs these. They are loaded while the user chooses one, so that Predict does not wait."""


class BendingTab(Panel):
    key = "Bending"
    Parameters = BendingParameters

    def setup(self) -> None:
        ui = self.ui
        self.models = ModelSection(self)
        self.images = ImagesSection(self)
        self.on_click(ui.predictButton, self._predict_clicked)
        self.on_click(ui.loadTracksButton, self._load_tracks)
        ui.useBox.connect("activated(int)", lambda index: self.parameters.setValue("is_measured", bool(index)))
        ui.instrumentBox.connect("activated(int)", lambda index: self.parameters.setValue("is_electrode", bool(index)))
        ui.purposeLabel.text = summary.PURPOSE
        ui.methodBox.connect("activated(int)", self._method_chosen)
        import_in_steps(TRACK_IMPORTS)

    def scene_changed(self) -> None:
        self.images.forget()

    @property
    def model(self) -> BendingModel:
        return self.models.current()

    @property
    def use(self) -> str:
        return TRACK if self.parameters.is_measured else PLAN

    @property
    def method(self) -> Method:
        """The chosen method. It is the model's default if none is chosen, or if a new model lacks the chosen one."""
        model = self.model
        return model.methods.get(self.parameters.method) or model.method(self.use)

    def _points(self) -> Any:
        if self.parameters.path or self.parameters.is_measured:
            return points_ras(self.parameters.path)
        return [point for point in (entry_ras(), target_ras()) if point is not None]

    def select_likely_inputs(self) -> None:
        scene, parameters = slicer.mrmlScene, self.parameters
        select_likely_entry()
        paths = [*users_nodes(scene, "vtkMRMLMarkupsLineNode"), *users_nodes(scene, "vtkMRMLMarkupsCurveNode")]
        curves = slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")
        paths += [curve for curve in curves if curve.GetAttribute("NeedleKit.Needle")]
        path = offer_once(parameters.parameterNode, paths, None)
        if path and len(self._points()) < 2 and not parameters.path:
            with slicer.util.NodeModify(parameters):
                parameters.path = path
                parameters.is_measured = bool(path.IsA("vtkMRMLMarkupsCurveNode"))
        self.images.select_likely()

    def inputs(self) -> list[Any]:
        parameters = self.parameters
        settings = ("method", "is_electrode", "is_measured", "extend_mm", "aim_sd_deg", "entry_sd_mm")
        paths = [parameters.path] if parameters.path or parameters.is_measured else [entry_list(), target_ras()]
        return [
            self.models.text,
            self._why_model_does_not_apply(),
            *map(parameters.getValue, settings),
            *paths,
            *self.images.nodes(),
        ]

    def accept_inputs(self) -> bool:
        has_changed = super().accept_inputs()
        if has_changed and self.models.is_training:
            # Training does not depend on these inputs, and must not be cancelled by them.
            self._clear()
            return False
        return has_changed

    def _why_model_does_not_apply(self) -> str:
        """Why the model may not answer for this case."""
        if self.models.is_lacking:
            return _("No model of needles yet: the Plan tab needs none")
        if self.models.text:
            return ""
        view = session().today
        is_pelvis = guide_of(view.state) or any(view.tissues.role(name).is_prostate for name in view.anatomy.names)
        return _("The model of brain electrodes does not fit this case") if is_pelvis else ""

    def _lacking(self) -> str:
        if reason := self._why_model_does_not_apply():
            return reason
        if len(self._points()) < 2:
            return _("Choose a measured track") if self.parameters.is_measured else _("Choose a line, or make a plan")
        if self.parameters.is_measured and self.parameters.path.GetAttribute("NeedleKit.TipOutside") == "true":
            return _("This needle's tip is outside its scan")
        return self.images.lacking()

    def _clear(self) -> None:
        self._set_texts("", "")
        self.outputs.clear(PREDICTION_ROLES)

    def inputs_changed(self) -> None:
        is_current = False
        try:
            if self.parameters.is_following and not self.method.reads_images and not self._lacking():
                self._show(self._predict())
                is_current = True
        finally:
            if not is_current:
                self._clear()

    def _predict(self) -> Prediction:
        """Runs in Slicer's own process, since sending the work to the worker would take longer than doing it."""
        parameters, model, method = self.parameters, self.model, self.method.name
        track = Track("", parameters.path.GetName() if parameters.path else _("Plan"), np.array(self._points()))
        if parameters.is_measured:
            return extend(model, track, parameters.extend_mm, self.images.read(), method)
        aim = None if model.knows_aim else AimingError(parameters.aim_sd_deg, parameters.entry_sd_mm)
        return follow_plan(model, track, self.images.read(), method, aim)

    def _predict_clicked(self) -> None:
        prediction, entry_mm = self._predict(), self._points()[0]
        with drawn_afterwards():
            self._show(prediction)
            align_slices(slicer.mrmlScene, entry_mm, prediction.path_mm[-2])
            frame_in_3d(slicer.mrmlScene, entry_mm, prediction.tip_mm)
        self.parameters.is_following = self.ui.imagesSection.collapsed = True

    def _show(self, prediction: Prediction) -> None:
        show_prediction(self.outputs, prediction)
        cautions = list(prediction.warnings)
        if not self.models.text:
            cautions.insert(0, summary.ELECTRODES_ONLY)
        self._set_texts(summary.answer(prediction, self.use == PLAN), "\n".join(cautions))

    def _set_texts(self, answer: str, cautions: str) -> None:
        with slicer.util.NodeModify(self.parameters):
            self.parameters.answer, self.parameters.cautions = answer, cautions

    def refresh(self) -> None:
        if self.module.shown_key != self.key:
            return  # It would slow down a drag in another tab.
        ui, parameters, model = self.ui, self.parameters, self.model
        self.offer(ui.predictButton, _("Predict"), self._lacking())
        ui.loadTracksButton.enabled = not self.is_running  # It would cancel a training.
        ui.useBox.currentIndex, ui.instrumentBox.currentIndex = parameters.is_measured, parameters.is_electrode
        ui.instrumentBox.enabled = not parameters.model
        ui.extendBox.visible = parameters.is_measured
        set_none_text(ui.pathSelector, _("None") if parameters.is_measured else _("Entry and target of the Plan tab"))
        ui.aimBox.enabled = ui.entryBox.enabled = self.use == PLAN and not model.knows_aim
        ui.methodBox.clear()
        default = _("Default: {method}").format(method=summary.METHOD_TITLES[model.defaults[self.use]])
        ui.methodBox.addItems([default, *(summary.METHOD_TITLES[name] for name in model.methods)])
        chosen = parameters.method if parameters.method in model.methods else ""
        ui.methodBox.currentIndex = ["", *model.methods].index(chosen)
        self.images.refresh()
        set_text(ui.answerLabel, parameters.answer)
        set_text(ui.cautionsLabel, parameters.cautions)
        self.models.refresh()

    def _method_chosen(self, index: int) -> None:
        self.parameters.method = ["", *self.model.methods][index]

    def _load_tracks(self) -> None:
        if path := choose_file(_("Load one patient's tracks"), _("Tracks (*.csv *.tsv *.txt *.xlsx *.json)")):
            self.run(
                jobs.read_case, {"path": path, "reader": self.models.reader()}, self._use_tracks, extras_to_read(path)
            )

    def _use_tracks(self, result: tuple[list[Track], list[str]]) -> None:
        tracks, notes = result
        with slicer.util.NodeModify(self.parameters):
            self.parameters.path = add_track(slicer.mrmlScene, tracks[0])
            self.parameters.is_measured = len(tracks[0].points_mm) > 2
        self.module.synchronize()
        self.show_error(" ".join(notes) or self.error)
        self._add_in_turn(tracks[1:], self.parameters)

    def _add_in_turn(self, tracks: list[Track], parameters: Any) -> None:
        """Between events, since Slicer is slow to add a curve. It stops if the scene is closed."""
        if tracks and parameters is self.parameters:
            add_track(slicer.mrmlScene, tracks[0])
            qt.QTimer.singleShot(1, lambda: self._add_in_turn(tracks[1:], parameters))
