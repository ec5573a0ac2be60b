"""What the Slicer modules share: their description, and the widget that holds their panels."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar
from xml.etree import ElementTree

import ctk
import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from needlekit.gui.widgets import keep_full_height

HEADER = "Header"
COMPUTER, COMPUTER_CLASS = "Computer", "needlekit.gui.computer:ComputerPanel"
LIBRARIES = ("SimpleITK", "scipy.special", "scipy.ndimage")
SPATIAL_LIBRARIES = ("scipy.linalg", "scipy.sparse", "scipy.spatial")
CASE_IMPORTS = (
    *LIBRARIES,
    "needlekit.planning.planner",
    "needlekit.procedure.state",
    "needlekit.procedure.owner",
    "needlekit.procedure.work",
    "needlekit.scene.case_binding",
    "needlekit.scene.released_scenes",
    "needlekit.gui.session",
)
"""Each builds on those before it, so that none takes long."""
STEP_PAUSE_MS = 3


def has_settings(key: str) -> bool:
    return slicer.mrmlScene.GetSingletonNode(f"NeedleKit{key}", "vtkMRMLScriptedModuleNode") is not None


def _session() -> Any:
    from needlekit.gui.session import session  # Too slow to import at start-up.

    return session()


def import_in_steps(names: Sequence[str], then: Callable[[], object] = lambda: None) -> None:
    """Importing them all at once would freeze the window, so events are answered between them."""
    missing = [name for name in names if name not in sys.modules]

    def step() -> None:
        if missing:
            importlib.import_module(missing[0])
        import_in_steps(names, then)

    if missing or slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing():
        qt.QTimer.singleShot(STEP_PAUSE_MS, step)
    else:
        then()


def describe(module: ScriptedLoadableModule, title: str, help_text: str, panel_keys: Sequence[str]) -> None:
    """Call from a module's `__init__`."""
    parent = module.parent
    parent.title = title
    parent.categories = [translate("qSlicerAbstractCoreModule", "IGT")]
    parent.dependencies = ["Markups", "Models", "Segmentations", "Tables", "Plots"]
    parent.contributors = ["NeedleKit maintainers"]
    parent.helpText = f"<p>{help_text}</p><p>{_('This is research software, not a medical device.')}</p>"
    parent.acknowledgementText = _("The papers and the public data that NeedleKit builds on are credited in its docs.")

    def wake_for_results(*_event: Any) -> None:
        # A loaded result must follow its inputs even if the module is never opened.
        if any(map(has_settings, panel_keys)) and slicer.util.mainWindow():
            qt.QTimer.singleShot(0, lambda: slicer.util.getModuleWidget(module.moduleName))

    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, wake_for_results)


class Panels(dict[str, Any]):
    """By key. Each is built when it is first asked for, since its imports take longer than opening a module should."""

    def __init__(self, build: Callable[[str], Any]) -> None:
        self._build = build

    def __missing__(self, key: str) -> Any:
        return self._build(key)


