"""The Tissues tab: which segmentations to plan on, and each segment's prior."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any, get_args

import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.deflection.priors import Distribution, Prior
from needlekit.gui.case_panel import CasePanel
from needlekit.gui.widgets import choose_file, fill_table, set_text
from needlekit.planning import summary
from needlekit.planning.presets import PRESETS
from needlekit.planning.settings import PlanSettings
from needlekit.planning.tissues import CHOICES, Tissue, Tissues, read_priors, write_priors
from needlekit.procedure.actions import Action, ChooseTissue, Configure
from needlekit.procedure.case_anatomy import SegmentKey, named_segments
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plans import jump_to_segment
from NeedlePlanningLib.outlining import OutlineSection
from NeedlePlanningLib.sketching import Sketcher

DISTRIBUTIONS = get_args(Distribution)
NAME, PRESET, DRAWN, AVOID = range(4)


@parameterNodeWrapper
class TissuesParameters:
    gland_box: slicer.vtkMRMLMarkupsROINode
    lesion_line: slicer.vtkMRMLMarkupsLineNode
    sketch: slicer.vtkMRMLSegmentationNode


class TissuesTab(CasePanel):
    key = "Tissues"
    Parameters = TissuesParameters
    format_version = 2

    def setup(self) -> None:
        ui = self.ui
        self.sketcher, self.outlines = Sketcher(self), OutlineSection(self)
        self.on(ui.segmentationsSelector, "checkedNodesChanged()", self._segmentations_checked)
        self.on(ui.segmentsTable, "itemSelectionChanged()", lambda: None)  # The refresh shows its prior.
        self.on(ui.segmentsTable, "itemChanged(QTableWidgetItem*)", self._avoid_toggled)
        self.on(ui.segmentsTable, "cellClicked(int,int)", self._show_segment)
        self.on(ui.distributionBox, "activated(int)", lambda row: self._edit_prior(distribution=DISTRIBUTIONS[row]))
        self.on(ui.meanBox, "valueChanged(double)", lambda kpa: self._edit_prior(mean_kpa=kpa))
        self.on(ui.sdBox, "valueChanged(double)", lambda kpa: self._edit_prior(sd_kpa=kpa))
        self.on(ui.correlationBox, "valueChanged(double)", lambda value: self._choose({}, correlation=value))
        self.on_click(ui.resetButton, lambda: self._choose(dict.fromkeys(self._rows)))
        self.on_click(ui.loadButton, self._load)
        self.on_click(ui.saveButton, self._save)
        self.on_click(ui.nextButton, lambda: self.module.show("Plan"))

    def scene_changed(self) -> None:
        self.sketcher.accept()

    def inputs(self) -> list[Any]:
        return [self.parameters.gland_box, self.parameters.lesion_line]

    def inputs_changed(self) -> None:
        self.sketcher.update()

    @property
    def _names(self) -> dict[SegmentKey, str]:
        return named_segments(self.state.segmentations, self.state.settings.tissues)[0]

    @property
    def _rows(self) -> list[str]:
        return list(dict.fromkeys([*self._names.values(), UNSEGMENTED]))

    def refresh(self) -> None:
        if self.module.shown_key != self.key:
            return  # It would slow down a drag in another tab.
        ui, tissues, used = self.ui, self.session.today.tissues, self.session.binding.segmentations.used_nodes()
        selector, own = ui.segmentationsSelector, users_nodes(slicer.mrmlScene, "vtkMRMLSegmentationNode")
        results = [node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node not in own]
        with self.filling():
            selector.sortFilterProxyModel().hiddenNodeIDs = results
            for node in own:
                selector.setCheckState(node, qt.Qt.Checked if node in used else qt.Qt.Unchecked)
            self._fill_segments(tissues)
            self._show_selected_prior(tissues)
        self.outlines.refresh()
        has_unknown = any(tissues.role(name) is Role.UNKNOWN for name in self._names.values())
        hint = _("Choose each unknown segment's tissue: until then its risk is not assessed. Click a name to see it.")
        set_text(ui.hintLabel, self.session.notice or self.sketcher.instruction() or hint * has_unknown)

    def _fill_segments(self, tissues: Tissues) -> None:
        table, rows, keys = self.ui.segmentsTable, self._rows, {name: key for key, name in self._names.items()}
        header = [_("Segment"), _("Tissue"), _("Stiffness drawn"), _("Avoid")]
        fill_table(table, header, [(name, "", summary.stiffness(tissues, name), "") for name in rows], 11)
        for row, name in enumerate(rows):
            self._identify(table.item(row, NAME), keys.get(name))
            if not table.cellWidget(row, PRESET):
                box = qt.QComboBox()
                box.addItems(list(CHOICES))
                box.toolTip = _("What the segment is. This sets its stiffness, and whether to avoid it.")
                box.view().setMinimumWidth(box.sizeHint.width())
                self.on(box, "currentIndexChanged(int)", partial(self._preset_chosen, row))
                table.setCellWidget(row, PRESET, box)
            table.cellWidget(row, PRESET).currentText = tissues[name].choice
            avoid = table.item(row, AVOID)
            avoid.setCheckState(qt.Qt.Checked if tissues[name].avoid or tissues[name].is_bone else qt.Qt.Unchecked)
            is_choice = name != UNSEGMENTED and not tissues[name].is_bone
            avoid.setFlags(qt.Qt.ItemIsUserCheckable | qt.Qt.ItemIsEnabled if is_choice else qt.Qt.NoItemFlags)
        table.horizontalHeader().stretchLastSection = False
        table.setColumnWidth(PRESET, 6 * table.fontMetrics().height())
        table.minimumWidth = 25 * table.fontMetrics().height()  # Or the names would be cut to a letter.
        table.horizontalHeader().setSectionResizeMode(NAME, qt.QHeaderView.Stretch)
        if not 0 <= table.currentRow() < len(rows):
            table.selectRow(0)

    def _identify(self, item: Any, key: SegmentKey | None) -> None:
        """Show the segment's colour beside its name, and its segmentation in the tooltip."""
        source = self.state.segmentation(key[0]) if key else None
        colour = next(each.colour for each in source.segments if each.id == key[1]) if source and key else None
        item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*colour) if colour else None)
        item.setToolTip(f"<p>{escape(source.name)}</p>" if source else "")

    def _selected(self) -> str:
        return self._rows[min(max(self.ui.segmentsTable.currentRow(), 0), len(self._rows) - 1)]

    def _show_segment(self, row: int, column: int) -> None:
        """Clicking a name shows the segment in the views, since a name such as Segment_3 does not say what it is."""
        if column == NAME:
            jump_to_segment(self.session.binding.shown_view().anatomy, self._rows[row])

    def _show_selected_prior(self, tissues: Tissues) -> None:
        ui, tissue = self.ui, tissues[self._selected()]
        ui.selectedLabel.text, ui.correlationBox.value = self._selected(), tissues.correlation
        ui.distributionBox.currentIndex = DISTRIBUTIONS.index(tissue.prior.distribution)
        ui.meanBox.value, ui.sdBox.value = tissue.prior.mean_kpa, tissue.prior.sd_kpa
        ui.distributionBox.enabled = ui.meanBox.enabled = not tissue.is_bone
        ui.sdBox.enabled = not tissue.is_bone and tissue.prior.distribution != "fixed"
        sources = [PRESETS[tissue.preset], *PRESETS.values()]
        ui.sourceLabel.text = next((each.source for each in sources if each.prior == tissue.prior), _("Set by you."))

    def _choose(self, rows: Mapping[str, Tissue | None], settings: PlanSettings | None = None, **changes: Any) -> None:
        """Set each row's tissue, or with None the one that its name suggests. `changes` are fields of `Tissues`."""
        settings = settings or self.state.settings
        if UNSEGMENTED in rows:
            changes["chosen"] = {UNSEGMENTED: rows[UNSEGMENTED]} if rows[UNSEGMENTED] else {}
        actions: list[Action] = [ChooseTissue(*key, rows[name]) for key, name in self._names.items() if name in rows]
        if changes:
            actions.append(Configure(replace(settings, tissues=replace(settings.tissues, **changes))))
        self.do(*actions)

    def _preset_chosen(self, row: int, index: int) -> None:
        self.ui.segmentsTable.selectRow(row)
        self._choose({self._rows[row]: Tissue.of(list(CHOICES)[index])})

    def _avoid_toggled(self, item: Any) -> None:
        name, is_avoided = self._rows[item.row()], item.checkState() == qt.Qt.Checked
        self._choose({name: replace(self.session.today.tissues[name], avoid=is_avoided)})

    def _edit_prior(self, **changes: Any) -> None:
        tissue = self.session.today.tissues[self._selected()]
        prior: Prior = replace(tissue.prior, **changes)
        self._choose({self._selected(): replace(tissue, prior=prior)})

    def _segmentations_checked(self) -> None:
        """Slicer also sends this when nodes come and go, and the case may not have taken a new one yet."""
        selector, binding = self.ui.segmentationsSelector, self.session.binding.segmentations
        if self.needs_refresh or self.module.shown_key != self.key:
            return
        checked, used = selector.checkedNodes(), binding.used_nodes()
        for node in [*(each for each in checked if each not in used), *(each for each in used if each not in checked)]:
            binding.use(node, node in checked)

    def _load(self) -> None:
        if path := choose_file(_("Load priors"), _("Priors (*.json)")):
            loaded, settings = read_priors(path).spelled_as(self._rows), self.state.settings
            if loaded.scenario != settings.tissues.scenario:
                settings = settings.in_scenario(loaded.scenario)  # Its entry error goes with it.
            rows = {name: loaded.chosen.get(name) for name in self._rows}
            self._choose(rows, settings, correlation=loaded.correlation)
            known = {name.casefold() for name in rows}
            if unused := [name for name in loaded.chosen if name.strip().casefold() not in known]:
                self.show_error(_("No ticked segment has these names: {names}.").format(names=", ".join(unused)))

    def _save(self) -> None:
        if path := choose_file(_("Save priors"), _("Priors (*.json)"), save_as="priors.json"):
            tissues = self.session.today.tissues
            write_priors(path, replace(tissues, chosen={name: tissues[name] for name in self._rows}))
