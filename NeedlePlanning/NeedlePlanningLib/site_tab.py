"""The Site tab: how the site is doing, what it has learned, and from which cases."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from needlekit.case_folders import cases_folder, stored_cases
from needlekit.deflection.needle import NEEDLES
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import ask, choose_file, choose_folder, fill_table, open_in_browser, set_text, show_svg
from needlekit.planning.site_model import GUIDE_WORDS
from needlekit.site.folder import Site, version_of
from needlekit.site.history import Identity
from needlekit.site.page import CASE_HEADER, CHANCE_HEADER, Page, site_page, write_page
from needlekit.site.past_cases import key_of
from needlekit.tables import extras_to_read
from NeedlePlanningLib.site_models import ModelsSection


class SiteTab(CasePanel):
    """It keeps nothing in the scene, since a site outlives every case."""

    key = "Site"

    def setup(self) -> None:
        ui = self.ui
        self.models = ModelsSection(self)
        self._page: Page | None = None
        self._shown: tuple[object, ...] = ()
        ui.warningIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(28, 28))
        ui.casesTable.selectionBehavior = qt.QAbstractItemView.SelectRows
        ui.casesTable.selectionMode = qt.QAbstractItemView.SingleSelection
        ui.guideBox.addItems([_("Not stated"), *(_(words).capitalize() for words in GUIDE_WORDS.values())])
        ui.needleBox.addItems([_("Not stated"), _("The open case's"), *NEEDLES])
        self.on(ui.casesTable, "itemSelectionChanged()", lambda: None)
        self.on_click(ui.learnButton, lambda: self._learn(cases_folder()))
        self.on_click(ui.folderButton, lambda: self._learn(choose_folder(_("A case, or a folder of cases"))))
        self.on_click(ui.tableButton, self._add_table)
        self.on_click(ui.forgetButton, self._forget)
        self.on_click(ui.pageButton, self._save_page)
        self.say([])

    def say(self, lines: list[str]) -> None:
        """Show what the last job did, and what it left out."""
        self.ui.resultText.setPlainText("\n".join(lines).replace(f"{cases_folder()}{os.sep}", ""))
        self.ui.resultText.visible = bool(lines)

    def work(self, function: Any, on_result: Callable[[Any], None], extras: list[str], **arguments: Any) -> None:
        self.say([])
        self.run(function, {"site": Site(), **arguments}, on_result, extras, is_long=True)

    def _learn(self, source: Path | None) -> None:
        from needlekit.site.updating import SourceOptions, learn_from  # Slow to import.

        if source:
            ui, needles = self.ui, [None, self.state.settings.mechanics.needle, *NEEDLES.values()]
            guide_kind, needle = [None, *GUIDE_WORDS][ui.guideBox.currentIndex], needles[ui.needleBox.currentIndex]
            options = SourceOptions(ui.earlierBox.checked, ui.againBox.checked, guide_kind, needle)
            self.work(learn_from, self._learned, extras_to_read(source), sources=[source], options=options)

    def _learned(self, update: Any) -> None:
        self.say(update.lines)
        self.ui.againBox.checked = False  # Or a later click could let in someone who was taken out since.

    def _add_table(self) -> None:
        self._learn(choose_file(_("A table of tracks"), _("Tracks (*.csv *.tsv *.txt *.xlsx)")))

    def _chosen(self) -> Identity | None:
        rows = self.ui.casesTable.selectionModel().selectedRows()
        return self._page.history.entries[::-1][rows[0].row()].identity if self._page and rows else None

    def _forget(self) -> None:
        question = _("Take {key} out of what this site learns? The case itself is not changed.")
        if (chosen := self._chosen()) and ask(question.format(key=chosen.key)):
            self.session.site.withdraw(chosen)

    def _save_page(self) -> None:
        if path := choose_file(_("Save the page"), _("Web page (*.html)"), save_as="site.html"):
            open_in_browser(write_page(Site(), path))

    def refresh(self) -> None:
        if self.module.shown_key != self.key or not self.module.parent.isEntered:
            return
        ui, site, has_cases = self.ui, Site(), bool(stored_cases())
        self.offer(ui.learnButton, _("Learn from closed cases"), "" if has_cases else _("No cases on this computer"))
        ui.folderButton.enabled = ui.tableButton.enabled = not self.is_running
        self.models.refresh(has_cases)
        shown = site, version_of(site.needle_log), version_of(site.needle_model), self.session.procedure.id
        if shown != self._shown:
            self._page, self._shown = None, ()
            ui.pageBox.visible = ui.casesSection.visible = False
            self._page, self._shown = site_page(site), shown
            with self.filling():
                self._show(self._page)
        warnings = [*filter(None, [self.session.site.problem]), *(self._page.warnings if self._page else [])]
        ui.warningRow.visible, ui.warningLabel.text = bool(warnings), " ".join(warnings)
        self.offer(ui.forgetButton, _("Take out"), "" if self._chosen() else _("Choose a patient to take out"))

    def _show(self, page: Page) -> None:
        ui, own_key = self.ui, key_of(self.session.procedure)
        ui.answerLabel.text = page.headline
        ui.pageBox.visible = ui.casesSection.visible = bool(page.history.entries)
        ui.againBox.visible = bool(page.history.withdrawn)
        set_text(ui.lessonsLabel, "\n\n".join(" ".join(sentences) for sentences in page.lessons))
        for name, section in page.sections.items():
            getattr(ui, f"{name}Label").text = section.sentence
            show_svg(chart := getattr(ui, f"{name}Chart"), section.chart)
            chart.visible = bool(section.chart)
        fill_table(ui.chancesTable, list(map(_, CHANCE_HEADER)), rows := page.sections["chances"].rows)
        ui.chancesTable.visible = bool(rows)
        listed = [
            [n, key, _("the open case") if key == own_key else origin, *e] for n, key, origin, *e in page.case_rows
        ]
        fill_table(ui.casesTable, list(map(_, CASE_HEADER)), listed[::-1], 6)
        ui.casesTable.clearSelection()
