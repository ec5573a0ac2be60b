"""A panel's life cycle: its settings live in the scene, and no result outlives its inputs."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper
from slicer.util import VTKObservationMixin

from needlekit import jobs
from needlekit.errors import explain
from needlekit.files import check_writable
from needlekit.gui.packages import ensure_packages
from needlekit.gui.widgets import drawn_afterwards, empty_on_removal, scroll_to, take_either_decimal_mark
from needlekit.gui.worker import Job, Worker, worker_for
from needlekit.scene.changes import change_events, stamp
from needlekit.scene.outputs import VERSION_ATTRIBUTE, Outputs, parameter_node


@parameterNodeWrapper
class NoParameters:
    """For a panel that keeps nothing of its own in the scene."""


class Panel(VTKObservationMixin):
    """One `.ui` file and one parameter node. Subclasses fill in the hooks, from `setup` to `refresh`.

    The `.ui` file has an empty widget named `statusArea`, in which progress, Cancel and errors appear.
    """

    key: ClassVar[str]
    """Names the `.ui` file and the parameter node. It is stored in scenes, so it never changes."""
    Parameters: ClassVar[Any]
    """A `parameterNodeWrapper` class."""
    format_version: ClassVar[int] = 1
    worker_module: ClassVar[str] = ""
    """What the panel's usual job needs, which the worker imports while the user is still choosing inputs."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        self.widget = slicer.util.loadUI(self.ui_path())
        status = slicer.util.loadUI(str(Path(__file__).with_name("Status.ui")))
        status_layout = qt.QVBoxLayout(slicer.util.findChild(self.widget, "statusArea"))
        status_layout.setContentsMargins(0, 0, 0, 0)
        status_layout.addWidget(status)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        for label in self.widget.findChildren(qt.QLabel):
            label.textFormat = qt.Qt.PlainText  # Qt would read users' names as HTML.
        for selector in slicer.util.findChildren(self.widget, className="qMRMLNodeComboBox"):
            empty_on_removal(selector)
        take_either_decimal_mark(self.widget)
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.ui.errorIcon.setPixmap(self.widget.style().standardIcon(qt.QStyle.SP_MessageBoxWarning).pixmap(20, 20))
        self.ui.cancelButton.connect("clicked()", self.cancel)

        self.parameters: Any = None
        self.needs_refresh = True
        self._gui_tag: int | None = None
        self._stamps: list[Any] = []
        self._watched: list[Any] = []
        self._running: tuple[Worker, Job] | None = None
        self.ui.progressRow.hide()
        self.show_error("")
        self.setup()

    def ui_path(self) -> str:
        return self.module.resourcePath(f"UI/{self.key}.ui")

    def setup(self) -> None:
        """Connect the widgets. There are no `parameters` yet."""

    def select_likely_inputs(self) -> None:
        """Fill in inputs that are empty. Called while the panel shows: when it opens, and when nodes are added."""

    def inputs(self) -> Sequence[Any]:
        """The nodes and plain values that the result depends on."""
        return []

    def inputs_changed(self) -> None:
        """Clear the result, or update it. A running job has been cancelled."""
        self.outputs.clear()

    def scene_changed(self) -> None:
        """`parameters` are those of a new or newly loaded scene: drop what was kept in Python."""

    def refresh(self) -> None:
        """Show the parameters and the result in the widgets."""

    @property
    def title(self) -> str:
        return self.widget.windowTitle

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.parameters.parameterNode, f"NeedleKit {self.title}")

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def error(self) -> str:
        return self.ui.errorLabel.text

    def show_error(self, message: str, details: str = "") -> None:
        self.ui.errorLabel.text = message
        self.ui.errorRow.visible = bool(message)
        self.ui.errorDetails.setPlainText(details)
        self.ui.errorDetails.visible = bool(details.strip())
        if message:
            scroll_to(self.ui.errorRow)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an error in the panel. Raising it would leave the other panels with stale results."""
        try:
            yield
        except Exception as error:
            message, trace = explain(error)
            self.show_error(message, trace)
            if trace:
                sys.excepthook(type(error), error, error.__traceback__)

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        def act() -> None:
            self.module.synchronize()
            self.show_error("")
            with self.reporting():
                action()
            self.needs_refresh = True
            self.module.synchronize()

        button.connect("clicked()", act)

    def offer(self, button: Any, text: str, lacking: str = "") -> None:
        """A disabled button says what it lacks."""
        button.enabled = not lacking and not self.is_running
        button.text = _("Working…") if self.is_running else lacking or text

    def start_worker(self) -> None:
        """A failure is left for the real job to report."""
        if self.worker_module and not worker_for().is_busy:
            with suppress(OSError):
                job = Job(lambda _result: None, lambda _message, _details: None)
                worker_for().submit(jobs.import_module, {"name": self.worker_module}, job)

    def run(
        self,
        function: Callable[..., Any] | str,
        arguments: dict[str, Any],
        on_result: Callable[[Any], None],
        extras: Collection[str] = (),
        is_long: bool = False,
    ) -> None:
        """Call `function` in the worker. `on_result` is called only if the inputs are still the same."""
        if out := arguments.get("out"):
            check_writable(out)
        self.cancel()

        def succeed(result: Any) -> None:
            self.module.synchronize()
            if not job.cancelled:
                self._set_running(None)
                with self.reporting(), drawn_afterwards():
                    on_result(result)
                self.needs_refresh = True
                self.module.synchronize()

        def fail(message: str, details: str) -> None:
            self._set_running(None)
            self.show_error(message, details)

        job, worker = Job(succeed, fail, self._show_progress), worker_for(extras, is_long)
        self._set_running((worker, job))
        try:
            # Events go on while packages are installed, and one that changes an input cancels the job.
            ensure_packages(extras)
            if not job.cancelled:
                worker.submit(function, arguments, job)
        except Exception:
            self.cancel()
            raise

    def cancel(self) -> None:
        if self._running:
            worker, job = self._running
            worker.cancel(job)
            self._set_running(None)

    def _set_running(self, running: tuple[Worker, Job] | None) -> None:
        self._running = running
        self.ui.progressRow.visible = running is not None
        self.ui.progressBar.setRange(0, 0)
        self._parameters_modified()

    def _show_progress(self, share: float, activity: str) -> None:
        self.ui.progressBar.setRange(0, 100)
        self.ui.progressBar.value = round(100 * share)
        self.ui.progressBar.format = f"{activity} (%p%)"

    def bind(self) -> None:
        node = parameter_node(slicer.mrmlScene, self.key)
        stored_version = int(node.GetAttribute(VERSION_ATTRIBUTE) or self.format_version)
        self.widget.enabled = is_readable = stored_version <= self.format_version
        if not is_readable:
            self.show_error(_("This scene was saved by a newer NeedleKit. Update the extension to work on it."))
            return
        node.SetAttribute(VERSION_ATTRIBUTE, str(self.format_version))
        self.parameters = self.Parameters(node)
        self._gui_tag = self.parameters.connectGui(self.ui)
        self.addObserver(node, vtk.vtkCommand.ModifiedEvent, self._parameters_modified)
        self.show_error("")
        self.outputs.retire_orphans()
        self.outputs.attach_series()
        self.scene_changed()
        self.accept_inputs()
        self.needs_refresh = True

    def unbind(self) -> None:
        self.cancel()
        self.removeObservers()
        self._watched = []
        if self.parameters:
            self.parameters.disconnectGui(self._gui_tag)
        self.parameters = None

    def accept_inputs(self) -> bool:
        """Take the inputs as they are now for those of the result, and say whether they had changed."""
        inputs = self.inputs()
        nodes = list(dict.fromkeys(each for each in inputs if isinstance(each, slicer.vtkMRMLNode)))
        if nodes != self._watched:
            self.removeObservers()
            self.addObserver(self.parameters.parameterNode, vtk.vtkCommand.ModifiedEvent, self._parameters_modified)
            for node in nodes:
                for event in change_events(node):
                    self.addObserver(node, event, self.module.schedule)
            self._watched = nodes
        before, self._stamps = self._stamps, [stamp(each) for each in inputs]
        return before != self._stamps

    def synchronize(self) -> None:
        if self.parameters is None:
            return
        if self.accept_inputs():
            self.cancel()
            self.show_error("")
            # Or the views would be drawn with half of the new result.
            with self.reporting(), drawn_afterwards():
                self.inputs_changed()
            self.needs_refresh = True
        if self.needs_refresh:
            with self.reporting():
                self.refresh()
            self.needs_refresh = False

    def _parameters_modified(self, *_event: Any) -> None:
        self.needs_refresh = True
        self.module.schedule()
