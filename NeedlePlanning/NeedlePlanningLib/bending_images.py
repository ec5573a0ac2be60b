"""The Learned bending tab's images: only those that the model reads are asked for."""

from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from needlekit.bending import jobs
from needlekit.bending.features import FIBRES, PROBABILITY, REGIONS
from needlekit.bending.image_files import FIBRE_DENSITY, FIBRE_DIRECTIONS, tissue_of
from needlekit.bending.images import CaseImages, Fibres
from needlekit.bending.sources import stem
from needlekit.gui.session import session
from needlekit.gui.widgets import choose_file, empty_on_removal
from needlekit.scene.bending import add_fibres, images_of
from needlekit.scene.changes import stamp
from needlekit.scene.outputs import users_nodes
from NeedlePlanningLib.offers import offer_once


def _role(tissue: str) -> str:
    """The parameter node refers to each probability volume by a role, which must be letters and digits."""
    return f"Probability{tissue.encode().hex()}"


class ImagesSection:
    def __init__(self, tab: Any) -> None:
        self._tab = tab
        self._selectors: dict[str, tuple[Any, Any]] = {}
        self.forget()
        tab.on_click(tab.ui.loadFibresButton, self._load_fibres)

    def forget(self) -> None:
        self._read: tuple[list[Any], CaseImages] | None = None

    def _reads(self, source: str) -> bool:
        return any(feature.source == source for feature in self._tab.method.features)

    def _probability(self, tissue: str) -> Any:
        return self._tab.parameters.parameterNode.GetNodeReference(_role(tissue))

    def _set_probability(self, tissue: str, node: Any) -> None:
        if self._tab.parameters:
            self._tab.parameters.parameterNode.SetNodeReferenceID(_role(tissue), node and node.GetID())

    def _probabilities(self) -> dict[str, Any]:
        tissues = sorted({feature.subject for feature in self._tab.method.features if feature.source == PROBABILITY})
        return {tissue: self._probability(tissue) for tissue in tissues}

    def _others(self) -> list[Any]:
        sources = {"segmentation": REGIONS, "fibre_directions": FIBRES, "fibre_density": FIBRES}
        return [self._tab.parameters.getValue(name) if self._reads(each) else None for name, each in sources.items()]

    def nodes(self) -> list[Any]:
        return [*self._probabilities().values(), *self._others()]

    def read(self) -> CaseImages:
        """The chosen images as arrays. They are read again only if a node has changed."""
        stamps = [*self._probabilities(), *map(stamp, self.nodes())]
        if self._read is None or self._read[0] != stamps:
            self._read = stamps, images_of(self._probabilities(), *self._others())
        return self._read[1]

    def select_likely(self) -> None:
        scene, parameters = slicer.mrmlScene, self._tab.parameters
        offer = partial(offer_once, parameters.parameterNode)
        chosen = session().binding.segmentations.used_nodes()
        segmentations = sorted(users_nodes(scene, "vtkMRMLSegmentationNode"), key=lambda node: node in chosen)
        parameters.segmentation = offer(segmentations, parameters.segmentation)
        scalars, vectors = (users_nodes(scene, f"vtkMRML{kind}VolumeNode") for kind in ("Scalar", "Vector"))
        directions = [node for node in vectors if FIBRE_DIRECTIONS.search(node.GetName())]
        parameters.fibre_directions = offer(directions, parameters.fibre_directions)
        densities = [node for node in (*scalars, *vectors) if FIBRE_DENSITY.search(node.GetName())]
        parameters.fibre_density = offer(densities, parameters.fibre_density)
        for node in scalars:
            if tissue := tissue_of(node.GetName()):
                self._set_probability(tissue, offer([node], self._probability(tissue)))

    def lacking(self) -> str:
        parameters = self._tab.parameters
        for tissue, node in self._probabilities().items():
            if not node:
                return _("Choose the probability of {tissue}").format(tissue=tissue)
        if self._reads(REGIONS) and not parameters.segmentation:
            return _("Choose a segmentation")
        return _("Choose the fibre directions") if self._reads(FIBRES) and not parameters.fibre_directions else ""

    def refresh(self) -> None:
        ui, needed = self._tab.ui, self._probabilities()
        ui.imagesSection.visible = self._tab.method.reads_images
        if self.lacking():
            ui.imagesSection.collapsed = False
        ui.loadFibresButton.enabled = not self._tab.is_running  # It would cancel a training.
        ui.segmentationLabel.visible = ui.segmentationSelector.visible = self._reads(REGIONS)
        for widget in (ui.fibresLabel, ui.fibresRow, ui.densityLabel, ui.densitySelector):
            widget.visible = self._reads(FIBRES)
        for tissue in sorted(needed.keys() - self._selectors.keys()):
            self._selectors[tissue] = self._add_selector(tissue)
        for tissue, (label, selector) in self._selectors.items():
            label.visible = selector.visible = tissue in needed
            was_blocked = selector.blockSignals(True)
            selector.setCurrentNode(needed.get(tissue))
            selector.blockSignals(was_blocked)

    def _add_selector(self, tissue: str) -> tuple[Any, Any]:
        label, selector = qt.QLabel(f"{tissue.capitalize()}:"), slicer.qMRMLNodeComboBox()
        label.textFormat = qt.Qt.PlainText
        selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        selector.noneEnabled = True
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.toolTip = _("The probability of this tissue, from 0 to 1.")
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", partial(self._set_probability, tissue))
        empty_on_removal(selector)
        self._tab.ui.imagesSection.layout().addRow(label, selector)
        return label, selector

    def _load_fibres(self) -> None:
        def add(fibres: Fibres) -> None:
            self._tab.parameters.fibre_directions = add_fibres(slicer.mrmlScene, name, fibres)

        if path := choose_file(_("Load fibre directions"), _("Images (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd)")):
            name = stem(path)
            self._tab.run(jobs.read_fibres, {"path": path}, add)
