"""The Tissues tab: which segmentations to plan on, and each segment's prior."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any, get_args

import qt
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper

from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import UNSEGMENTED, Anatomy
from needlekit.deflection.priors import Distribution, Prior
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned
from needlekit.gui.panel import Panel
from needlekit.gui.widgets import choose_file, fill_table, set_text
from needlekit.planning import summary
from needlekit.planning.presets import PRESETS
from needlekit.planning.tissues import CHOICES, PRIORS_VERSION, Tissue, Tissues, read_priors, write_priors
from needlekit.scene.outputs import users_nodes
from needlekit.scene.plan_anatomy import AnatomyReader, jump_to_segment, planning_hints, planning_names
from NeedlePlanningLib.offers import not_yet_offered
from NeedlePlanningLib.sketching import Sketcher

DISTRIBUTIONS = get_args(Distribution)
NAME, PRESET, DRAWN, AVOID = range(4)
READ_AHEAD_MS = 100


@parameterNodeWrapper
class TissuesParameters:
    segmentations: list[slicer.vtkMRMLSegmentationNode]
    priors: str
    """The text of a priors file."""
    gland_box: slicer.vtkMRMLMarkupsROINode
    lesion_line: slicer.vtkMRMLMarkupsLineNode
    sketch: slicer.vtkMRMLSegmentationNode


class TissuesTab(Panel):
    key = "Tissues"
    Parameters = TissuesParameters

    def setup(self) -> None:
        ui = self.ui
        self.sketcher = Sketcher(self)
        self._is_filling = False
        ui.segmentationsSelector.connect("checkedNodesChanged()", self._segmentations_checked)
        ui.segmentsTable.connect("itemSelectionChanged()", self._show_selected_prior)
        ui.segmentsTable.connect("itemChanged(QTableWidgetItem*)", self._avoid_toggled)
        ui.segmentsTable.connect("cellClicked(int,int)", self._show_segment)
        ui.distributionBox.connect("currentIndexChanged(int)", self._prior_edited)
        ui.meanBox.connect("valueChanged(double)", self._prior_edited)
        ui.sdBox.connect("valueChanged(double)", self._prior_edited)
        ui.correlationBox.connect("valueChanged(double)", self._correlation_edited)
        self.on_click(ui.resetButton, lambda: self.set_tissues(replace(self.tissues(), chosen={})))
        self.on_click(ui.loadButton, self._load)
        self.on_click(ui.saveButton, self._save)
        self.on_click(ui.nextButton, lambda: self.module.show("Plan"))

    def segmentations(self) -> list[Any]:
        return [node for node in self.parameters.segmentations if node is not None]

    def anatomy(self) -> Anatomy:
        """Read again only after a change."""
        if not self.segmentations():
            raise InputError(_("Choose a segmentation in the Tissues tab."))
        return self._reader.anatomy(self.segmentations())

    def tissues(self) -> Tissues:
        text = self.parameters.priors
        stored = Tissues()
        if text:
            stored = Tissues.from_dict(load_versioned(text, "priors", PRIORS_VERSION, _("The scene")))
        return replace(stored, hints=planning_hints(self.segmentations()))

    def set_tissues(self, tissues: Tissues) -> None:
        self.parameters.priors = dump_versioned("priors", PRIORS_VERSION, tissues.to_dict())

    def planning_inputs(self) -> list[Any]:
        """For the `inputs` of a tab that uses `anatomy` and `tissues`."""
        return [*self.segmentations(), (self.parameters.priors, planning_hints(self.segmentations()))]

    def scene_changed(self) -> None:
        self._reader, self._names = AnatomyReader(), planning_names(self.segmentations())
        self.sketcher.accept()

    def select_likely_inputs(self) -> None:
        fresh = not_yet_offered(self.parameters, users_nodes(slicer.mrmlScene, "vtkMRMLSegmentationNode"))
        if fresh and not self.segmentations():
            self.parameters.segmentations = fresh
            qt.QTimer.singleShot(READ_AHEAD_MS, self._read_ahead)

    def _read_ahead(self) -> None:
        """By itself, since with a first plan or a tab's first build it would hold up the window."""
        if self.parameters:
            with suppress(InputError):
                self.anatomy()

    def inputs(self) -> list[Any]:
        colours = [
            node.GetSegmentation().GetSegment(each).GetColor() for node, each in planning_names(self.segmentations())
        ]
        hints = planning_hints(self.segmentations())
        return [*self.segmentations(), colours, hints, self.parameters.gland_box, self.parameters.lesion_line]

    def inputs_changed(self) -> None:
        before, self._names = self._names, planning_names(self.segmentations())
        if (tissues := self.tissues().after_renaming(before, self._names)) != self.tissues():
            self.set_tissues(tissues)
        self.sketcher.update()

    @property
    def _rows(self) -> list[str]:
        return list(dict.fromkeys([*self._names.values(), UNSEGMENTED]))

    def refresh(self) -> None:
        ui, tissues, chosen = self.ui, self.tissues(), self.segmentations()
        self._is_filling = True
        try:
            for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
                ui.segmentationsSelector.setCheckState(node, qt.Qt.Checked if node in chosen else qt.Qt.Unchecked)
            self._fill_segments(tissues)
            ui.correlationBox.value = tissues.correlation
        finally:
            self._is_filling = False
        self._show_selected_prior()
        has_unknown = any(tissues.role(name) is Role.UNKNOWN for name in self._names.values())
        hint = _("Choose each unknown segment's tissue: until then its risk is not assessed. Click a name to see it.")
        set_text(ui.hintLabel, self.sketcher.instruction() or hint * has_unknown)
        self.offer(ui.nextButton, _("Next: plan the path"), "" if chosen else _("Choose or sketch a segmentation"))

    def _fill_segments(self, tissues: Tissues) -> None:
        table = self.ui.segmentsTable
        header = [_("Segment"), _("Tissue"), _("Stiffness drawn"), _("Avoid")]
        fill_table(table, header, [(name, "", summary.stiffness(tissues, name), "") for name in self._rows], 11)
        segments = {name: segment for segment, name in self._names.items()}
        for row, name in enumerate(self._rows):
            _identify(table.item(row, NAME), *segments.get(name, (None, "")))
            if not table.cellWidget(row, PRESET):
                box = qt.QComboBox()
                box.addItems(list(CHOICES))
                box.toolTip = _("What the segment is. This sets its stiffness, and whether to avoid it.")
                box.view().setMinimumWidth(box.sizeHint.width())
                box.connect("currentIndexChanged(int)", partial(self._preset_chosen, row))
                table.setCellWidget(row, PRESET, box)
            table.cellWidget(row, PRESET).currentText = tissues[name].choice
            avoid = table.item(row, AVOID)
            avoid.setCheckState(qt.Qt.Checked if tissues[name].avoid or tissues[name].is_bone else qt.Qt.Unchecked)
            is_choice = name != UNSEGMENTED and not tissues[name].is_bone
            avoid.setFlags(qt.Qt.ItemIsUserCheckable | qt.Qt.ItemIsEnabled if is_choice else qt.Qt.NoItemFlags)
        table.horizontalHeader().stretchLastSection = False
        table.setColumnWidth(PRESET, 9 * table.fontMetrics().height() * 2 // 3)
        table.horizontalHeader().setSectionResizeMode(NAME, qt.QHeaderView.Stretch)
        if not 0 <= table.currentRow() < len(self._rows):
            table.selectRow(0)

    def _selected(self) -> str:
        return self._rows[min(max(self.ui.segmentsTable.currentRow(), 0), len(self._rows) - 1)]

    def _show_segment(self, row: int, column: int) -> None:
        """A name such as Segment_3 does not say what it is."""
        if column == NAME and self._rows[row] != UNSEGMENTED:
            with self.reporting():
                jump_to_segment(self.anatomy(), self._rows[row])

    def _show_selected_prior(self) -> None:
        if self._is_filling or not self.parameters:
            return
        ui, tissue = self.ui, self.tissues()[self._selected()]
        self._is_filling = True
        ui.selectedLabel.text = self._selected()
        ui.distributionBox.currentIndex = DISTRIBUTIONS.index(tissue.prior.distribution)
        ui.meanBox.value, ui.sdBox.value = tissue.prior.mean_kpa, tissue.prior.sd_kpa
        ui.distributionBox.enabled = ui.meanBox.enabled = not tissue.is_bone
        ui.sdBox.enabled = not tissue.is_bone and tissue.prior.distribution != "fixed"
        sources = [PRESETS[tissue.preset], *PRESETS.values()]
        ui.sourceLabel.text = next((each.source for each in sources if each.prior == tissue.prior), _("Set by you."))
        self._is_filling = False

    def _choose(self, name: str, **changes: Any) -> None:
        self.show_error("")
        self.needs_refresh = True
        self.module.schedule()
        with self.reporting():
            tissues = self.tissues()
            if "prior" in changes:
                changes["prior"] = Prior(*changes["prior"])
            tissue = Tissue.of(changes["preset"]) if "preset" in changes else replace(tissues[name], **changes)
            self.set_tissues(tissues.choosing(name, tissue))

    def _preset_chosen(self, row: int, index: int) -> None:
        if not self._is_filling:
            self.ui.segmentsTable.selectRow(row)
            self._choose(self._rows[row], preset=list(CHOICES)[index])

    def _avoid_toggled(self, item: Any) -> None:
        if not self._is_filling and item.column() == AVOID:
            self._choose(self._rows[item.row()], avoid=item.checkState() == qt.Qt.Checked)

    def _prior_edited(self, _value: float) -> None:
        if not self._is_filling:
            ui = self.ui
            self._choose(
                self._selected(),
                prior=(DISTRIBUTIONS[ui.distributionBox.currentIndex], ui.meanBox.value, ui.sdBox.value),
            )

    def _correlation_edited(self, correlation: float) -> None:
        if not self._is_filling:
            self.set_tissues(replace(self.tissues(), correlation=correlation))

    def _segmentations_checked(self) -> None:
        if not self._is_filling and self.parameters:
            self.parameters.segmentations = list(self.ui.segmentationsSelector.checkedNodes())

    def _load(self) -> None:
        if path := choose_file(_("Load priors"), _("Priors (*.json)")):
            tissues = read_priors(path).spelled_as(self._rows)
            if tissues.scenario != self.tissues().scenario:
                self.module.panels["Plan"].use_scenario(tissues.scenario)  # Its entry error goes with it.
            self.set_tissues(tissues)

    def _save(self) -> None:
        if path := choose_file(_("Save priors"), _("Priors (*.json)"), save_as="priors.json"):
            tissues = self.tissues()
            write_priors(path, replace(tissues, chosen={name: tissues[name] for name in self._rows}))


def _identify(item: Any, node: Any, segment_id: str) -> None:
    """By its colour and its segmentation."""
    segment = node and node.GetSegmentation().GetSegment(segment_id)
    item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*segment.GetColor()) if segment else None)
    item.setToolTip(f"<p>{escape(node.GetName())}</p>" if segment else "")
