"""The Systematic biopsy tab's section for a site's own cohort and model."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import ctk
from slicer.i18n import tr as _

from needlekit.biopsy.model import BiopsyModel, loads_model, read_model, shipped_model
from needlekit.biopsy.site import CohortFindings
from needlekit.biopsy.study import TrainingSettings
from needlekit.gui.widgets import choose_file, choose_folder, open_in_browser, set_text
from needlekit.site.folder import Site
from needlekit.site.models import biopsy_model
from needlekit.tables import extras_to_read


class CohortSection:
    def __init__(self, panel: Any) -> None:
        self.panel, ui = panel, panel.ui
        self._loaded: tuple[str, BiopsyModel] | None = None
        # Connected by hand, since a wrapped Path shows as "." when it is empty.
        self._path_edits = {"cohort": ui.cohortEdit, "cores": ui.coresEdit}
        for name, edit in self._path_edits.items():
            edit.filters = ctk.ctkPathLineEdit.Files
            edit.connect("currentPathChanged(QString)", partial(self._path_edited, name))
        panel.on_click(ui.trainButton, self._train)
        panel.on_click(ui.validateButton, self._validate)
        panel.on_click(ui.scoreTableButton, self._score_table)
        panel.on_click(ui.reportButton, lambda: open_in_browser(Path(panel.parameters.report)))
        panel.on_click(ui.loadButton, self._load)
        panel.on_click(ui.shippedButton, self._swap_model)

    def _path_edited(self, name: str, text: str) -> None:
        if self.panel.parameters:
            self.panel.parameters.setValue(name, text)

    def model(self) -> BiopsyModel:
        text = self.panel.parameters.model
        if not text:
            return biopsy_model(Site())
        if self._loaded is None or self._loaded[0] != text:
            self._loaded = text, loads_model(text, _("The scene's model"))
        return self._loaded[1]

    def _swap_model(self) -> None:
        """Drop the scene's own model if it has one. Otherwise use the shipped model in place of the site's."""
        self.panel.parameters.model = "" if self.panel.parameters.model else shipped_model().dumps()

    def inputs(self) -> list[Any]:
        names = ("cohort", "cores", "name", "seed", "repeats", "sb_dominant_percent", "missed_percent", "model")
        return [self.panel.parameters.getValue(name) for name in (*names, "budget_percent")]

    def show_findings(self, text: str, report: Path | None = None) -> None:
        self.panel.parameters.findings, self.panel.parameters.report = text, str(report or "")

    def refresh(self) -> None:
        panel, ui, parameters = self.panel, self.panel.ui, self.panel.parameters
        for name, edit in self._path_edits.items():
            if edit.currentPath != parameters.getValue(name):
                edit.currentPath = parameters.getValue(name)
        actions = {"trainButton": _("Train"), "validateButton": _("Validate"), "scoreTableButton": _("Score all")}
        for button, action in actions.items():
            lacking = "" if parameters.cohort else _("{action}: no table").format(action=action)
            panel.offer(getattr(ui, button), f"{action}…", lacking)
        ui.reportButton.visible = bool(parameters.report) and Path(parameters.report).is_file()
        site_has_own = Site().biopsy_model.exists()
        ui.shippedButton.visible = bool(parameters.model) or site_has_own
        ui.shippedButton.text = _("Use the site's") if parameters.model and site_has_own else _("Use shipped")
        set_text(ui.findingsLabel, parameters.findings)

    def _show(self, findings: CohortFindings) -> None:
        if findings.model:
            self.panel.parameters.model = read_model(findings.model).dumps()
            self.panel.module.synchronize()
        written = _("Written to {folder}.").format(folder=findings.report.parent) if findings.report else ""
        self.show_findings("\n".join([findings.summary, *findings.warnings, written]), findings.report)
        if findings.report:
            open_in_browser(findings.report)

    def _arguments(self) -> dict[str, Any]:
        parameters = self.panel.parameters
        return {
            "cohort": Path(parameters.cohort),
            "cores": Path(parameters.cores) if parameters.cores else None,
            "budget_percent": parameters.budget_percent,
        }

    def _extras(self) -> list[str]:
        return extras_to_read(Path(self.panel.parameters.cohort), Path(self.panel.parameters.cores))

    def _train(self) -> None:
        parameters = self.panel.parameters
        optional = (parameters.repeats, parameters.sb_dominant_percent, parameters.missed_percent)
        settings = TrainingSettings(parameters.name, parameters.seed, *(value or None for value in optional))
        if parent := choose_folder(_("Where to put the model's folder")):
            # A new folder each time, so that no earlier model is lost.
            folders = (parent / f"{Path(parameters.cohort).stem}-model-{number}" for number in count(1))
            folder = next(each for each in folders if not each.exists())
            arguments = self._arguments() | {"folder": folder, "settings": settings}
            self.panel.run(
                "needlekit.biopsy.site_training:train_site_model", arguments, self._show, ["biopsy", "report"]
            )

    def _validate(self) -> None:
        if report := choose_file(_("Save the report"), _("Web page (*.html)"), save_as="validation.html"):
            arguments = self._arguments() | {"report": report, "model": self.model()}
            function = "needlekit.biopsy.external_validation:validate_model"
            self.panel.run(function, arguments, self._show, ["report", *self._extras()])

    def _score_table(self) -> None:
        parameters = self.panel.parameters
        if out := choose_file(_("Save the scores"), _("Table (*.csv)"), save_as="scores.csv"):
            arguments = {
                "table": Path(parameters.cohort),
                "model": self.model(),
                "budget_percent": parameters.budget_percent,
            }
            function = "needlekit.biopsy.score_table:write_scores"
            self.panel.run(function, arguments | {"out": out}, self.show_findings, self._extras())

    def _load(self) -> None:
        if path := choose_file(_("Load a model"), _("Model (*.json)")):
            self.panel.parameters.model = read_model(path).dumps()
