"""The Site tab's section on the biopsy score, Bending and the finder: each learns from closed cases in one click."""

from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from needlekit.case_folders import cases_folder
from needlekit.gui.widgets import ask, choose_file, choose_folder, open_in_browser
from needlekit.procedure.actions import SetEquipment
from needlekit.site.equipment import site_equipment
from needlekit.site.folder import Site, version_of
from needlekit.site.models import ModelState, model_states

EXTRAS = {"biopsy": ["biopsy", "report"], "bending": ["bending"], "finder": ["localization", "train"]}
EXPORTS = {"biopsy": "cohort", "bending": "tracks", "finder": "scans"}
FILES = {"biopsy": "*.json", "bending": "*.npz", "finder": "model.json"}


class ModelsSection:
    def __init__(self, tab: Any) -> None:
        self._tab = tab
        self._states: dict[str, ModelState] = {}
        self._read: tuple[object, ...] = ()
        actions = {"Train": self._train, "Export": self._export, "Load": self._load, "Remove": self._remove}
        for name in EXTRAS:
            for button, action in actions.items():
                tab.on_click(getattr(tab.ui, f"{name}{button}Button"), partial(action, name))
        tab.on_click(tab.ui.validateButton, self._validate)
        tab.on(tab.ui.casesEdit, "currentPathChanged(QString)", lambda *_: None)

    def refresh(self, has_cases: bool) -> None:
        ui, site, is_free = self._tab.ui, Site(), not self._tab.is_running
        has_cases = has_cases or bool(ui.casesEdit.currentPath)
        if self._read != (read := (site, *map(version_of, (site.biopsy_model, site.bending_model, site.equipment)))):
            self._states, self._read = model_states(site), read
        for name, state in self._states.items():
            getattr(ui, f"{name}Label").text = state.sentence
            allowed = {"Train": has_cases, "Export": has_cases, "Load": True, "Remove": state.is_own}
            for button, is_allowed in allowed.items():
                getattr(ui, f"{name}{button}Button").enabled = is_allowed and is_free
        ui.validateButton.enabled = has_cases and is_free
        ui.noCasesLabel.visible = not has_cases

    def _may_replace(self, name: str) -> bool:
        state = self._states[name]
        return not state.is_own or ask(_("{state} Give up that model?").format(state=state.sentence))

    def _on_cases(self, function: str, on_result: Any, extras: list[str], **arguments: Any) -> None:
        source = Path(self._tab.ui.casesEdit.currentPath or cases_folder())
        self._tab.work(f"needlekit.site.{function}", on_result, extras, sources=[source], **arguments)

    def _train(self, name: str) -> None:
        if self._may_replace(name):
            steps = {"steps": self._tab.ui.stepsBox.value or None} if name == "finder" else {}
            self._on_cases(f"training:train_{name}", partial(self._trained, name), EXTRAS[name], **steps)

    def _validate(self) -> None:
        self._on_cases("training:validate_biopsy", partial(self._trained, "biopsy"), ["report"])

    def _trained(self, name: str, trained: Any) -> None:
        self._tab.say(trained.lines)
        open_in_browser(trained.report)
        if trained.is_used:
            self._changed(name)

    def _export(self, name: str) -> None:
        if name == "biopsy":
            out = choose_file(_("Save the cohort"), _("Table (*.csv)"), save_as="cohort.csv")
        else:
            out = (parent := choose_folder(_("Where to put the folder"))) and parent / f"NeedleKit {EXPORTS[name]}"
        if out:
            wrote = _("Wrote {path}.").format(path=out)
            function = f"exports:export_{EXPORTS[name]}"
            self._on_cases(function, lambda export: self._tab.say([wrote, *export.lines]), [], out=out)

    def _load(self, name: str) -> None:
        title, files = _("A trained model"), _("Model ({pattern})").format(pattern=FILES[name])
        if self._may_replace(name) and (path := choose_file(title, files)):
            self._use(name, path)

    def _remove(self, name: str) -> None:
        if self._may_replace(name):
            self._use(name, None)

    def _use(self, name: str, source: Path | None) -> None:
        extras = ["localization"] if name == "finder" and source else []
        self._tab.work(
            "needlekit.site.models:use_model", lambda _: self._changed(name), extras, name=name, source=source
        )

    def _changed(self, name: str) -> None:
        """The open case takes a new finder, unless it is closed or needles have been found in it already."""
        state = self._tab.state
        if name == "finder" and not (state.closed or state.marks):
            self._tab.do(SetEquipment({"finder": site_equipment(Site())[0].finder}))
