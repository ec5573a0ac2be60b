"""Small things that every panel does with Qt's and Slicer's widgets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer


def fill_table(table: Any, header: Sequence[str], rows: Sequence[Sequence[object]], most_rows_shown: int = 12) -> None:
    """Read-only text in a QTableWidget, which is made just tall enough."""
    table.setColumnCount(len(header))
    table.setHorizontalHeaderLabels(list(header))
    table.setRowCount(len(rows))
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if not table.item(row, column):
                table.setItem(row, column, qt.QTableWidgetItem())
            table.item(row, column).setText(str(cell))
    table.editTriggers = qt.QAbstractItemView.NoEditTriggers
    table.verticalHeader().hide()
    table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 8
    table.horizontalHeader().stretchLastSection = False
    table.resizeColumnsToContents()
    table.horizontalHeader().stretchLastSection = True
    rows_height = min(len(rows), most_rows_shown) * table.verticalHeader().defaultSectionSize
    table.setFixedHeight(table.horizontalHeader().sizeHint.height() + rows_height + 2 * table.frameWidth)


def set_text(label: Any, text: str) -> None:
    """An empty label takes no room."""
    label.text = text
    label.visible = bool(text)


@contextmanager
def drawn_afterwards() -> Iterator[None]:
    """The views are drawn once, and only after the window has answered: with no graphics card, drawing is slow too."""
    slicer.app.pauseRender()
    try:
        yield
    finally:
        qt.QTimer.singleShot(0, slicer.app.resumeRender)


def scroll_to(widget: Any) -> None:
    """Once the layout has made room for it: a message below the fold would go unseen."""
    area = widget
    while area and not area.inherits("QScrollArea"):
        area = area.parentWidget()
    if area:
        qt.QTimer.singleShot(50, lambda: widget and widget.visible and area.ensureWidgetVisible(widget, 0, 30))


def empty_on_removal(selector: Any) -> None:
    """A node selector would move on to a neighbour when its node is deleted, and the result would follow unasked."""

    def empty(node: Any) -> None:
        if node == selector.currentNode():
            selector.setCurrentNode(None)

    selector.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", empty)


def set_none_text(selector: Any, text: str) -> None:
    """Setting `noneDisplay` replaces that row, and a selector that was on it would move on to the first node."""
    if selector.noneDisplay != text:
        chosen, was_blocked = selector.currentNode(), selector.blockSignals(True)
        selector.noneDisplay = text
        selector.setCurrentNode(chosen)
        selector.blockSignals(was_blocked)


def start_placing(markups: Any, keep_placing: bool = False) -> None:
    """The next clicks in a view place this node's points."""
    slicer.modules.markups.logic().SetActiveList(markups)
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    interaction.SetPlaceModePersistence(keep_placing)
    interaction.SetCurrentInteractionMode(interaction.Place)


def choose_file(title: str, file_filter: str, save_as: str = "") -> Path | None:
    parent = slicer.util.mainWindow()
    if save_as:
        # Qt would offer the working directory, which is often Slicer's own, and read-only.
        offered = str(Path(slicer.app.defaultScenePath, save_as))
        chosen = qt.QFileDialog.getSaveFileName(parent, title, offered, file_filter)
    else:
        chosen = qt.QFileDialog.getOpenFileName(parent, title, "", file_filter)
    return Path(chosen) if chosen else None


def choose_folder(title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)
    return Path(chosen) if chosen else None


def open_in_browser(path: Path) -> None:
    if not slicer.app.testingEnabled():
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
