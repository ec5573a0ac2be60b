"""Small things that every panel does with Qt's and Slicer's widgets."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import qt
import slicer

ROWS_HEIGHT = "rowsHeight"
READ_ONLY = qt.Qt.ItemIsEnabled | qt.Qt.ItemIsSelectable


def fill_table(
    table: Any,
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    most_rows_shown: int = 12,
    widest: int = 0,
    editable: Collection[int] = (),
) -> None:
    """Text in a QTableWidget, which is made just tall enough. A cell wider than `widest` pixels shows as a tooltip."""
    table.setColumnCount(len(header))
    table.setHorizontalHeaderLabels(list(header))
    table.setRowCount(len(rows))
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if not table.item(row, column):
                table.setItem(row, column, qt.QTableWidgetItem())
            table.item(row, column).setText(str(cell))
            if widest:
                table.item(row, column).setToolTip(f"<p>{escape(str(cell))}</p>" if cell else "")
            if editable:
                table.item(row, column).setFlags(READ_ONLY | qt.Qt.ItemIsEditable if column in editable else READ_ONLY)
    table.editTriggers = qt.QAbstractItemView.DoubleClicked if editable else qt.QAbstractItemView.NoEditTriggers
    table.verticalHeader().hide()
    table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 8
    table.horizontalHeader().stretchLastSection = False
    table.resizeColumnsToContents()
    for column in range(len(header) - 1 if widest else 0):
        table.setColumnWidth(column, min(table.columnWidth(column), widest))
    table.horizontalHeader().stretchLastSection = True
    rows_height = min(len(rows), most_rows_shown) * table.verticalHeader().defaultSectionSize
    if table.property(ROWS_HEIGHT) is None:
        table.horizontalScrollBar().connect("rangeChanged(int,int)", lambda *_range: _fit_height(table))
    table.setProperty(ROWS_HEIGHT, rows_height)
    _fit_height(table)


def _fit_height(table: Any) -> None:
    """A scroll bar would hide the last row."""
    bar = table.horizontalScrollBar()
    edges = table.horizontalHeader().sizeHint.height() + 2 * table.frameWidth
    table.setFixedHeight(edges + table.property(ROWS_HEIGHT) + bar.sizeHint.height() * (bar.maximum > 0))


def cell_box(table: Any, row: int, column: int, items: Sequence[str], tip: str, chosen: Callable[[int], None]) -> Any:
    """The list in a table's cell, which is made when it is first asked for."""
    if not (box := table.cellWidget(row, column)):
        box = qt.QComboBox()
        box.addItems(list(items))
        box.toolTip, box.focusPolicy = tip, qt.Qt.StrongFocus
        box.connect("activated(int)", chosen)
        table.setCellWidget(row, column, box)
    table.setColumnWidth(column, max(table.columnWidth(column), box.sizeHint.width()))
    return box


def fill_box(box: Any, items: Sequence[str], current: str) -> None:
    """A list that is open stays open if its items are the same."""
    if [box.itemText(row) for row in range(box.count)] != list(items):
        box.clear()
        box.addItems(list(items))
    box.currentIndex = list(items).index(current) if current in items else -1


def set_line(edit: Any, text: str) -> None:
    """Not while the user is typing in it."""
    if not (edit.hasFocus() and edit.modified):
        edit.text = text


def show_svg(label: Any, svg: str) -> None:
    picture = qt.QPixmap()
    picture.loadFromData(qt.QByteArray(svg.encode()), "SVG")
    label.setPixmap(picture)


def ask(question: str) -> bool:
    """The answer is no unless the user says yes. Unlike Slicer's own dialogs, it logs nothing."""
    box = qt.QMessageBox(
        qt.QMessageBox.Question, "NeedleKit", question, qt.QMessageBox.Yes | qt.QMessageBox.No, slicer.util.mainWindow()
    )
    box.textFormat = qt.Qt.PlainText
    box.setDefaultButton(qt.QMessageBox.No)
    answer = box.exec_()
    box.deleteLater()
    return answer == qt.QMessageBox.Yes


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


class _DecimalKeys(qt.QObject):
    _past_mark: Any = None
    """A box of whole numbers into which a decimal mark was just typed."""

    def eventFilter(self, box: Any, event: Any) -> bool:
        if event.type() == qt.QEvent.FocusOut:
            self._past_mark = None
        if event.type() != qt.QEvent.KeyPress:
            return False
        if event.text() not in (",", "."):
            if not event.text().isdigit():
                self._past_mark = None
            return self._past_mark is box
        if isinstance(box, qt.QDoubleSpinBox) and box.decimals:
            box.findChild(qt.QLineEdit).insert(box.textFromValue(0).strip("0"))
        else:
            self._past_mark = box
        return True


def take_either_decimal_mark(widget: Any) -> None:
    """A number box drops a mark that it does not take, so that 0,5 would become 5.

    Here a box of whole numbers drops the digits after the mark too.
    """
    keys = _DecimalKeys(widget)
    for box in [*widget.findChildren(qt.QDoubleSpinBox), *widget.findChildren(qt.QSpinBox)]:
        box.installEventFilter(keys)


class _FullHeight(qt.QObject):
    def eventFilter(self, widget: Any, event: Any) -> bool:
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Resize):
            needed = widget.layout().totalHeightForWidth(widget.width)
            widget.setMinimumHeight(max(needed, widget.layout().totalMinimumSize().height()))
        return False


def keep_full_height(module_widget: Any) -> None:
    """When a module is entered a second time, Slicer no longer makes room for wrapped text, and would clip it."""
    module_widget.installEventFilter(_FullHeight(module_widget))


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


def choose_folder(title: str, start: str = "") -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, start)
    return Path(chosen) if chosen else None


def open_in_browser(path: Path) -> None:
    if not slicer.app.testingEnabled():
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
