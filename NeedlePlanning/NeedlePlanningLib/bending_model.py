"""The Learned bending tab's model: training it, loading and saving it, and showing how it did."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from needlekit.bending import jobs, summary
from needlekit.bending.features import IMAGE_SOURCES
from needlekit.bending.model import BendingModel, load_model, save_model
from needlekit.bending.regressors import RUNNERS
from needlekit.bending.sources import TrackReader
from needlekit.bending.validation import TEST_TITLES
from needlekit.errors import InputError
from needlekit.gui.widgets import choose_file, choose_folder, fill_table, open_in_browser, set_text
from needlekit.scene.bending import show_validation
from needlekit.site.folder import Site, version_of

FIRST_CONTACTS = (None, "tip", "entry")
MAX_NOTES_SHOWN = 6


@lru_cache(maxsize=1)
def _text_of(path: Path, _version: tuple[int, ...]) -> str:
    """A damaged model counts as none. The Site tab says what is wrong with it."""
    with suppress(InputError):
        return jobs.model_to_text(load_model(path))
    return ""


class ModelSection:
    def __init__(self, tab: Any) -> None:
        self._tab, ui = tab, tab.ui
        self._parsed: tuple[str, BendingModel] | None = None
        self._has_started_training = False
        self._shown: tuple[BendingModel, str] | None = None
        tab.on_click(ui.trainButton, self._train_clicked)
        tab.on_click(ui.loadButton, self._load)
        tab.on_click(ui.saveButton, self._save)
        tab.on_click(ui.usualButton, self._use_usual)
        tab.on_click(ui.reportButton, self._save_report)
        ui.firstContactBox.connect("activated(int)", lambda row: tab.parameters.setValue("first_contact_index", row))
        ui.testBox.addItems(list(TEST_TITLES.values()))
        ui.testBox.connect("activated(int)", self._fill_scores)

    @property
    def text(self) -> str:
        """The scene's model as text, or else the site's model of needles. Empty text stands for the shipped model."""
        if (own := self._tab.parameters.model) or self._tab.parameters.is_electrode:
            return own
        path = Site().bending_model
        return _text_of(path, version) if (version := version_of(path)) else ""

    @property
    def is_lacking(self) -> bool:
        return not (self.text or self._tab.parameters.is_electrode)

    def current(self) -> BendingModel:
        text = self.text
        if self._parsed is None or self._parsed[0] != text:
            self._parsed = text, jobs.model_from_text(text)
        return self._parsed[1]

    @property
    def is_training(self) -> bool:
        self._has_started_training &= self._tab.is_running
        return self._has_started_training

    def refresh(self) -> None:
        tab, ui, model = self._tab, self._tab.ui, self.current()
        tab.offer(ui.trainButton, _("Train…"))
        ui.firstContactBox.currentIndex = tab.parameters.first_contact_index
        ui.loadButton.enabled = not tab.is_running
        ui.usualButton.enabled = bool(tab.parameters.model) and not tab.is_running
        ui.saveButton.enabled = ui.validationSection.visible = not self.is_lacking
        usual = _("This site's model.") if self.text else _("The shipped model, of depth electrodes.")
        owner = _("This scene's model.") if tab.parameters.model else usual
        ui.modelLabel.text = (
            _("There is no model of needles yet. Train one on closed cases in the Site tab, or on a folder here.")
            if self.is_lacking
            else f"{owner} {summary.overview(model)[0]} {summary.verdict(model, tab.use)} {model.remark}"
        )
        set_text(ui.notesLabel, tab.parameters.training_notes)
        if self._shown != (model, tab.use):
            self._shown = model, tab.use
            ui.testBox.currentIndex = list(TEST_TITLES).index(model.deciding_test(tab.use))
            self._fill_scores()
            fill_table(ui.effectsTable, list(map(_, summary.EFFECT_HEADER)), summary.effect_rows(model), 6)

    def _fill_scores(self, *_index: Any) -> None:
        ui = self._tab.ui
        test = list(TEST_TITLES)[ui.testBox.currentIndex]
        rows = summary.score_rows([score for score in self.current().scores if score.test == test])
        header, *rows = ([row[1], *row[3:]] for row in [list(map(_, summary.SCORE_HEADER)), *rows])
        fill_table(ui.scoresTable, header, rows)

    def _may_replace(self) -> bool:
        question = _("The model that you trained has not been saved to a file. Replace it?")
        return not self._tab.parameters.model_is_unsaved or slicer.util.confirmOkCancelDisplay(question)

    def _use_usual(self) -> None:
        if self._may_replace():
            self._adopt("", [])

    def _adopt(self, text: str, notes: list[str], is_unsaved: bool = False) -> None:
        tab, parameters = self._tab, self._tab.parameters
        if len(notes) > MAX_NOTES_SHOWN:
            notes = [*notes[:MAX_NOTES_SHOWN], _("And {count} more.").format(count=len(notes) - MAX_NOTES_SHOWN)]
        with slicer.util.NodeModify(parameters):
            parameters.model, parameters.method, parameters.training_notes = text, "", "\n".join(notes)
            parameters.model_is_unsaved = is_unsaved
        if self.is_lacking:
            tab.outputs.clear()
        else:
            show_validation(tab.outputs, self.current())
        tab.ui.validationSection.collapsed = False

    def reader(self) -> TrackReader:
        return TrackReader(FIRST_CONTACTS[self._tab.parameters.first_contact_index], self._tab.parameters.skip_bad)

    def _train_clicked(self) -> None:
        if self._may_replace() and (folder := choose_folder(_("Choose the folder of past cases"))):
            self.train(folder)

    def train(self, folder: Path) -> None:
        tab, parameters = self._tab, self._tab.parameters
        arguments = {
            "folder": folder,
            "reader": self.reader(),
            "kinds": [kind for kind in RUNNERS if parameters.getValue(f"trains_{kind}")],
            "folds": parameters.folds,
            "ignored": [source for source in IMAGE_SOURCES if not parameters.getValue(f"uses_{source}")],
        }
        extras = ["bending", "train"] if parameters.trains_lstm else ["bending"]
        tab.run(jobs.train_folder, arguments, lambda result: self._adopt(result[0], result[1], is_unsaved=True), extras)
        self._has_started_training = True

    def _load(self) -> None:
        if self._may_replace() and (path := choose_file(_("Load a bending model"), _("Bending model (*.npz)"))):
            self._adopt(jobs.model_to_text(load_model(path)), [])

    def _save(self) -> None:
        if path := choose_file(_("Save the model"), _("Bending model (*.npz)"), save_as="bending-model.npz"):
            save_model(path, self.current())
            self._tab.parameters.model_is_unsaved = False

    def _save_report(self) -> None:
        if path := choose_file(_("Save the validation"), _("Web page (*.html)"), save_as="bending-validation.html"):
            summary.write_report(path, self.current())
            open_in_browser(path)