class PanelHost(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Shows one panel, or several as tabs, and keeps them in step with the scene."""

    panel_classes: ClassVar[Mapping[str, str]]
    """From each panel's key to "package.module:Class"."""
    header_class: ClassVar[str] = ""
    """A panel that stays in view above the tabs."""
    uses_case = False
    """From the start. A module that seldom needs the case opens sooner by calling `join_case` when it does."""
    first_imports: ClassVar[Sequence[str]] = LIBRARIES
    """The slow parts of what the first panel imports, if the module does not use the case."""
    later_imports: ClassVar[Sequence[str]] = ()
    """Loaded once the module is open, so that no click waits for them."""
    width_in_lines = 0
    """If set, nothing that a panel shows may widen the module, since its buttons would move under the pointer."""

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)
        self.panels = Panels(self._build)
        self._pages: dict[str, Any] = {}
        self._is_open = self._is_bound = self._is_synchronizing = False
        self._has_new_nodes = True
        # Many events come at once, as in a drag: they are answered together, before the views are drawn.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.synchronize)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        if self.header_class:
            self.layout.addWidget(self._page(HEADER, qt.QWidget()))
        self.tabs = qt.QTabWidget()
        self.tabs.tabBarAutoHide = self.tabs.documentMode = True
        self.tabs.usesScrollButtons = False
        for key in self.panel_classes:
            title = ElementTree.parse(self.resourcePath(f"UI/{key}.ui")).findtext(
                "widget/*[@name='windowTitle']/string"
            )
            self.tabs.addTab(self._page(key, qt.QWidget()), translate(key, title))
        self.tabs.connect("currentChanged(int)", self._tab_shown)
        self.layout.addWidget(self.tabs)
        if self.width_in_lines:
            self.tabs.setMinimumWidth(self.tabs.fontMetrics().height() * self.width_in_lines)
            self.tabs.elideMode = qt.Qt.ElideRight
            for part in (self.tabs, self._pages[HEADER]):
                part.setSizePolicy(qt.QSizePolicy.Ignored, part.sizePolicy.verticalPolicy())

        self.computer_section = self._page(COMPUTER, ctk.ctkCollapsibleButton())
        self.computer_section.text, self.computer_section.collapsed = _("This computer"), True
        self.computer_section.connect("contentsCollapsed(bool)", lambda _is_collapsed: self.panels[COMPUTER])
        self.layout.addWidget(self.computer_section)
        keep_full_height(self.parent)

        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._unbind)
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.schedule)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self._nodes_changed)
        if self.uses_case and CASE_IMPORTS[-1] not in sys.modules:
            import_in_steps(CASE_IMPORTS, self._start_session)
        else:
            import_in_steps(self.first_imports, self._open)

    def _start_session(self) -> None:
        """Reading the scene into the case is a step of its own."""
        _session().synchronize()
        qt.QTimer.singleShot(STEP_PAUSE_MS, self._open)

    def _open(self) -> None:
        """Fill the tabs. Whoever asks for a panel before the code has loaded waits for it here."""
        if self._is_open:
            return
        self._is_open = True
        if self.uses_case:
            self.join_case()
        self._tab_shown()
        if self.header_class:
            self.panels[HEADER]
        import_in_steps(self.later_imports)

    def join_case(self) -> Any:
        """The session. From now on the panels are refreshed when its case changes."""
        self.uses_case = True
        if self._case_changed not in _session().listeners:
            _session().listeners.append(self._case_changed)
        return _session()

    def _case_changed(self) -> None:
        for panel in self.panels.values():
            panel.needs_refresh = True
        self.synchronize()

    def _page(self, key: str, page: Any) -> Any:
        qt.QVBoxLayout(page).setContentsMargins(0, 0, 0, 0)
        self._pages[key] = page
        return page

    def _build(self, key: str) -> Any:
        self._open()
        if key in self.panels:
            return self.panels[key]
        module, _colon, class_name = {**self.panel_classes, COMPUTER: COMPUTER_CLASS, HEADER: self.header_class}[
            key
        ].partition(":")
        panel = self.panels[key] = getattr(importlib.import_module(module), class_name)(self)
        self._pages[key].layout().addWidget(panel.widget)
        if self._is_bound:
            panel.bind()
            self.schedule()
        return panel

    def _built(self) -> list[Any]:
        return [self.panels[key] for key in self._pages if key in self.panels]

    @property
    def shown_key(self) -> str:
        return list(self.panel_classes)[self.tabs.currentIndex]

    def cleanup(self) -> None:
        self.removeObservers()
        if self.uses_case and self._is_open:
            _session().listeners.remove(self._case_changed)
        self._is_open = True  # So that it does not open later.
        self._unbind()
        self._timer.stop()
        self._is_synchronizing = True  # For good: a late timer must not bind widgets that are being destroyed.

    def enter(self) -> None:
        self._tab_shown()

    def exit(self) -> None:
        self._nodes_changed()

    def lead_to(self, index: int) -> None:
        """Bring a tab to the front unasked. It takes no click for a moment, which may be meant for the last one."""
        if index != self.tabs.currentIndex:
            page = self.tabs.widget(index)
            page.enabled = False
            qt.QTimer.singleShot(slicer.app.doubleClickInterval, lambda: page and page.setEnabled(True))
            self.tabs.currentIndex = index

    def show(self, key: str) -> Any:
        """Bring a panel to the front, and return it."""
        self._open()
        slicer.util.selectModule(self.moduleName)
        self.tabs.setCurrentWidget(self._pages[key])
        self.synchronize()
        return self.panels[key]

    def schedule(self, *_event: Any) -> None:
        self._timer.start(0)

    def synchronize(self) -> None:
        scene = slicer.mrmlScene
        if not self._is_open or self._is_synchronizing or scene.IsClosing() or scene.IsImporting():
            return
        self._is_synchronizing = True
        try:
            if self.uses_case:
                _session().synchronize()
            if not self._is_bound:
                self._bind()
            self._synchronize_panels()
            if self._has_new_nodes and self.parent.isEntered:
                self._has_new_nodes = False
                # The first panel's inputs serve the others.
                for key in dict.fromkeys([next(iter(self.panel_classes)), self.shown_key]):
                    if self.panels[key].parameters:
                        self.panels[key].select_likely_inputs()
                self._synchronize_panels()
        finally:
            self._is_synchronizing = False

    def _synchronize_panels(self) -> None:
        for panel in self._built():
            panel.synchronize()

    def _bind(self) -> None:
        self._is_bound = True
        for key in self._pages:
            if (key in self.panels or has_settings(key)) and self.panels[key].parameters is None:
                self.panels[key].bind()

    def _tab_shown(self, *_index: Any) -> None:
        if not self._is_open:
            return
        shown = self.panels[self.shown_key]
        # A tab widget is as large as its largest page, unless the hidden ones are ignored.
        for key in self.panel_classes:
            policy = qt.QSizePolicy.Preferred if key == shown.key else qt.QSizePolicy.Ignored
            self._pages[key].setSizePolicy(policy, policy)
        self._nodes_changed()
        self.synchronize()
        if self.parent.isEntered:
            shown.start_worker()

    def _nodes_changed(self, *_event: Any) -> None:
        self._has_new_nodes = True
        for panel in self.panels.values():
            panel.needs_refresh = True
        self.schedule()

    def _unbind(self, *_event: Any) -> None:
        self._is_bound = False
        for panel in self.panels.values():
            panel.unbind()
