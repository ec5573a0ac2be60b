"""The Train tab: fine-tunes the networks on saved cases."""

from pathlib import Path
from typing import Annotated, Any

from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_folder, fill_table, set_text
from needlekit.localization.validation import FINE_TUNING_STEPS, HEADER, TrainingReport
from needlekit.scene.plans import table_rows
from NeedleLocalizationLib.choices import finder, use_finder


@parameterNodeWrapper
class TrainParameters:
    cases: str
    out: str
    steps: Annotated[int, WithinRange(1, 1_000_000)] = FINE_TUNING_STEPS
    validate: bool = True
    device: Annotated[str, Choice(["auto", "cpu", "cuda"])] = "auto"
    seed: Annotated[int, WithinRange(0, 1_000_000)] = 0
    from_current: bool = False
    verdict: str


class TrainTab(Panel):
    key = "TrainFinder"
    Parameters = TrainParameters

    def setup(self) -> None:
        self.on_click(self.ui.casesButton, lambda: self._choose("cases", _("Choose the folder of training cases")))
        self.on_click(self.ui.outButton, lambda: self._choose("out", _("Choose a folder for the new model")))
        self.on_click(self.ui.trainButton, self._train)
        self.on_click(self.ui.useButton, self._use_model)

    def _choose(self, name: str, title: str) -> None:
        if folder := choose_folder(title):
            self.parameters.setValue(name, str(folder))

    def inputs(self) -> list[Any]:
        return [self.parameters.getValue(name) for name in self.parameters.allParameters if name != "verdict"]

    def inputs_changed(self) -> None:
        self.outputs.clear()
        self.parameters.verdict = ""

    def _train(self) -> None:
        parameters = self.parameters
        arguments = {name: parameters.getValue(name) for name in ("steps", "validate", "device", "seed")}
        arguments |= {"cases_folder": Path(parameters.cases), "out": Path(parameters.out)}
        arguments["base"] = finder(self.module) if parameters.from_current else None
        self.run("needlekit.localization.training.runs:fine_tune", arguments, self._show, ["localization", "train"])

    def _show(self, report: TrainingReport) -> None:
        self.parameters.verdict = report.verdict()
        if report.after:
            self.outputs.table(
                "validation", _("Validation"), dict(zip(HEADER, zip(*report.rows(), strict=True), strict=True))
            )

    def _use_model(self) -> None:
        use_finder(self.module, Path(self.parameters.out))
        self.module.show("FindNeedle")

    def refresh(self) -> None:
        ui, parameters = self.ui, self.parameters
        lacking = "" if parameters.out else _("Choose a folder for the model")
        self.offer(ui.trainButton, _("Train, or resume"), lacking if parameters.cases else _("Choose the cases"))
        # A changed setting would cancel hours of work.
        ui.settingsBox.enabled = ui.advancedSection.enabled = not self.is_running
        set_text(ui.answerLabel, parameters.verdict)
        rows = table_rows(self.outputs.get("validation"))
        fill_table(ui.scoresTable, HEADER, rows)
        ui.scoresTable.visible, ui.useButton.visible = bool(rows), bool(parameters.verdict)
